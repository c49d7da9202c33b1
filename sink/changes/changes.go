// Package changes reads the rows of a table's snapshot, and the changes that a snapshot has made. It does so for every
// kind of table, whichever engine has written it, and needs no changelog.
//
// A table with a key (a primary key, or a 'merger.key') changes by upserts and by deletes of keys. Any other table is a
// multiset, which changes by inserts and deletes of whole rows.
//
// Two reads of the same snapshots and columns give the same changes in the same order.
package changes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/unmerged"
)

// ErrNoParent is wrapped by the error for changes that only a comparison with an expired snapshot could tell.
var ErrNoParent = errors.New("can no longer be told, since the snapshot before it has expired")

// Visitor receives a change. Kind is UpdateAfter for an upsert, Insert or Delete. Of a key's Delete, only the key is
// sure to be set. The row is valid only during the call, and must not be changed.
type Visitor func(kind value.Kind, row []value.Value) error

// Reader reads one table. It serves one goroutine.
type Reader struct {
	table *paimon.Table
	// key holds the columns of the table's key. It is empty for a multiset.
	key []int
	// wanted marks the columns to read, which include the key.
	wanted    []bool
	newSorter func() *lsm.Sorter

	// loaded is the state that was loaded last, which is usually the parent of the next.
	loaded *paimon.State
	// unmerged is set once another engine's snapshot of a primary-key table has been read.
	unmerged *unmerged.Table
}

// NewReader returns a reader that fills at least the columns that are marked in wanted, or all if wanted is nil. It may
// omit a change that concerns only other columns. It uses two sorters at a time.
func NewReader(table *paimon.Table, wanted []bool, newSorter func() *lsm.Sorter) *Reader {
	fields := table.Schema.Fields
	r := &Reader{table: table, key: fields.Indexes(catalog.KeyOf(table.Schema)), newSorter: newSorter}
	r.wanted = slices.Repeat([]bool{wanted == nil}, len(fields))
	copy(r.wanted, wanted)
	for _, column := range r.key {
		r.wanted[column] = true
	}
	return r
}

// HasKey reports whether the table has a key.
func (r *Reader) HasKey() bool { return len(r.key) > 0 }

// Rows visits each row of a snapshot, as an upsert or an insert. A nil snapshot has no rows.
func (r *Reader) Rows(ctx context.Context, snapshot *paimon.Snapshot, visit Visitor) error {
	return r.Between(ctx, nil, snapshot, visit)
}

// Between visits the net changes from one snapshot to another. Either may be nil. It reads only the buckets or row
// ranges in which the two differ.
func (r *Reader) Between(ctx context.Context, from, to *paimon.Snapshot, visit Visitor) error {
	before, err := r.load(ctx, from)
	if err != nil {
		return err
	}
	after, err := r.load(ctx, to)
	if err != nil {
		return err
	}
	removed, added, err := r.differingParts(ctx, before, after)
	if err != nil {
		return err
	}
	return r.compare(removed, added, visit)
}

// Of visits the changes that a snapshot has made. Parent is the snapshot before it, or nil if there is none or if that
// has expired.
func (r *Reader) Of(ctx context.Context, parent, snapshot *paimon.Snapshot, visit Visitor) error {
	hasParent := parent != nil || snapshot.ID == 1
	hasSortedRuns := r.table.Layout.HasSortedRuns()
	switch kind := snapshot.CommitKind; {
	case kind == paimon.Compact && (hasSortedRuns || checkpoint.IsOurs(snapshot) || !hasParent):
		return nil
	case kind == paimon.Compact:
		return r.ofForeignCompaction(ctx, parent, snapshot, visit)
	case kind == paimon.Append && hasSortedRuns:
		return r.ofNewRuns(ctx, snapshot, visit)
	case hasParent:
		return r.Between(ctx, parent, snapshot, visit)
	case kind == paimon.Append && !r.HasKey():
		return r.ofNewRanges(ctx, snapshot, visit)
	}
	return fmt.Errorf("the changes of snapshot %d of %s %w", snapshot.ID, r.table.Location(), ErrNoParent)
}

// ofForeignCompaction is for a table without a primary key. Some versions of Paimon commit a DELETE as a compaction.
func (r *Reader) ofForeignCompaction(ctx context.Context, parent, snapshot *paimon.Snapshot, visit Visitor) error {
	var counts [2]int64
	for i, s := range []*paimon.Snapshot{parent, snapshot} {
		view, err := r.loadView(ctx, s)
		if err != nil {
			return err
		}
		for _, rowRange := range view.RowRanges() {
			counts[i] += rowRange.Len() - rowRange.DeletedRows
		}
	}
	if counts[0] == counts[1] {
		return nil
	}
	return r.Between(ctx, parent, snapshot, visit)
}

// ofNewRuns visits the changes of a snapshot that has only added files to a primary-key table.
func (r *Reader) ofNewRuns(ctx context.Context, snapshot *paimon.Snapshot, visit Visitor) error {
	files, err := r.table.Delta(ctx, snapshot)
	if err != nil {
		return err
	}
	return InOrderOfMoves(r.table, func(isWanted func(value.Kind) bool) error {
		visitRow := func(row *value.Row) error {
			kind := value.UpdateAfter
			if row.Kind.Retracts() {
				kind = value.Delete
			}
			if !isWanted(kind) {
				return nil
			}
			return visit(kind, row.Values)
		}
		if !checkpoint.IsOurs(snapshot) {
			return r.mergeNewFiles(ctx, snapshot, files, visitRow)
		}
		for _, file := range files {
			if err := errors.Join(r.table.ScanFile(ctx, file, nil, r.wanted, visitRow), ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	})
}

// InOrderOfMoves calls read, which visits those of a snapshot's changes whose kind is wanted. A row that moves is
// deleted in one partition's file, and added in another's. So if a table's rows can move, the deletes are read first.
func InOrderOfMoves(table *paimon.Table, read func(isWanted func(value.Kind) bool) error) error {
	if !table.MovesRows {
		return read(func(value.Kind) bool { return true })
	}
	if err := read(func(kind value.Kind) bool { return kind == value.Delete }); err != nil {
		return err
	}
	return read(func(kind value.Kind) bool { return kind != value.Delete })
}

// mergeNewFiles visits the merged row of each key that another engine has written in some new files.
func (r *Reader) mergeNewFiles(
	ctx context.Context, snapshot *paimon.Snapshot, files []paimon.BucketFile, visit func(*value.Row) error,
) error {
	state, err := r.load(ctx, snapshot)
	if err != nil {
		return err
	}
	byBucket := map[paimon.BucketID][]*paimon.DataFile{}
	for _, file := range files {
		byBucket[file.Bucket] = append(byBucket[file.Bucket], file.DataFile)
	}
	for _, bucket := range state.Buckets() {
		if byBucket[bucket.ID] == nil {
			continue
		}
		if err := r.merge(ctx, bucket, byBucket[bucket.ID], visit); err != nil {
			return err
		}
	}
	return nil
}

// merge is unmerged.Table.Merge.
func (r *Reader) merge(
	ctx context.Context, bucket *paimon.Bucket, newFiles []*paimon.DataFile, visit func(*value.Row) error,
) (err error) {
	if r.unmerged == nil {
		r.unmerged, err = unmerged.New(r.table)
		if err != nil {
			return err
		}
	}
	return r.unmerged.Merge(ctx, bucket, newFiles, r.newSorter(), visit)
}

func (r *Reader) load(ctx context.Context, snapshot *paimon.Snapshot) (*paimon.State, error) {
	if r.loaded != nil && snapshot != nil && r.loaded.Snapshot.Fingerprint() == snapshot.Fingerprint() {
		return r.loaded, nil
	}
	state, err := r.table.Load(ctx, snapshot)
	if err == nil && snapshot != nil {
		r.loaded = state
	}
	return state, err
}
