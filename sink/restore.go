package sink

import (
	"context"
	"slices"

	"merger/internal/paimon"
	"merger/internal/value"
)

// StageRestore fills set with what turns one state of the table into an older one. It may be called again for a later
// state.
//
// A run that has since been compacted or moved is copied. Its own files could expire at any moment, and readers take a
// file that was once removed from a level as gone from it for good.
func (s *Sink) StageRestore(ctx context.Context, state, target *paimon.State, set *ChangeSet) error {
	var ids []paimon.BucketID
	for _, bucket := range slices.Concat(state.Buckets(), target.Buckets()) {
		if !state.Bucket(bucket.ID).Same(target.Bucket(bucket.ID)) {
			ids = append(ids, bucket.ID)
		}
	}
	slices.SortFunc(ids, paimon.BucketID.Compare)
	return s.stageEach(ctx, state, slices.Compact(ids), set, func(ctx context.Context, bucket *paimon.Bucket) (*change, error) {
		c := &change{BucketChange: paimon.BucketChange{Base: bucket, Vectors: bucket.Vectors, Among: target.Bucket(bucket.ID).Among}, replaces: true}
		// A streaming reader takes back the bucket's rows, and then gets those of the target.
		if err := s.logRows(ctx, c, bucket, value.Delete); err != nil {
			return c, err
		}
		if err := s.logRows(ctx, c, target.Bucket(bucket.ID), value.Insert); err != nil {
			return c, err
		}
		return c, s.restore(ctx, c, target.Bucket(bucket.ID))
	})
}

func (s *Sink) restore(ctx context.Context, c *change, target *paimon.Bucket) error {
	vectors, err := s.table.ReadVectors(ctx, target)
	if err != nil {
		return err
	}
	runs := c.Base.Runs()
	for _, run := range target.Runs() {
		if at := slices.IndexFunc(runs, func(r paimon.Run) bool { return sameRun(r, run) && r[0].Level == run[0].Level }); at >= 0 {
			runs = slices.Delete(runs, at, at+1)
			continue
		}
		for _, file := range run {
			copied, err := s.table.CopyFile(ctx, target.ID, file)
			if err != nil {
				return err
			}
			c.Added = append(c.Added, copied)
			if vectors[file.Name] != nil {
				vectors[copied.Name] = vectors[file.Name]
				delete(vectors, file.Name)
			}
		}
	}
	c.Removed = slices.Concat(runs...)
	c.Vectors, err = s.table.WriteVectors(ctx, target.ID, vectors)
	return err
}
