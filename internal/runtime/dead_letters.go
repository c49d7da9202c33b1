package runtime

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/exec/current"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink"
)

// An event is a row bound for a table, computed from a source's record, which is the event's origin. A commit folds the
// events: it merges each key's events into the key's row. A record that cannot be decoded, computed or folded may be
// set aside: stored as a dead letter in a separate table, from which a replay can apply it later.

// rejectionBytes is about the memory that an event takes if it cannot be folded and becomes a dead letter.
const rejectionBytes = 4 << 10

// Tolerance lets a commit set aside the events that cannot be folded, if covers accepts their origin. The commit fails
// if there are more such events than fit in the memory budget.
func (o Options) Tolerance(covers func(value.Origin) bool) sink.Tolerance {
	return sink.Tolerance{Covers: covers, RejectionsMax: o.MemoryBytes / rejectionBytes}
}

// explainRejections tells the user what to do if an error says that the limit of Tolerance was passed.
func explainRejections(err error) error {
	if !errors.Is(err, sink.ErrTooManyRejections) {
		return err
	}
	return fmt.Errorf("the checkpoint was not committed, since its dead letters do not fit in --memory; "+
		"correct the job, or shorten 'execution.checkpointing.interval': %w", err)
}

// deadLetterHint returns the hint for a record's error that has stopped the job, or "" if dead letters would not help.
func deadLetterHint(from *config.Source, err error) string {
	if from.DeadLetters || !canSetAside(err) {
		return ""
	}
	return "\n  hint: to set such records aside and go on, SET 'merger.on-error' = 'dead-letter'"
}

// DeadLettersOf makes one dead letter for each record that has events which the fold has rejected. Rejected must be
// sorted by origin.
func DeadLettersOf(
	table *catalog.Table, rejected []sink.Rejection, identify func(value.Origin) deadletter.ID,
) (deadLetters []deadletter.DeadLetter) {
	for len(rejected) > 0 {
		first := rejected[0]
		events := []deadletter.Event{}
		for len(rejected) > 0 && rejected[0].Origin == first.Origin {
			events = append(events, rejected[0].Events...)
			rejected = rejected[1:]
		}
		deadLetters = append(deadLetters, deadletter.OfEvents(identify(first.Origin), table.Schema, events, first.Err))
	}
	return deadLetters
}

// deadLetterChanges returns the changes to the table of dead letters that remove the withdrawn ones and then insert the
// added ones.
func (w *writer) deadLetterChanges(withdrawn, added []deadletter.DeadLetter) (changes []deadletter.OutboxEntry) {
	for _, deadLetter := range withdrawn {
		changes = append(changes, deadletter.OutboxEntry{DeadLetter: deadLetter, Removed: true})
	}
	for _, deadLetter := range added {
		deadLetter.Detail.SetAsideMillis = time.Now().UnixMilli()
		deadLetter.Detail.Edits = StatementCount(w.sink.Progress())
		deadLetter.Detail.HadCopy = w.copies.Keeps(deadLetter.Source)
		changes = append(changes, deadletter.OutboxEntry{DeadLetter: deadLetter})
	}
	return changes
}

func (w *writer) logFailedRows(stage *current.Stage) {
	if added, _ := stage.FailedRows(); len(added) > 0 {
		w.log.Warn("set aside rows on which a query fails", zap.Int("count", len(added)),
			zap.String("row", value.Excerpt(string(added[0].Value))), zap.String("error", added[0].Reason))
	}
}

// StatementCount returns how many SQL statements have changed a table's rows. A dead letter records this count, so that
// a replay can tell whether a statement has changed the table since the record was set aside.
func StatementCount(p checkpoint.Progress) int64 { return p.Edits + int64(len(p.Statements)) }

// ScanDeadLetters calls visit with each row of a table of dead letters.
func ScanDeadLetters(
	ctx context.Context, deadLetters *catalog.Table, state *paimon.State, visit func(deadletter.DeadLetter),
) error {
	return deadLetters.Scan(ctx, state, nil, func(row []value.Value) error {
		deadLetter, err := deadletter.FromRow(row)
		if err == nil {
			visit(deadLetter)
		}
		return err
	})
}
