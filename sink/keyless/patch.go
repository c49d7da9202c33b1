package keyless

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sort"
	"sync/atomic"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/dataevolution"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink"
)

// Under 'merger.key', events are merged by the rules of a key table. Each key has one row, which is masked while the key is
// not visible, and the newest normal file of its range has its hidden state.

// Patch merges a checkpoint's events into such a table.
func (w *Writer) Patch(ctx context.Context, cp checkpoint.Checkpoint) error {
	var p *patch
	if letters := cp.Letters; letters != nil {
		cp.Letters = func([]sink.Rejection) ([]deadletter.Change, error) { return letters(sink.SortRejections(p.rejected)) }
	}
	err := w.Run(ctx, cp, func(d *Draft) error {
		if cp.Base != nil && slices.ContainsFunc(cp.Events.Buckets(), func(id paimon.BucketID) bool { return !cp.Base.Bucket(id).Same(d.state.Bucket(id)) }) {
			return checkpoint.ErrChanged
		} else if err := w.enterRows(ctx, d); err != nil {
			return err
		}
		p = &patch{Draft: d, newFold: cp.Tolerance.Folds(w.table.Rules), known: d.newSorter()}
		defer p.known.Release()
		return p.run(ctx, cp.Events)
	})
	if err == nil && p != nil {
		w.tally.Add(p.tally)
	}
	if err == nil && p != nil && p.changed.Load() > 0 {
		w.log.Info("patched", zap.Int64("rows", p.changed.Load()), zap.Int64("rewritten", p.rewritten.Load()),
			zap.Int64("amplification", p.rewritten.Load()/p.changed.Load()))
	}
	return err
}

// enterRows brings the row ids up to a draft's view. Rows that maintenance has moved have new ids, and so count as new.
func (w *Writer) enterRows(ctx context.Context, d *Draft) error {
	store := d.RowIDs
	snapshot := d.state.Snapshot
	if !w.followed {
		fits, err := store.Precedes(ctx, d.table, snapshot)
		if err == nil && !fits {
			err = store.Reset()
		}
		w.followed = err == nil
		if err != nil {
			return err
		}
	}
	mark, err := store.RowIDMark()
	if err != nil || snapshot == nil {
		return err
	} else if err := store.SetSnapshot(snapshot); err != nil {
		return err
	}
	r := request{wanted: make([]bool, d.Width())}
	for _, column := range d.plan.EventKey {
		r.wanted[column] = true
	}
	return store.SetRowIDs(d.Change.Base.RowID, func(set func(paimon.BucketID, []byte, int64) error) (err error) {
		var key []byte
		for i := 0; i < len(d.groups) && err == nil; i++ {
			g := d.groups[i]
			err = d.read(ctx, g, dataevolution.Range{First: max(mark, g.First), End: g.End}, r, func(b *batch) (err error) {
				for i := 0; i < b.rows && err == nil; i++ {
					key = value.AppendKey(key[:0], d.fields(), d.plan.EventKey, b.row(i))
					err = set(g.Bucket, key, b.rowID+int64(i))
				}
				return err
			})
		}
		return err
	})
}

func stateOf(row *value.Row) value.Value { return value.Value{S: row.Hidden, Valid: row.Hidden != ""} }

// patch is one attempt at that.
type patch struct {
	*Draft
	newFold func() *sink.KeyFold
	// known has a pile for each group, with the events of its keys by position.
	known *sorter

	// touched has nil for a group without events. Only the goroutine of a group's bucket sets its place.
	touched []*touchedGroup
	// The draft's lock guards these two.
	rejected []sink.Rejection
	tally    partialupdate.Tally

	changed, rewritten atomic.Int64
}

func (p *patch) run(ctx context.Context, events *lsm.Buffer) error {
	p.touched = make([]*touchedGroup, len(p.groups))
	ids := slices.SortedFunc(slices.Values(events.Buckets()), paimon.BucketID.Compare)
	err := p.inParallel(ctx, len(ids), 0, func(ctx context.Context, i int, bufferBytes int64) ([]paimon.Placed, error) {
		return p.writeRows(ctx, ids[i], paimon.ForChanges, bufferBytes, func(add func([]value.Value, hidden) error) error {
			sorted := events.Sorted(ids[i], len(p.fields()))
			err := p.divide(ids[i], sorted, add)
			return cmp.Or(sorted.Err(), err)
		})
	})
	if err != nil {
		return err
	}
	groups := slices.DeleteFunc(p.touched, func(g *touchedGroup) bool { return g == nil })
	return p.inParallel(ctx, len(groups), len(p.fields()), func(ctx context.Context, i int, bufferBytes int64) ([]paimon.Placed, error) {
		return groups[i].run(ctx, bufferBytes)
	})
}

// divide adds the rows of a bucket's new keys, and leaves the events of the others with their groups.
func (p *patch) divide(id paimon.BucketID, events *lsm.Events, add func([]value.Value, hidden) error) error {
	rowIDs, err := p.RowIDs.NewRowIDs()
	if err != nil {
		return err
	}
	defer rowIDs.Close()
	fold := p.newFold()
	l := p.known.newLane()
	row := value.Row{Values: make([]value.Value, len(p.fields()))}
	var position []byte
	for key := events.NextKey(); key != nil && err == nil; key = events.NextKey() {
		var rowID int64
		rowID, err = rowIDs.Find(id, key)
		if err != nil {
			return err
		}
		number := p.groupOf(id, rowID)
		if number < 0 {
			var known bool
			known, err = fold.Fold(&row, false, events, func() error { return nil })
			if known && fold.Matters(&row) {
				err = add(row.Values, hidden{stateOf(&row), row.Kind == value.Delete})
			}
			continue
		} else if p.touched[number] == nil {
			p.touched[number] = p.newTouchedGroup(number)
		}
		g := p.touched[number]
		g.positions.Add(uint32(rowID - g.First))
		position = appendPosition(position[:0], rowID-g.First)
		for e := events.Next(); e != nil && err == nil; e = events.Next() {
			err = l.Add(paimon.BucketID{Bucket: int32(number)}, position, e)
		}
	}
	p.collect(fold)
	return errors.Join(err, l.Flush())
}

func (p *patch) collect(fold *sink.KeyFold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rejected = append(p.rejected, fold.Rejected...)
	p.tally.Add(fold.Tally())
}

// TakeTally counts the events that have been committed since the last call.
func (w *Writer) TakeTally() (tally partialupdate.Tally) {
	tally = w.tally
	w.tally = nil
	return tally
}

// groupOf returns the number of the group that has a row, or -1.
func (v *View) groupOf(id paimon.BucketID, rowID int64) int {
	at := sort.Search(len(v.groups), func(i int) bool {
		return cmp.Or(v.groups[i].Bucket.Compare(id), cmp.Compare(v.groups[i].End-1, rowID)) >= 0
	})
	if at == len(v.groups) || v.groups[at].Bucket != id || !v.groups[at].Has(rowID) {
		return -1
	}
	return at
}
