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

// joinRows is a full outer join by key. It closes both cursors.
func joinRows(left, right *cursor, visit func(left, right []value.Value) error) error {
	defer left.close()
	defer right.close()
	for (left.valid || right.valid) && left.err == nil && right.err == nil {
		var leftRow, rightRow []value.Value
		order := bytes.Compare(left.row.Key, right.row.Key)
		takesLeft := left.valid && (!right.valid || order <= 0)
		takesRight := right.valid && (!left.valid || order >= 0)
		if takesLeft {
			leftRow = left.row.Values
		}
		if takesRight {
			rightRow = right.row.Values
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

// cursor walks the rows of one bucket in key order, without the deleted ones.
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

// openBucket returns a cursor at a bucket's first row.
func (r *Reader) openBucket(ctx context.Context, id paimon.BucketID) *cursor {
	c := &cursor{}
	bucket := r.state.Bucket(id)
	c.next, c.close = iter.Pull(func(yield func(paimon.MergedRow) bool) {
		vectors, err := r.table.ReadDeletionVectors(ctx, bucket)
		if err != nil {
			c.err = err
			return
		}
		c.err = r.table.MergeRuns(ctx, id, bucket.Runs(), vectors, paimon.NoPin, func(row paimon.MergedRow) error {
			if row.Deleted {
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
