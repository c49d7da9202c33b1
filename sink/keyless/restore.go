package keyless

import (
	"context"
	"slices"

	"merger/internal/catalog"
	"merger/internal/paimon"
)

// Restore returns what turns one state of a table into an older one. Row ids that were given meanwhile stay taken.
//
// A file that has since been removed is copied. It could expire at any moment, and readers take it as gone for good. The
// global indexes of a partition that changes are dropped.
func Restore(ctx context.Context, table *catalog.Table, state, target *paimon.State) (*paimon.Commit, error) {
	commit := &paimon.Commit{Kind: paimon.Overwrite}
	seen := map[paimon.BucketID]bool{}
	for _, b := range slices.Concat(state.Buckets(), target.Buckets()) {
		if now, then := state.Bucket(b.ID), target.Bucket(b.ID); !seen[b.ID] && !now.Same(then) {
			change, err := restore(ctx, table, now, then)
			if err != nil {
				return nil, err
			}
			seen[b.ID] = true
			commit.Changes = append(commit.Changes, change)
		}
	}
	return commit, nil
}

func restore(ctx context.Context, table *catalog.Table, now, then *paimon.Bucket) (*paimon.BucketChange, error) {
	vectors, err := table.ReadVectors(ctx, then)
	if err != nil {
		return nil, err
	}
	change := &paimon.BucketChange{Base: now}
	unwanted := map[string]*paimon.DataFile{}
	for _, f := range now.Files {
		unwanted[f.Name] = f
	}
	for _, f := range then.Files {
		if live := unwanted[f.Name]; live != nil && live.Same(f) {
			delete(unwanted, f.Name)
			continue
		}
		copied, err := table.CopyFile(ctx, then.ID, f)
		if err != nil {
			return nil, err
		}
		change.Added, vectors[copied.Name], vectors[f.Name] = append(change.Added, copied), vectors[f.Name], nil
	}
	change.Removed = slices.DeleteFunc(slices.Clone(now.Files), func(f *paimon.DataFile) bool { return unwanted[f.Name] == nil })
	change.Indexes, err = writeVectors(ctx, table.Table, then.ID, vectors, table.Keyless.VectorFileBytes)
	return change, err
}
