package verify

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"

	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/value"
	"merger/sink/keyless"
)

// keyedRow is a row with its sort key. Both are good until the next one is read.
type keyedRow struct {
	key    []byte
	values []value.Value
}

// sortedRows yields a bucket's visible rows in key order, and leaves its error in *err.
func sortedRows(ctx context.Context, table *catalog.Table, bucket *paimon.Bucket, err *error) iter.Seq[keyedRow] {
	return func(yield func(keyedRow) bool) {
		var vectors paimon.Vectors
		vectors, *err = table.ReadVectors(ctx, bucket)
		if *err != nil {
			return
		}
		*err = table.MergeRuns(ctx, bucket.ID, bucket.Runs(), vectors, paimon.NoPin, func(row paimon.Merged) error {
			if !row.Masked && !yield(keyedRow{row.Key, row.Values}) {
				return context.Canceled
			}
			return nil
		})
	}
}

func (c *comparison) compare(ctx context.Context, options runtime.Options, stored *paimon.State, scratch *catalog.Table) error {
	r := keyless.Resources{MemoryBytes: options.MemoryBytes, Folder: options.StateFolder}
	recomputed, err := scratch.LoadLatest(ctx)
	if err != nil {
		return err
	} else if !c.table.HasKey() {
		return c.compareWithoutKey(ctx, stored, scratch, recomputed, r)
	}
	var ids []paimon.BucketID
	for _, bucket := range slices.Concat(stored.Buckets(), recomputed.Buckets()) {
		ids = append(ids, bucket.ID)
	}
	slices.SortFunc(ids, paimon.BucketID.Compare)
	kept := map[string]bool{}
	for _, bucket := range stored.Buckets() {
		kept[bucket.ID.Partition] = true
	}
	for _, id := range slices.Compact(ids) {
		if !kept[id.Partition] && c.table.Lifecycle.Partitions != nil && c.progress.Expiries > 0 {
			continue
		}
		if err := c.compareBucket(ctx, stored.Bucket(id), scratch, recomputed.Bucket(id)); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) compareBucket(ctx context.Context, stored *paimon.Bucket, scratch *catalog.Table, recomputed *paimon.Bucket) error {
	var storedErr, recomputedErr, err error
	nextStored, stopStored := iter.Pull(sortedRows(ctx, c.table, stored, &storedErr))
	defer stopStored()
	nextRecomputed, stopRecomputed := iter.Pull(sortedRows(ctx, scratch, recomputed, &recomputedErr))
	defer stopRecomputed()
	a, hasA := nextStored()
	b, hasB := nextRecomputed()
	for ; (hasA || hasB) && err == nil && storedErr == nil && recomputedErr == nil; c.rows++ {
		switch order := bytes.Compare(a.key, b.key); {
		case hasA && (!hasB || order < 0):
			err = c.compareRows(a.values, nil)
			a, hasA = nextStored()
		case !hasA || order > 0:
			err = c.compareRows(nil, b.values)
			b, hasB = nextRecomputed()
		default:
			err = c.compareRows(a.values, b.values)
			a, hasA = nextStored()
			b, hasB = nextRecomputed()
		}
	}
	return errors.Join(err, storedErr, recomputedErr)
}

// compareWithoutKey reports each row that one side has more often than the other.
func (c *comparison) compareWithoutKey(ctx context.Context, stored *paimon.State, scratch *catalog.Table, recomputed *paimon.State, r keyless.Resources) error {
	ours, oursErr := keyless.Load(ctx, c.table.Table, stored)
	theirs, err := keyless.Load(ctx, scratch.Table, recomputed)
	if err = errors.Join(oursErr, err); err != nil {
		return err
	}
	wanted := make([]bool, ours.Width())
	for column, volatile := range c.skipped {
		wanted[column] = !volatile
	}
	return keyless.Differ(ctx, [2]*keyless.View{ours, theirs}, wanted, r, func(row []value.Value, counts [2]int64) (err error) {
		for c.rows += max(counts[0], counts[1]); counts[0] > counts[1] && err == nil; counts[0]-- {
			err = c.compareRows(row, nil)
		}
		for ; counts[1] > counts[0] && err == nil; counts[1]-- {
			err = c.compareRows(nil, row)
		}
		return err
	})
}
