package primarykey

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"

	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/kind"
)

// Reader is the kind.Reader of a table with a primary key.
type Reader struct {
	table *paimon.Table
	state *paimon.State
}

// NewReader returns a reader of one state of a table.
func NewReader(table *paimon.Table, state *paimon.State) *Reader { return &Reader{table, state} }

// Width implements kind.Reader.
func (r *Reader) Width() int { return len(r.table.Schema.Fields) }

// Scan implements kind.Reader. It ignores the filter.
func (r *Reader) Scan(ctx context.Context, wanted []bool, _ *expr.Expr, visit func([]value.Value) error) error {
	return r.table.Scan(ctx, r.state, wanted, visit)
}

// Find implements kind.Reader.
func (r *Reader) Find(ctx context.Context, key kind.Key) ([]value.Value, error) {
	return r.table.Find(ctx, r.state, key.Bucket, key.Bytes)
}

// Compare implements kind.Reader, with a merge join of each bucket.
func (r *Reader) Compare(ctx context.Context, other kind.Reader, comparison kind.Comparison) error {
	right := other.(*Reader)
	if r.table.MovesRows {
		return r.compareAcrossPartitions(ctx, right, comparison)
	}
	var ids []paimon.BucketID
	for _, bucket := range slices.Concat(r.state.Buckets(), right.state.Buckets()) {
		if comparison.Buckets(bucket.ID) {
			ids = append(ids, bucket.ID)
		}
	}
	slices.SortFunc(ids, paimon.BucketID.Compare)
	for _, id := range slices.Compact(ids) {
		if err := joinRows(r.openBucket(ctx, id), right.openBucket(ctx, id), comparison.Visit); err != nil {
			return err
		}
	}
	return nil
}

// joinRows is joinCursors for a caller that needs only the values of the rows.
func joinRows(left, right *cursor, visit func(left, right []value.Value) error) error {
	valuesOf := func(row *paimon.MergedRow) []value.Value {
		if row == nil {
			return nil
		}
		return row.Values
	}
	return joinCursors(left, right, func(a, b *paimon.MergedRow) error { return visit(valuesOf(a), valuesOf(b)) })
}

// joinCursors is a full outer join by key. It closes both cursors.
func joinCursors(left, right *cursor, visit func(left, right *paimon.MergedRow) error) error {
	defer left.close()
	defer right.close()
	for (left.valid || right.valid) && left.err == nil && right.err == nil {
		var leftRow, rightRow *paimon.MergedRow
		order := bytes.Compare(left.row.Key, right.row.Key)
		takesLeft := left.valid && (!right.valid || order <= 0)
		takesRight := right.valid && (!left.valid || order >= 0)
		if takesLeft {
			leftRow = &left.row
		}
		if takesRight {
			rightRow = &right.row
		}
		if err := visit(leftRow, rightRow); err != nil {
			return err
		}
		if takesLeft {
			left.advance()
		}
		if takesRight {
			right.advance()
		}
	}
	return errors.Join(left.err, right.err)
}

// cursor walks the rows of one bucket in key order.
type cursor struct {
	// row is the current row, if valid is set.
	row   paimon.MergedRow
	valid bool
	// err is the failure that has ended the walk, if any.
	err   error
	next  func() (paimon.MergedRow, bool)
	close func()
}

func (c *cursor) advance() { c.row, c.valid = c.next() }

// openBucket returns a cursor over a bucket's rows, without the deleted ones.
func (r *Reader) openBucket(ctx context.Context, id paimon.BucketID) *cursor {
	return openCursor(ctx, r.table, r.state.Bucket(id), false)
}

// openCursor returns a cursor at a bucket's first row.
func openCursor(ctx context.Context, table *paimon.Table, bucket *paimon.Bucket, withTombstones bool) *cursor {
	c := &cursor{}
	c.next, c.close = iter.Pull(func(yield func(paimon.MergedRow) bool) {
		vectors, err := table.ReadDeletionVectors(ctx, bucket)
		if err != nil {
			c.err = err
			return
		}
		c.err = table.MergeRuns(ctx, bucket.ID, bucket.Runs(), vectors, paimon.NoPin, func(row paimon.MergedRow) error {
			if row.Deleted && !withTombstones {
				return nil
			}
			if open := yield(row); !open {
				return context.Canceled
			}
			return nil
		})
	})
	c.advance()
	return c
}
