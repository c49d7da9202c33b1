package runtime

import (
	"context"
	"errors"
	"fmt"
	"time"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink"
)

// rejectionBytes is about what a merge error takes on its way to the table of dead letters.
const rejectionBytes = 4 << 10

func (o Options) Tolerance(covers func(value.Origin) bool) sink.Tolerance {
	return sink.Tolerance{Covers: covers, RejectionsMax: o.MemoryBytes / rejectionBytes}
}

// DeadLettersOf makes one letter of each record's rejections, which come ordered by origin.
func DeadLettersOf(table *catalog.Table, rejected []sink.Rejection, identify func(value.Origin) deadletter.ID) (letters []deadletter.Letter) {
	for len(rejected) > 0 {
		first := rejected[0]
		events := []deadletter.Event{}
		for ; len(rejected) > 0 && rejected[0].Origin == first.Origin; rejected = rejected[1:] {
			events = append(events, rejected[0].Events...)
		}
		letters = append(letters, deadletter.OfEvents(identify(first.Origin), table.Schema, events, first.Err))
	}
	return letters
}

// changes returns the dead letters of a checkpoint, or an error if a source has too many.
func (w *writer) changes(p *pending, merged []deadletter.Letter) (changes []deadletter.Change, err error) {
	for _, l := range p.withdrawn {
		changes = append(changes, deadletter.Change{Letter: l, Removed: true})
	}
	bad := map[string]map[deadletter.ID]bool{}
	example := map[string]*deadletter.Letter{}
	for _, letters := range [][]deadletter.Letter{p.letters, merged} {
		for i, l := range letters {
			if bad[l.Source] == nil {
				bad[l.Source] = map[deadletter.ID]bool{}
				example[l.Source] = &letters[i]
			}
			bad[l.Source][l.ID] = true
			l.Detail.SetAsideMillis = time.Now().UnixMilli()
			l.Detail.Edits = StatementCount(w.Progress())
			changes = append(changes, deadletter.Change{Letter: l})
		}
	}
	p.errorWindows = map[*input]errorWindow{}
	for in, records := range p.records {
		name := in.plan.Name
		limit := in.plan.ErrorRatioMax
		window := w.errorWindows[in].add(records, int64(len(bad[name])), limit)
		if first := example[name]; first != nil && window.exceeds(limit) {
			return nil, blame(in.plan, fmt.Errorf("%.0f of the last %.0f records are bad, which passes "+
				"'merger.max-error-ratio' = '%v', so the checkpoint was not committed to %s; correct the job, or raise "+
				"the limit; its first bad record is %s: %s",
				window.bad, window.records, limit, w.plan.Name, first.Place(first.Offset), first.Reason))
		}
		p.errorWindows[in] = window
	}
	return changes, nil
}

// StatementCount returns how many SQL statements have changed a table's rows.
func StatementCount(p checkpoint.Progress) int64 { return p.Edits + int64(len(p.Statements)) }

func explainRejections(err error) error {
	if errors.Is(err, sink.ErrTooManyRejections) {
		return fmt.Errorf("the checkpoint was not committed, since its dead letters do not fit in --memory; correct the job, or "+
			"shorten 'execution.checkpointing.interval': %w", err)
	}
	return err
}

// ScanDeadLetters calls visit with each dead letter that a table's letters hold now.
func ScanDeadLetters(ctx context.Context, letters *catalog.Table, state *paimon.State, visit func(deadletter.Letter)) error {
	return letters.Scan(ctx, state, nil, func(row []value.Value) error {
		letter, err := deadletter.FromRow(row)
		if err == nil {
			visit(letter)
		}
		return err
	})
}
