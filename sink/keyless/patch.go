package keyless

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"sync/atomic"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/fold"
)

// An event is an incoming insert, update or delete for one key. To fold events is to merge them into their key's row. A
// row range is some consecutive row ids, with the files that hold their columns, and a row's position is its distance
// from the start of its range.

// patch writes the files for one commit of events to a table with a 'merger.key', the option that names its key
// columns. It makes two passes:
//
//  1. It looks up the row id of each key. A key that has none is folded and appended as a new row. The events of the
//     other keys are sorted again, by row range and position.
//  2. In each row range that has events, it folds them into the stored rows, and writes the columns that have changed.
type patch struct {
	*Draft
	// rowIDs maps each stored key to its row id.
	rowIDs    *lsm.State
	newFolder func() *fold.Folder

	// byPosition sorts the events for the second pass. Each row range is one of the sorter's buckets.
	byPosition *lsm.Sorter
	// touched has an entry for each of the table's row ranges, which is nil if the row range has no events. In the
	// first pass, each of the table's buckets has one goroutine, which alone uses the entries of that bucket's row
	// ranges.
	touched []*rangePatch

	// rejected holds the events that could not be merged, and have been left out. The draft's mutex guards it.
	rejected []fold.Rejection
	// tally counts the folded events. The draft's mutex guards it.
	tally partialupdate.Tally
	// changedRows counts the stored rows that the events have changed.
	changedRows atomic.Int64
	// rewrittenRows counts all rows of the row ranges that have a changed row.
	rewrittenRows atomic.Int64
}

func (p *patch) run(ctx context.Context, events *lsm.Buffer) error {
	p.byPosition = p.newSorter()
	defer p.byPosition.Release()
	p.touched = make([]*rangePatch, len(p.ranges))

	ids := slices.SortedFunc(slices.Values(events.Buckets()), paimon.BucketID.Compare)
	err := p.inParallel(ctx, len(ids), 0, func(
		ctx context.Context, i int, bufferBytes int64,
	) ([]paimon.BucketFile, error) {
		return p.writeRows(ctx, ids[i], paimon.ForChanges, bufferBytes, func(add addRow) error {
			sorted := events.Sorted(ids[i], len(p.fields()))
			err := p.divide(ids[i], sorted, add)
			// A failure to read the events is reported in preference to a failure to merge, since a key that lacks some
			// events may well fail to merge.
			return cmp.Or(sorted.Err(), err)
		})
	})
	if err != nil {
		return err
	}

	touched := slices.DeleteFunc(p.touched, func(r *rangePatch) bool { return r == nil })
	patchRange := func(ctx context.Context, i int, bufferBytes int64) ([]paimon.BucketFile, error) {
		return touched[i].run(ctx, bufferBytes)
	}
	return p.inParallel(ctx, len(touched), len(p.fields()), patchRange)
}

// divide is the first pass over one bucket.
func (p *patch) divide(id paimon.BucketID, events *lsm.Events, add addRow) error {
	rowIDs, err := p.rowIDs.NewRowIDs()
	if err != nil {
		return err
	}
	defer rowIDs.Close()
	folder := p.newFolder()
	defer p.collect(folder)
	out := p.byPosition.NewWriter()
	row := value.Row{Values: make([]value.Value, len(p.fields()))}
	var position []byte
	for key := events.NextKey(); key != nil; key = events.NextKey() {
		rowID, err := rowIDs.Find(id, key)
		if err != nil {
			return err
		}
		number := p.rangeOf(id, rowID)
		if number < 0 {
			if err := foldNewKey(folder, &row, events, add); err != nil {
				return err
			}
			continue
		}
		if p.touched[number] == nil {
			p.touched[number] = p.newRangePatch(number)
		}
		r := p.touched[number]
		r.positions.Add(uint32(rowID - r.First))
		position = appendPosition(position[:0], rowID-r.First)
		for event := events.Next(); event != nil; event = events.Next() {
			if err := out.Add(sorterBucket(number), position, event); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

// foldNewKey folds the events of a key that the table does not have, and adds the resulting row.
func foldNewKey(folder *fold.Folder, row *value.Row, events *lsm.Events, add addRow) error {
	known, err := folder.Fold(row, false, events, func() error { return nil })
	if !known || !folder.MustStore(row) {
		return err
	}
	return add(row.Values, hidden{mergeState: mergeStateOf(row), deleted: row.Kind == value.Delete})
}

// sorterBucket returns the bucket under which byPosition keeps the events of a row range.
func sorterBucket(rangeNumber int) paimon.BucketID {
	return paimon.BucketID{Bucket: int32(rangeNumber)}
}

// collect adds a folder's rejections and counts to those of the patch.
func (p *patch) collect(folder *fold.Folder) {
	_ = folder.Close() // The folder has only read, and has reported each failure to read.
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rejected = append(p.rejected, folder.Rejected...)
	p.tally.Add(folder.Tally())
}

// mergeStateOf returns the state that the merge rules keep with a row, as the value of a column.
func mergeStateOf(row *value.Row) value.Value {
	return value.Value{S: row.Hidden, Valid: row.Hidden != ""}
}

// rangeOf returns the index of the row range that has a row id in a bucket, or -1.
func (v *View) rangeOf(id paimon.BucketID, rowID int64) int {
	at := sort.Search(len(v.ranges), func(i int) bool {
		return cmp.Or(v.ranges[i].Bucket.Compare(id), cmp.Compare(v.ranges[i].End-1, rowID)) >= 0
	})
	if at == len(v.ranges) || v.ranges[at].Bucket != id || !v.ranges[at].Has(rowID) {
		return -1
	}
	return at
}

// storedRows returns the request that reads every column and the merge state, also of deleted rows. For a blob, it
// reads only the descriptor that says where the blob is stored.
func (v *View) storedRows(table *catalog.Table) request {
	r := request{wanted: make([]bool, v.Width()), upgrade: table.Upgrade}
	for column := range v.fields() {
		r.wanted[column] = true
		r.copied = append(r.copied, column)
	}
	return r
}
