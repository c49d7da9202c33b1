package keyless

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"merger/checkpoint"
	"merger/engine/dataevolution"
	"merger/internal/paimon"
)

// publication is the attempts to commit one change.
type publication struct {
	*Writer
	change  *dataevolution.Change
	schemas dataevolution.Schemas
	// since holds what the snapshots from the change's base up to unread have added and removed.
	since  []paimon.Placed
	unread int64
	// indexes are the files of deletion vectors that have been written.
	indexes []*paimon.IndexFile
}

// overtaken is a conflict that also counts as a lost race.
type overtaken struct{ *dataevolution.Conflict }

func (o overtaken) Unwrap() []error { return []error{o.Conflict, checkpoint.ErrChanged} }

func (w *Writer) publish(ctx context.Context, c *dataevolution.Change, cp checkpoint.Checkpoint) error {
	p := &publication{Writer: w, change: c, schemas: dataevolution.Schemas{}, unread: c.Base.Snapshot}
	err := w.committer.CommitFiles(ctx, cp, func(state *paimon.State) (*paimon.Commit, error) {
		commit, err := p.resolve(ctx, state)
		if conflict, is := errors.AsType[*dataevolution.Conflict](err); is {
			err = overtaken{conflict}
		}
		return commit, err
	})
	w.dropUnpublishedIndexes(ctx, err, p.indexes)
	return err
}

func (p *publication) resolve(ctx context.Context, state *paimon.State) (*paimon.Commit, error) {
	if p.change.IsEmpty() {
		return nil, nil
	} else if p.committer.Progress().Sweeps != p.change.Base.Sweeps {
		return nil, &dataevolution.Conflict{Rule: dataevolution.Expired, Cause: "orphan files have been removed, and those of the change may be among them"}
	}
	if len(p.change.Indexes) > 0 {
		// The indexed column may have another type by now.
		if newer, err := p.table.HasNewerSchema(ctx); newer || err != nil {
			return nil, cmp.Or(err, p.committer.ErrAltered())
		}
	}
	if err := p.readHistory(ctx, state); err != nil {
		return nil, err
	}
	if err := loadSchemas(ctx, p.table.Table, p.schemas, slices.Concat(p.change.Added, p.since)); err != nil {
		return nil, err
	}
	outcome, err := p.table.Keyless.Resolve(p.change, state, p.since, p.schemas)
	if err != nil || len(outcome.Buckets) == 0 {
		return nil, err
	}
	commit := &paimon.Commit{Kind: outcome.Kind, NextRowID: outcome.NextRowID}
	for _, b := range outcome.Buckets {
		if err := p.writeVectors(ctx, b); err != nil {
			return nil, err
		}
		commit.Changes = append(commit.Changes, &b.BucketChange)
	}
	return commit, nil
}

func (p *publication) readHistory(ctx context.Context, state *paimon.State) error {
	next, _ := state.Snapshot.Next()
	if next < p.unread {
		return &dataevolution.Conflict{Rule: dataevolution.Expired, Cause: "another engine has rolled the table back"}
	}
	for ; p.unread < next && p.change.NeedsHistory(); p.unread++ {
		s, err := p.table.Snapshot(ctx, p.unread)
		if s != nil && s.CommitKind != paimon.Compact {
			var files []paimon.Placed
			files, err = p.table.Delta(ctx, s)
			p.since = append(p.since, files...)
		}
		if (s == nil && err == nil) || errors.Is(err, fs.ErrNotExist) {
			return &dataevolution.Conflict{Rule: dataevolution.Expired, Cause: "snapshots have expired that were committed after the change was begun"}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// writeVectors replaces the files that hold a vector which changes. The other vectors in them are copied.
func (p *publication) writeVectors(ctx context.Context, b *dataevolution.BucketOutcome) error {
	stale := &paimon.Bucket{}
	b.Indexes = slices.DeleteFunc(b.Indexes, func(index *paimon.IndexFile) bool {
		changes := index.Masks(func(anchor string) bool {
			_, changes := b.Masks[anchor]
			return changes
		})
		if changes {
			stale.Indexes = append(stale.Indexes, index)
		}
		return changes
	})
	vectors, err := p.table.ReadVectors(ctx, stale)
	if err != nil {
		return err
	}
	maps.Copy(vectors, b.Masks)
	written, err := writeVectors(ctx, p.table.Table, b.Base.ID, vectors, p.table.Keyless.VectorFileBytes)
	p.indexes = append(p.indexes, written...)
	b.Indexes = append(b.Indexes, written...)
	return err
}

// writeVectors stores those that are not nil, in files of about a size.
func writeVectors(ctx context.Context, table *paimon.Table, id paimon.BucketID, vectors paimon.Vectors, fileBytes int64) (files []*paimon.IndexFile, err error) {
	anchors := slices.DeleteFunc(slices.Sorted(maps.Keys(vectors)), func(anchor string) bool { return vectors[anchor] == nil })
	for len(anchors) > 0 {
		part := paimon.Vectors{}
		for bytes := int64(0); len(anchors) > 0 && bytes < fileBytes; anchors = anchors[1:] {
			part[anchors[0]] = vectors[anchors[0]]
			bytes += int64(vectors[anchors[0]].GetSerializedSizeInBytes())
		}
		file, err := table.WriteVectors(ctx, id, part)
		if err != nil {
			return files, err
		}
		files = append(files, file)
	}
	return files, nil
}
