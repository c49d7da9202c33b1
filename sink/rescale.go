package sink

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
)

// StageRescale fills set with what deals the rows of each misplaced partition out to the table's number of buckets, with
// their hidden state and the keys that are only remembered.
func (s *Sink) StageRescale(ctx context.Context, state *paimon.State, set *ChangeSet) error {
	s.Discard(ctx, set)
	for buckets := slices.DeleteFunc(state.Buckets(), func(b *paimon.Bucket) bool { return !s.table.IsMisplaced(b) }); len(buckets) > 0; {
		count := 1
		for count < len(buckets) && buckets[count].ID.Partition == buckets[0].ID.Partition {
			count++
		}
		if err := s.rescale(ctx, state, buckets[:count], set); err != nil {
			return err
		}
		buckets = buckets[count:]
	}
	return nil
}

func (s *Sink) rescale(ctx context.Context, state *paimon.State, old []*paimon.Bucket, set *ChangeSet) error {
	sorter := &lsm.Sorter{BytesMax: s.sorterBytes, Folder: s.folder}
	defer sorter.Release()
	if err := s.inParallel(ctx, len(old), func(ctx context.Context, i int) error { return s.deal(ctx, old[i], sorter.NewLane()) }); err != nil {
		return err
	}
	ids := sorter.Buckets()
	for _, bucket := range old {
		if !slices.Contains(ids, bucket.ID) {
			ids = append(ids, bucket.ID)
		}
	}
	changes := make([]*change, len(ids))
	first := state.NextSequence()
	for i, id := range ids {
		changes[i] = &change{BucketChange: paimon.BucketChange{Base: state.Bucket(id), Removed: state.Bucket(id).Files}, replaces: true}
	}
	set.changes = append(set.changes, changes...)
	return s.inParallel(ctx, len(ids), func(ctx context.Context, i int) error {
		return s.refill(ctx, changes[i], sorter.Sorted(ids[i], len(s.table.Schema.Fields)+1), first)
	})
}

// deal adds a bucket's rows as events, whose last value is the hidden state.
func (s *Sink) deal(ctx context.Context, bucket *paimon.Bucket, lane *lsm.Lane) error {
	vectors, err := s.table.ReadVectors(ctx, bucket)
	if err != nil {
		return err
	}
	e := value.FullEvent(len(s.table.Schema.Fields) + 1)
	router := s.table.NewRouter()
	keys := Tolerance{}.Folds(s.rules)()
	err = s.mergeRuns(ctx, bucket.ID, bucket.Runs(), vectors, paimon.NoPin, func(key []byte, row *value.Row, _ bool) error {
		if !keys.Matters(row) {
			return nil
		}
		e.Kind = row.Kind
		e.Values[copy(e.Values, row.Values)] = value.Value{S: row.Hidden, Valid: row.Hidden != ""}
		return lane.Add(router.Route(row.Values), key, e)
	})
	return errors.Join(err, lane.Flush())
}

// refill writes such events as a bucket's only run.
func (s *Sink) refill(ctx context.Context, c *change, events *lsm.Events, sequence int64) (err error) {
	run := s.table.NewRunWriter(c.Base.ID, paimon.ForChanges, paimon.Levels-1, s.rowGroupBytes)
	vectors := paimon.Vectors{}
	defer run.Abort(ctx)
	for width := len(s.table.Schema.Fields); events.NextKey() != nil; sequence++ {
		e := events.Next()
		file, position, err := run.Write(ctx, &value.Row{Values: e.Values[:width], Hidden: e.Values[width].S, Sequence: sequence, Kind: e.Kind})
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		} else if e.Kind == value.Delete {
			vectors.Mask(file, position)
		}
	}
	if err := events.Err(); err != nil {
		return err
	}
	c.Added, err = run.Finish()
	if err == nil {
		c.Vectors, err = s.table.WriteVectors(ctx, c.Base.ID, vectors)
	}
	return err
}
