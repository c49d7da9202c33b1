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

// drafting is the participant that drafts a change and publishes it. After a lost race it keeps the draft, unless the
// winner's commit conflicts with it.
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

// Applied deletes the files of the draft that a rebase has replaced.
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

// deleteUnpublished deletes each of some files that is not in the writer's state. Call it only once the outcome of
// their commit is known. If a delete fails, the file is an orphan, and is removed later.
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
