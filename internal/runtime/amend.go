package runtime

import (
	"cmp"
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

// A file's last line that lacks its line break may be finished, or half written, and nothing in the file tells which.
// It is read as it is. If it then grows, the whole line amends it: as an update of the row that the half gave, or in
// place of the half's dead letter.

// amend hands an amending batch to the tables that have read the half.
func (w *worker) amend(batch *source.Batch) error {
	key := streamKey{w.input, batch.End.Stream}
	for _, writer := range w.input.writers {
		if writer.starts[key].Bytes != batch.Amends.Cut.Bytes {
			continue
		}
		a := &amender{worker: w.job.newWorker(w.input, []*catalog.Table{writer.plan}), writer: writer}
		if err := a.run(key, batch); err != nil {
			return w.stoppedAt(key, batch.Records[0].Offset, err)
		}
	}
	return nil
}

// amender amends one record in one table.
type amender struct {
	*worker
	writer *writer
	// applied holds the rows that the table has taken from the half, less those that the whole line has met.
	applied []appliedRow
	// updates is set once a row has turned out to differ.
	updates bool
}

// appliedRow is a row of the source, and the key that each feed has given it. A feed whose filter dropped it has none.
type appliedRow struct {
	values []value.Value
	keys   map[*feed]string
}

// lastKeys returns the keys that the feeds have given the last change.
func (a *amender) lastKeys() map[*feed]string {
	keys := map[*feed]string{}
	for _, f := range a.feeds {
		if f.hasAfter {
			keys[f] = RowKey(f.Table, f.after.Values)
		}
	}
	return keys
}

func (a *amender) run(key streamKey, batch *source.Batch) error {
	whole := &batch.Records[0]
	half := *whole
	half.Value = batch.Amends.Read
	id := deadletter.ID{Source: a.input.plan.Name, Stream: key.Stream, Offset: whole.Offset}

	l := a.lanes[0]
	a.stream = key.Stream
	a.origin.Stream = a.job.streams.number(key)
	l.windows = slices.Clone(a.writer.windowsOf(key))
	for i := range l.windows {
		if l.windows[i].from == batch.Amends.Cut.Offset {
			l.windows[i].from = whole.Offset
		}
	}
	if len(half.Value) > 0 {
		a.recall(id, &half)
	}

	wasApplied := len(a.applied) > 0
	a.useReader(a.replace)
	troubled, err := a.read(whole)
	if wasApplied && troubled && l.stage != deadletter.Ignored && !errors.As(err, new(*decode.Outgrown)) {
		return decode.Fatal{Err: fmt.Errorf("the line was read when it was only %s, and the whole line cannot replace "+
			"that in %s: %w\n  hint: write to a new table; or end the line after that text, "+
			"repeat it whole on the next line, and correct the row of the half yourself",
			value.Excerpt(string(half.Value)), a.writer.plan.Name, l.fault)}
	}
	if err != nil {
		return err
	}
	if troubled {
		a.setAside(id)
	}
	if a.updates {
		a.job.options.Log.Warn("a line was half written when it was read, and its row has been corrected",
			zap.String("table", a.writer.plan.Name), zap.String("at", key.Place(whole.Offset)))
	}
	end := batch.End
	end.CapturedTable = a.input.captured.first(key.Topic, "")
	return a.writer.intake.add(l, key, end, 1, whole.Millis)
}

// recall reads the half again, to learn which rows it gave and which letter, and withdraws that letter.
func (a *amender) recall(id deadletter.ID, half *source.Record) {
	a.useReader(func(c *decode.Change) error {
		err := a.emit(c)
		a.applied = append(a.applied, appliedRow{value.CloneAll(c.Row), a.lastKeys()})
		return err
	})
	l := a.lanes[0]
	troubled, _ := a.read(half) // The lane has the fault.
	l.batch.Truncate(0)
	if troubled && l.stage != deadletter.Ignored {
		a.applied = nil
	}
	keepsLetters := a.input.plan.DeadLetters || a.input.plan.Lenient
	_, concerned := a.otherBuckets(l, id.Offset)
	if troubled && keepsLetters && concerned {
		l.withdrawn = append(l.withdrawn, deadletter.OfRecord(id, half, l.stage, l.fault))
	}
}

func (a *amender) useReader(emit func(*decode.Change) error) {
	a.reader = a.input.plan.NewReader(emit, decode.Hooks{
		Ignored:    func(err error) { a.ignored = cmp.Or(a.ignored, err) },
		Control:    func() {},
		Evolves:    a.input.plan.Evolves,
		FirstTable: func(table string) string { return a.input.captured.first(a.stream.Topic, table) },
	})
}

// replace emits a change of the whole line: not at all if the half gave the same, and as an update if it gave another.
func (a *amender) replace(c *decode.Change) error {
	if len(a.applied) == 0 {
		return a.emit(c)
	}
	before := a.applied[0]
	a.applied = a.applied[1:]
	if slices.Equal(before.values, c.Row) {
		a.decoded = true
		return nil
	}
	if !takesUpdates(a.writer.plan) {
		return errors.New("the table's options discard the retraction of a row")
	}
	a.updates = true
	if err := a.emit(&decode.Change{Kind: value.UpdateAfter, Row: c.Row, Before: before.values}); err != nil {
		return err
	}
	if fault := a.lanes[0].fault; fault != nil {
		return fault
	}
	keys := a.lastKeys()
	for f, key := range before.keys {
		if now, kept := keys[f]; !kept || now != key {
			return errors.New("the half went to another key, whose earlier row it may have overwritten")
		}
	}
	return nil
}

// takesUpdates reports false for a table in which an update would silently leave something of the old row.
func takesUpdates(table *catalog.Table) bool {
	accumulates := !table.HasKey()
	discards := false
	for key, text := range table.Schema.Options {
		accumulates = accumulates || strings.HasSuffix(key, "aggregate-function")
		ignores := strings.HasSuffix(key, "ignore-delete") || strings.HasSuffix(key, "ignore-retract") ||
			key == "ignore-update-before"
		discards = discards || (ignores && strings.EqualFold(text, "true"))
	}
	return !table.Rules.KeepsFirst() && (!accumulates || !discards)
}
