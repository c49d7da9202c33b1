package sink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/base/radix"
	"merger/internal/paimon"
	"merger/internal/value"
)

// StageCompactions fills set with the compactions that have finished, fitted to state.
func (s *Sink) StageCompactions(ctx context.Context, state *paimon.State, set *ChangeSet) error {
	s.Discard(ctx, set)
	for _, c := range slices.Clone(s.compactions) {
		if !c.isDone() {
			continue
		} else if slices.ContainsFunc(set.changes, func(other *change) bool { return other.Base.ID == c.id }) {
			s.announce() // A snapshot has one change for a bucket.
			continue
		}
		bucket := state.Bucket(c.id)
		runs := bucket.Runs()
		first := c.placeIn(runs)
		if first < 0 || !slices.EqualFunc(runs[first:min(len(runs), first+len(c.inputs))], c.inputs, sameRun) {
			s.dropCompaction(ctx, c) // Another writer compacted them first.
			continue
		}
		if c.err != nil {
			s.dropCompaction(ctx, c)
			if errors.Is(c.err, fs.ErrNotExist) && !bucket.Same(c.base) {
				continue // Its vectors expired before it had read them. It will be started again.
			}
			return fmt.Errorf("compact %s: %w", s.table.Location(), c.err)
		}
		staged, err := s.install(ctx, c, bucket, runs[:first], runs[first:first+len(c.inputs)])
		if err != nil {
			return err
		}
		set.changes = append(set.changes, staged)
	}
	return nil
}

func sameRun(a, b paimon.Run) bool {
	return slices.EqualFunc(a, b, func(x, y *paimon.DataFile) bool { return x.Name == y.Name })
}

// install swaps a compaction's outputs for its inputs, and moves the newer runs up to close the gap.
func (s *Sink) install(ctx context.Context, c *compaction, bucket *paimon.Bucket, newer, inputs []paimon.Run) (*change, error) {
	staged := &change{BucketChange: paimon.BucketChange{Base: bucket}, compaction: c}
	level := inputs[len(inputs)-1][0].Level
	staged.Removed = slices.Concat(inputs...)
	staged.Added = atLevel(c.outputs, level)
	for _, run := range slices.Backward(newer) {
		level--
		if run[0].Level != level {
			staged.Removed = append(staged.Removed, run...)
			staged.Added = append(staged.Added, atLevel(run, level)...)
		}
	}
	vectors, err := s.table.ReadVectors(ctx, bucket)
	if err != nil {
		return nil, err
	}
	if err := s.maskAgain(ctx, c, vectors); err != nil {
		return nil, err
	}
	staged.Vectors, err = s.table.WriteVectors(ctx, c.id, vectors)
	return staged, err
}

func atLevel(files []*paimon.DataFile, level int32) []*paimon.DataFile {
	moved := make([]*paimon.DataFile, len(files))
	for i, file := range files {
		moved[i] = new(*file)
		moved[i].Level = level
	}
	return moved
}

// maskAgain carries vectors over from a compaction's inputs to its outputs. The rows that were replaced while it ran
// were copied as visible, and would otherwise come back.
func (s *Sink) maskAgain(ctx context.Context, c *compaction, vectors paimon.Vectors) error {
	var replaced []radix.Pair
	for _, file := range slices.Concat(c.inputs...) {
		since := vectors[file.Name]
		if before := c.maskedBefore[file.Name]; since != nil && before != nil {
			since = roaring.AndNot(since, before)
		}
		delete(vectors, file.Name)
		if since == nil || since.IsEmpty() {
			continue
		}
		err := s.positions(ctx, c.id, file, nil, func(sequence int64, position uint32) {
			if since.Contains(position) {
				replaced = append(replaced, radix.Pair{Key: uint64(sequence)})
			}
		})
		if err != nil {
			return err
		}
	}
	for name, masked := range c.maskedAfter {
		vectors[name] = masked.Clone()
	}
	masked, err := s.mask(ctx, c.id, c.outputs, replaced, vectors)
	if err == nil && masked != len(replaced) {
		return s.disagree("%d rows were replaced during a compaction, but %d could be masked", len(replaced), masked)
	}
	return err
}

// applyCompaction forgets what a published compaction has removed.
func (s *Sink) applyCompaction(ctx context.Context, c *compaction) error {
	if err := s.dropIndexes(slices.Concat(c.inputs...)); err != nil || len(c.expired) == 0 {
		return err
	}
	mark, err := s.store.Mark(c.id)
	if err != nil {
		return err
	}
	rows := s.newRows(ctx, c.id)
	row := value.Row{Values: make([]value.Value, len(s.table.Schema.Fields))}
	defer rows.Discard()
	for _, t := range c.expired {
		found, err := rows.Find(t.key, &row)
		if found && row.Sequence == t.sequence {
			err = rows.Delete(t.key)
		}
		if err != nil {
			return err
		}
	}
	if err := rows.Seal(mark); err != nil {
		return err
	}
	return rows.Apply()
}
