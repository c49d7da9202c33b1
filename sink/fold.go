package sink

import (
	"cmp"
	"context"
	"errors"

	"merger/engine/lsm"
	"merger/internal/base/courtesy"
	"merger/internal/base/heartbeat"
	"merger/internal/base/radix"
	"merger/internal/paimon"
	"merger/internal/value"
)

// cancelCheckRows is how often long loops look at their context.
const cancelCheckRows = 4096

// A bucket's keys in Pebble are rewritten whole if a checkpoint touches one in rewriteShare, and at least rewriteKeysMin.
const (
	rewriteShare   = 8
	rewriteKeysMin = 1024
)

// ErrCrowded says that a bucket must be compacted before it takes another run.
var ErrCrowded = errors.New("a bucket has no free level")

// bucketFold is one checkpoint's pass over one bucket, in key order.
type bucketFold struct {
	*KeyFold
	rows *lsm.Rows
	run  *paimon.RunWriter
	// changelog is nil unless the table has one. Then before holds the row as it was.
	changelog   *paimon.RunWriter
	row, before value.Row

	nextSequence int64
	vectors      paimon.Vectors
	// replaced holds the sequence numbers of the visible rows that have a successor now.
	replaced []radix.Pair
}

func (s *Sink) fold(ctx context.Context, bucket *paimon.Bucket, buffer *lsm.Buffer, keys *KeyFold) (*change, error) {
	defer courtesy.Urgently()()
	level := nextLevel(bucket)
	if level < 1 {
		return nil, ErrCrowded
	}
	vectors, err := s.table.ReadVectors(ctx, bucket)
	if err != nil {
		return nil, err
	}
	if err := s.catchUp(ctx, bucket, vectors); err != nil {
		return nil, err
	}
	keys.beat = func() { heartbeat.Beat(ctx) }
	width := len(s.table.Schema.Fields)
	f := &bucketFold{
		KeyFold: keys, rows: s.newRows(ctx, bucket.ID),
		run: s.table.NewRunWriter(bucket.ID, paimon.ForChanges, level, s.rowGroupBytes),
		row: value.Row{Values: make([]value.Value, width)}, before: value.Row{Values: make([]value.Value, width)},
		nextSequence: bucket.NextSequence(), vectors: vectors,
	}
	defer f.run.Abort(ctx)
	if s.table.Options.Changelog {
		f.changelog = s.table.NewRunWriter(bucket.ID, paimon.ForChangelog, level, s.rowGroupBytes)
		defer f.changelog.Abort(ctx)
	}
	c := &change{BucketChange: paimon.BucketChange{Base: bucket, Vectors: bucket.Vectors}, rows: f.rows}
	events := buffer.Sorted(bucket.ID, width)
	if events.Keys >= max(rewriteKeysMin, bucket.VisibleRows()/rewriteShare) {
		f.rows.Rewrite()
	}
	// A key that lacks some of its events may well fail to merge, so a fault in reading them comes first.
	err = f.foldAll(ctx, events)
	err = cmp.Or(events.Err(), err)
	c.rejected = f.Rejected
	c.tally = f.Tally()
	if err == nil && f.nextSequence > bucket.NextSequence() {
		err = s.finishFold(ctx, f, c)
		if err == nil {
			return c, nil
		}
	}
	s.discard(ctx, c)
	if err != nil {
		return nil, err
	}
	c.rows = nil
	return c, nil
}

// nextLevel returns the level of a bucket's next run. Paimon takes lower levels as newer.
func nextLevel(bucket *paimon.Bucket) int32 {
	if len(bucket.Files) == 0 {
		return paimon.Levels - 1
	}
	return bucket.Files[0].Level - 1
}

func (f *bucketFold) foldAll(ctx context.Context, events *lsm.Events) error {
	for keys := 0; ; keys++ {
		key := events.NextKey()
		if key == nil {
			return nil
		}
		if keys%cancelCheckRows == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if err := f.foldKey(ctx, key, events); err != nil {
			return err
		}
	}
}

func (f *bucketFold) foldKey(ctx context.Context, key []byte, events *lsm.Events) error {
	row := &f.row
	found, err := f.rows.Find(key, row)
	if err != nil {
		return err
	}
	wasVisible := found && row.Kind != value.Delete
	f.before.Sequence = row.Sequence
	if wasVisible && f.changelog != nil {
		copy(f.before.Values, row.Values)
	}
	known, err := f.Fold(row, found, events, func() error {
		_, err := f.rows.Find(key, row)
		return err
	})
	if !known {
		return err
	}

	row.Sequence = f.nextSequence
	changed := wasVisible
	if f.Matters(row) {
		changed, err = f.rows.Set(key, row)
	} else if wasVisible {
		err = f.rows.Delete(key)
	}
	if err != nil || !changed {
		return err
	}
	return f.write(ctx, wasVisible)
}

func (f *bucketFold) write(ctx context.Context, wasVisible bool) error {
	file, position, err := f.run.Write(ctx, &f.row)
	if err != nil {
		return err
	}
	f.nextSequence++
	if f.row.Kind == value.Delete {
		f.vectors.Mask(file, position)
	}
	if wasVisible {
		f.replaced = append(f.replaced, radix.Pair{Key: uint64(f.before.Sequence)})
	}
	if f.changelog == nil {
		return nil
	}
	after := value.Row{Values: f.row.Values, Sequence: f.row.Sequence, Kind: f.row.Kind}
	if wasVisible {
		f.before.Kind = value.Delete
		if after.Kind != value.Delete {
			f.before.Kind = value.UpdateBefore
			after.Kind = value.UpdateAfter
		}
		_, _, err = f.changelog.Write(ctx, &f.before)
	}
	if err == nil && after.Kind != value.Delete {
		_, _, err = f.changelog.Write(ctx, &after)
	}
	return err
}

func (s *Sink) finishFold(ctx context.Context, f *bucketFold, c *change) (err error) {
	c.horizonMillis = f.horizonMillis
	c.Added, err = f.run.Finish()
	if err != nil {
		return err
	}
	if f.changelog != nil {
		c.Changelog, err = f.changelog.Finish()
		if err != nil {
			return err
		}
	}
	if err := f.rows.Seal(f.nextSequence - 1); err != nil {
		return err
	}
	masked, err := s.mask(ctx, c.Base.ID, c.Base.Files, f.replaced, f.vectors)
	if err != nil {
		return err
	}
	if masked != len(f.replaced) {
		return s.disagree("%d rows were replaced, but %d could be masked", len(f.replaced), masked)
	}
	addsMasked := false
	for _, file := range c.Added {
		addsMasked = addsMasked || f.vectors[file.Name] != nil
	}
	if masked > 0 || addsMasked {
		c.Vectors, err = s.table.WriteVectors(ctx, c.Base.ID, f.vectors)
	}
	return err
}
