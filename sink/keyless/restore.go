package keyless

import (
	"context"
	"slices"

	"merger/checkpoint"
	"merger/internal/paimon"
)

// Restore implements kind.Writer. It rolls the table back to target, an earlier state. Row ids that have been assigned
// since the target are not used again. A partition that changes loses its global indexes, the indexes of its columns'
// values.
func (w *Writer) Restore(target *paimon.State) checkpoint.Participant {
	return checkpoint.PrepareFunc(func(ctx context.Context, attempt *checkpoint.Attempt) error {
		attempt.Commit.Kind = paimon.Overwrite
		restored := map[paimon.BucketID]bool{}
		for _, bucket := range slices.Concat(attempt.Base.Buckets(), target.Buckets()) {
			now := attempt.Base.Bucket(bucket.ID)
			wanted := target.Bucket(bucket.ID)
			if restored[bucket.ID] || now.Same(wanted) {
				continue
			}
			change, err := w.restoreBucket(ctx, now, wanted)
			if err != nil {
				return err
			}
			restored[bucket.ID] = true
			attempt.Commit.Changes = append(attempt.Commit.Changes, change)
		}
		return nil
	})
}

// restoreBucket keeps the files that a bucket shares with the target, removes its other files, and adds the target's.
//
// The added files are copies. Snapshot expiry could delete the originals at any moment, and Paimon's readers take a
// file that was once removed as gone for good.
func (w *Writer) restoreBucket(ctx context.Context, now, target *paimon.Bucket) (*paimon.BucketChange, error) {
	vectors, err := w.table.ReadDeletionVectors(ctx, target)
	if err != nil {
		return nil, err
	}
	change := &paimon.BucketChange{Base: now}
	unwanted := map[string]*paimon.DataFile{}
	for _, file := range now.Files {
		unwanted[file.Name] = file
	}
	for _, file := range target.Files {
		if stored := unwanted[file.Name]; stored != nil && stored.Same(file) {
			delete(unwanted, file.Name)
			continue
		}
		copied, err := w.table.CopyFile(ctx, target.ID, file)
		if err != nil {
			return nil, err
		}
		change.Added = append(change.Added, copied)
		vectors[copied.Name] = vectors[file.Name]
		delete(vectors, file.Name)
	}
	for _, file := range now.Files {
		if unwanted[file.Name] != nil {
			change.Removed = append(change.Removed, file)
		}
	}
	change.Indexes, err = w.writeVectors(ctx, target.ID, vectors)
	return change, err
}
