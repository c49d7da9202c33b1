package replay

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"merger/config"
	"merger/engine/lsm"
	"merger/engine/sourcerow"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// A dead letter is a bad record that a job has stored aside instead of applying it, and an entry is one that is being
// retried. A change is an insert, an update or a delete of a source's row. An update may leave out a value that it has
// not changed, and the table's copy of the source's rows then keeps the value that it has.
//
// If a dead letter had set that value, the copy has kept an outdated one. The values of such a dead letter are called
// its bequest, and the row's last change is its heir. A replay reads the source again to find the heir, and the values
// that no change up to the heir has set. It then applies the heir once more, patched with those values.

// heirs is the part of a round that deals with bequests.
type heirs struct {
	// watched lists the bequests whose changes have turned out to be stale. The patch for watched[i] has the
	// Origin.Stream i plus the number of entries.
	watched []*bequest
	// later holds what has been read again of the sources for them. It is nil if that must begin anew.
	later *history
}

// sourceRow identifies one row of one source.
type sourceRow struct{ source, name string }

// bequest is the values of a dead letter's change that later changes may leave out.
type bequest struct {
	entry   *entry
	row     sourceRow
	version value.Version
	// values holds the values by their columns in the source's row.
	values    map[int]value.Value
	isWatched bool

	// The remaining fields are the result of reading the source again.

	// inherited lists the columns that every later change has left out.
	inherited []int
	// heir is the record of the row's last change, or nil if the row has had no later change.
	heir        *deadletter.DeadLetter
	heirIndex   int
	heirVersion value.Version
	// hasMoved is set if the row has taken inherited values to another key.
	hasMoved bool
}

// patch is an heir's change with its inherited values.
type patch struct {
	entry   *entry
	heir    deadletter.ID
	changes lsm.Batch
}

func isLeftOut(from *config.Source, v value.Value) bool {
	return v == value.Unchanged || (from.Sparse && !v.Given())
}

// bequestOf returns the bequest of a change for a copy, or nil if it has none.
func (d *decoder) bequestOf(change *decode.Change) *bequest {
	if change.Kind == value.Delete {
		return nil
	}
	values := map[int]value.Value{}
	for _, column := range d.from.Keeping(d.table, change.Key).Columns {
		v := change.Row[column]
		if d.from.MayLeaveOut(column) && !isLeftOut(d.from, v) && !slices.Contains(change.Key.Columns, column) {
			values[column] = v.Clone()
		}
	}
	if len(values) == 0 {
		return nil
	}
	row := sourceRow{d.from.Name, reread.RowName(change, change.KeyValues)}
	return &bequest{entry: d.entry, row: row, version: change.Version, values: values}
}

func (r *round) watch(b *bequest) {
	b.isWatched = true
	r.watched = append(r.watched, b)
	r.later = nil
}

// streamOf is current.Stage.Stream.
func (r *round) streamOf(number int) source.Stream {
	if number < len(r.entries) {
		return r.entries[number].Stream
	}
	return r.watched[number-len(r.entries)].heir.Stream
}

// findPatches returns the patches for the watched bequests, in the order of their heirs and then of their dead
// letters. It withholds the entries for which that cannot be worked out.
func (r *round) findPatches(ctx context.Context) (patches []*patch, err error) {
	if r.watched == nil {
		return nil, nil
	}
	if r.later == nil {
		r.beginLaterHistory()
	}
	r.placedAt = new(r.writer.Progress())
	if err := r.later.catchUp(ctx, *r.placedAt); err != nil {
		return nil, err
	}
	for i, b := range r.watched {
		if b.entry.bequests == nil {
			continue
		}
		if why := r.later.doubtOf(b); why != "" {
			b.entry.withhold(unplaced("a later change of its row may have left out one of its values, and " + why))
			continue
		}
		if b.heir == nil || len(b.inherited) == 0 {
			continue
		}
		p, err := r.decoders[b.entry.Source].patchOf(b, len(r.entries)+i)
		if err != nil {
			return nil, err
		}
		patches = append(patches, p)
	}
	slices.SortStableFunc(patches, func(a, b *patch) int {
		return cmp.Or(a.heir.Compare(b.heir), a.entry.Compare(b.entry.ID))
	})
	return patches, nil
}

func (r *round) beginLaterHistory() {
	r.later = r.newHistory(nil)
	r.later.bequests = map[sourceRow][]*bequest{}
	sources := map[string]bool{}
	for _, b := range r.watched {
		b.inherited = b.inherited[:0]
		for column := range b.values {
			b.inherited = append(b.inherited, column)
		}
		b.heir = nil
		b.hasMoved = false
		r.later.bequests[b.row] = append(r.later.bequests[b.row], b)
		sources[b.row.source] = true
	}
	r.later.plans = slices.DeleteFunc(r.later.plans, func(plan *config.Source) bool { return !sources[plan.Name] })
}

// doubtOf says why it is unknown which of a bequest's values its row still has. It returns "" if that is known.
func (h *history) doubtOf(b *bequest) string {
	if b.hasMoved {
		return "the row's key has changed since"
	}
	if len(b.inherited) == 0 {
		return ""
	}
	missed := h.missedRecord(b.entry)
	for _, s := range h.failing {
		if b.heir != nil && s.source == missed.Source && h.mayFollow(*s.lastFailure, missed.record) {
			return s.lastFailure.Place(s.lastFailure.Offset) + " fails under this job and has no dead letter"
		}
	}
	return h.lostAfter(missed)
}

// findHeirs is the runtime.RereadHooks.Change of a history that watches bequests.
func (f *finder) findHeirs(change *decode.Change, _ func(*decode.Change) error) error {
	if change.KeyValues == nil {
		return nil
	}
	for _, b := range f.bequests[sourceRow{f.plan.Name, reread.RowName(change, change.KeyValues)}] {
		if f.follows(f.moved.Current(b.entry.ID), b.version, change) {
			f.inherit(b, change)
		}
	}
	return nil
}

// follows reports whether a change of the current record is later than another change, of the given record and version.
func (f *finder) follows(other deadletter.ID, version value.Version, change *decode.Change) bool {
	switch {
	case other.Stream == f.at.Stream:
		return f.at.Offset >= other.Offset
	case other.Path != "":
		return f.fileRank(record{ID: other}) != 0 // Files are read one after another, and ranked as they are reached.
	}
	return sourcerow.Place{Version: version}.IsOlder(sourcerow.Place{Version: change.Version})
}

// inherit notes a later change of a bequest's row.
func (f *finder) inherit(b *bequest, change *decode.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	b.hasMoved = b.hasMoved || (change.NewKeyValues != nil && len(b.inherited) > 0 && f.leavesOutAny(b, change))
	b.inherited = slices.DeleteFunc(b.inherited, func(column int) bool {
		return change.Kind == value.Delete || change.OldKeyValues != nil || !isLeftOut(f.plan, change.Row[column])
	})
	if len(b.inherited) > 0 && (b.heir == nil || f.follows(b.heir.ID, b.heirVersion, change)) {
		b.heir = new(deadletter.OfRecord(f.at.ID, f.record, deadletter.Query, errUnplaced))
		b.heirIndex = f.rereader.ChangeIndex()
		b.heirVersion = change.Version
	}
}

// leavesOutAny reports whether the delete of a change of the key may hand a bequest's values to the new key. If its old
// row is real and has those values, the insert has them too.
func (f *finder) leavesOutAny(b *bequest, change *decode.Change) bool {
	isLacking := func(column int) bool { return change.Row[column] != b.values[column] }
	return slices.ContainsFunc(b.inherited, isLacking)
}

// patchOf decodes a bequest's heir with the inherited values. If that fails, so does the bequest's entry.
func (d *decoder) patchOf(b *bequest, streamNumber int) (*patch, error) {
	p := &patch{entry: b.entry, heir: b.heir.ID}
	d.patch = b
	d.changes = &p.changes
	record := b.heir.Record()
	bad, err := d.rereader.Read(b.heir.Stream, &record, streamNumber)
	d.patch = nil
	if errors.As(err, new(decode.Fatal)) {
		return nil, err
	}
	if bad != nil && bad.Stage != deadletter.Ignored {
		b.entry.failedAgain = new(b.entry.FailedAgain(bad.Stage, bad.Err))
		b.entry.dropAll()
	}
	return p, nil
}

func (d *decoder) applyPatched(change *decode.Change, index int, apply func(*decode.Change) error) error {
	if index != d.patch.heirIndex {
		return nil
	}
	for _, column := range d.patch.inherited {
		change.Row[column] = d.patch.values[column]
	}
	change.Unchanged = slices.Contains(change.Row, value.Unchanged) || slices.Contains(change.Before, value.Unchanged)
	d.rereader.BypassCopy(false)
	return apply(change)
}
