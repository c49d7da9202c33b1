package keyless

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/dataevolution"
	"merger/internal/paimon"
)

// conflictsMax bounds how often one commit drafts its change again.
const conflictsMax = 50

// drafting is the checkpoint.Participant that has fill write the files of a change into a Draft, and then publishes
// that change. If another writer commits first, it keeps the draft, unless that writer's commit conflicts with it.
type drafting struct {
	*Writer
	fill func(context.Context, *Draft) error

	// draft is the current draft, or nil.
	draft *Draft
	// publication publishes that draft's change.
	publication *publication
	// conflicts counts the drafts that have been given up.
	conflicts int
}

func (w *Writer) drafting(fill func(context.Context, *Draft) error) *drafting {
	return &drafting{Writer: w, fill: fill}
}

func (d *drafting) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	if d.draft != nil {
		err := d.publication.Prepare(ctx, attempt)
		if !errors.As(err, new(*dataevolution.Conflict)) {
			return err
		}
		d.Abort(ctx, checkpoint.Lost)
		d.conflicts++
		if d.conflicts == conflictsMax {
			return fmt.Errorf("other writers keep changing these rows, and nothing was changed; stop them, or try "+
				"again: %w", err)
		}
		d.log.Info("another writer came first, so the change is prepared again", zap.Error(err))
	}
	draft, err := d.Begin(ctx, attempt.Base)
	if err != nil {
		return err
	}
	d.draft = draft
	d.publication = d.newPublication(&draft.Change)
	if err := d.fill(ctx, draft); err != nil {
		d.Abort(ctx, checkpoint.Lost)
		return err
	}
	if err := attempt.CheckLatest(ctx); err != nil {
		return err
	}
	return d.publication.Prepare(ctx, attempt)
}

// Applied deletes those of the draft's files that the snapshot does not use. There are such files if another writer
// compacted the rows meanwhile, so that the publication had to write the change again.
func (d *drafting) Applied(ctx context.Context, _ *paimon.Snapshot) error {
	d.Abort(ctx, checkpoint.Won)
	return nil
}

func (d *drafting) Abort(ctx context.Context, outcome checkpoint.Outcome) {
	if d.draft == nil {
		return
	}
	d.publication.Abort(ctx, outcome)
	if outcome != checkpoint.Unknown {
		d.deleteUnpublished(ctx, d.draft.Change.Added, d.draft.Change.Indexes)
	}
	d.draft = nil
}

// deleteUnpublished deletes those of the given files that are not in the writer's latest snapshot. Call it only once
// the outcome of their commit is known. If a delete fails, the file is removed later, with the other files that no
// snapshot names.
func (w *Writer) deleteUnpublished(ctx context.Context, files []paimon.BucketFile, indexes []*paimon.IndexFile) {
	ctx = context.WithoutCancel(ctx)
	state := w.committer.State()
	published := map[paimon.BucketID]map[string]bool{}
	for _, file := range files {
		if published[file.Bucket] == nil {
			published[file.Bucket] = map[string]bool{}
			for _, stored := range state.Bucket(file.Bucket).Files {
				published[file.Bucket][stored.Name] = true
			}
		}
		if !published[file.Bucket][file.Name] {
			_ = w.table.DeleteBucketFile(ctx, file)
		}
	}
	for _, index := range indexes {
		isIndex := func(stored *paimon.IndexFile) bool { return stored.Name == index.Name }
		if !slices.ContainsFunc(state.Bucket(index.BucketID()).Indexes, isIndex) {
			_ = w.table.DeleteIndex(ctx, index)
		}
	}
}
