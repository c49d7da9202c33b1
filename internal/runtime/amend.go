package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// A file's last line that lacks its line break may be finished or half written, and nothing in the file tells which. So
// the line is read as it is. If the line later grows, the whole line amends what the half line has done: it updates the
// row that the half line gave, or it replaces the half line's dead letter (the stored copy of a line that failed).
//
// A line is decoded into changes, each with a row of the source. A feed, which is one SELECT from the source into a
// table, turns a change into events: rows bound for that table. A route gathers the events of one table.

// amend applies a batch whose one record is the whole line to each table that has read the half line.
func (w *worker) amend(ctx context.Context, stream *streamState, batch *source.Batch) error {
	for i, writer := range w.input.writers {
		if stream.starts[i].bytes != batch.Amends.Cut.Bytes {
			continue
		}
		a := newAmender(w, writer, stream, stream.starts[i], batch)
		if err := a.run(batch); err != nil {
			return a.stopError(batch.Records[0].Offset, err)
		}
		end := readPoint{position: batch.End, records: stream.dispatched.records + 1}
		end.firstMillis = batch.Records[0].Millis
		a.reader.EndBatch(&end.position)
		end.position.CapturedTable = w.input.captured.first(batch.End.Topic, "")
		a.touch(a.route) // The position moves even if the whole line gives no event.
		if err := a.deliver(ctx, end); err != nil {
			return err
		}
	}
	return nil
}

// amender amends one record in one table.
type amender struct {
	*worker
	// route is the worker's only route.
	route *route
	// halfRows holds the rows that the table has taken from the half line, and that replace has not yet paired with a
	// row of the whole line.
	halfRows []halfRow
	// hasUpdated is set once the whole line has given a row that differs from the half line's.
	hasUpdated bool
}

// halfRow is a row of the source that a half line has given.
type halfRow struct {
	values []value.Value
	// keys holds the table key that each feed has computed. A feed whose filter has dropped the row is left out.
	keys map[*feed]string
}

func newAmender(parent *worker, to *writer, stream *streamState, start streamStart, batch *source.Batch) *amender {
	a := &amender{worker: newWorker(parent.job, parent.input, []*writer{to})}
	a.route = a.routes[0]
	a.dispatcher = &dispatcher{all: a.feeds} // lastKeys needs every feed to see every change.
	a.stream = stream.key.Stream
	a.origin.Stream = stream.number
	// The table's read position is after the half line, and must now take that line again.
	start.offset = 0
	start.ranges = slices.Clone(start.ranges)
	for bucket := range start.ranges {
		if start.ranges[bucket].from == batch.Amends.Cut.Offset {
			start.ranges[bucket].from = batch.Records[0].Offset
		}
	}
	a.starts = []streamStart{start}
	return a
}

func (a *amender) run(batch *source.Batch) error {
	whole := &batch.Records[0]
	half := *whole
	half.Value = batch.Amends.Read
	id := deadletter.ID{Source: a.plan.Name, Stream: a.stream, Offset: whole.Offset}
	if len(half.Value) > 0 {
		a.recall(id, &half)
	}

	halfWasApplied := len(a.halfRows) > 0
	a.decodeWith(a.replace, a.hooks())
	isBad, err := a.convert(whole)
	tableName := a.route.table.Name
	if halfWasApplied && isBad && a.route.stage != deadletter.Ignored && !errors.As(err, new(*decode.Outgrown)) {
		return decode.Fatal{Err: fmt.Errorf("the line was read when it was only %s, and the whole line cannot replace "+
			"that in %s: %w\n  hint: write to a new table; or end the line after that text, "+
			"repeat it whole on the next line, and correct the half line's row yourself",
			value.Excerpt(string(half.Value)), tableName, a.route.err)}
	}
	if err != nil {
		return err
	}
	if isBad {
		a.setAside(id)
	}
	if a.hasUpdated {
		a.job.options.Log.Warn("a line was half written when it was read, and its row has been corrected",
			zap.String("table", tableName), zap.String("at", a.stream.Place(whole.Offset)))
	}
	return nil
}

// recall converts the half line again, to learn which rows it gave. If it gave a dead letter, recall has the next
// commit remove that dead letter.
func (a *amender) recall(id deadletter.ID, half *source.Record) {
	a.decodeWith(func(change *decode.Change) error {
		err := a.apply(change)
		a.halfRows = append(a.halfRows, halfRow{value.CloneAll(change.Row), a.lastKeys()})
		return err
	}, a.hooks())
	r := a.route
	isBad, _ := a.convert(half) // r.err keeps the error.
	r.batch.Truncate(0)
	if !isBad {
		return
	}
	if r.stage != deadletter.Ignored {
		a.halfRows = nil
	}
	_, isOurs := a.ownsBadRecord(r, id.Offset)
	if isOurs && (a.plan.DeadLetters || a.plan.Lenient) {
		d := a.touch(r)
		d.withdrawn = append(d.withdrawn, deadletter.OfRecord(id, half, r.stage, r.err))
	}
}

// lastKeys returns the table key that each feed has computed for the last change.
func (a *amender) lastKeys() map[*feed]string {
	keys := map[*feed]string{}
	for _, f := range a.feeds {
		if event := f.NewRow(); event != nil {
			keys[f] = RowKey(f.plan.Table, event.Values)
		}
	}
	return keys
}

// replace applies a change of the whole line. If the half line gave the same row, it does nothing. If the half line
// gave another row, it applies an update from that row.
func (a *amender) replace(change *decode.Change) error {
	if len(a.halfRows) == 0 {
		return a.apply(change)
	}
	before := a.halfRows[0]
	a.halfRows = a.halfRows[1:]
	if slices.Equal(before.values, change.Row) {
		a.decoded = true
		return nil
	}
	if !takesUpdates(a.route.table) {
		return errors.New("the table's options discard the retraction of a row")
	}
	a.hasUpdated = true
	update := *change
	update.Kind = value.UpdateAfter
	update.Before = before.values
	if err := a.apply(&update); err != nil {
		return err
	}
	if a.route.err != nil {
		return a.route.err
	}
	keys := a.lastKeys()
	for f, halfKey := range before.keys {
		wholeKey, hasRow := keys[f]
		if !hasRow || wholeKey != halfKey {
			return errors.New("the half line gave a row with another key, and may have overwritten that key's row")
		}
	}
	return nil
}

// takesUpdates reports false for a table in which an update would silently leave something of the old row.
func takesUpdates(table *catalog.Table) bool {
	accumulates := !table.Supports(catalog.Retract)
	dropsRetractions := false
	for key, text := range table.Schema.Options {
		if strings.HasSuffix(key, "aggregate-function") {
			accumulates = true
		}
		isIgnoreOption := key == "ignore-update-before" ||
			strings.HasSuffix(key, "ignore-delete") ||
			strings.HasSuffix(key, "ignore-retract")
		if isIgnoreOption && strings.EqualFold(text, "true") {
			dropsRetractions = true
		}
	}
	return !table.Rules.IsFirstRow() && (!accumulates || !dropsRetractions)
}
