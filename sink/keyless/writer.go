package keyless

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/dataevolution"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/value"
)

// attemptsMax bounds how often a change is prepared again, or rebased, because another writer has overtaken it.
const attemptsMax = 50

// Writer commits changes to one table. One goroutine drives it.
type Writer struct {
	table     *catalog.Table
	committer *checkpoint.Committer
	resources Resources
	log       *zap.Logger

	tally partialupdate.Tally
	// followed is set once the row ids are known to come from this history.
	followed bool

	upkeep   *upkeep
	finished chan struct{}
}

// NewWriter returns a Writer, which must be closed.
func NewWriter(table *catalog.Table, committer *checkpoint.Committer, r Resources, log *zap.Logger) *Writer {
	return &Writer{table: table, committer: committer, resources: r, log: log, finished: make(chan struct{}, 1)}
}

// Begin starts a change of a state, or of the newest if that is nil.
func (w *Writer) Begin(ctx context.Context, state *paimon.State) (*Draft, error) {
	if state == nil {
		if err := w.committer.Follow(ctx); err != nil {
			return nil, err
		}
		state = w.committer.State()
	}
	view, err := Load(ctx, w.table.Table, state)
	if err != nil {
		return nil, err
	}
	// Files that were rewritten under an older definition would lose its new columns.
	for id := range view.schemas {
		if id > w.table.Schema.ID {
			return nil, w.committer.ErrAltered()
		}
	}
	d := &Draft{View: view, Resources: w.resources, plan: w.table, options: w.table.Keyless}
	d.Change.Exclusive = w.table.IsPatched()
	d.Change.Base.Snapshot, d.Change.Base.RowID = state.Snapshot.Next()
	d.Change.Base.Sweeps = w.committer.Progress().Sweeps
	return d, nil
}

// Run commits what stage drafts, and has it draft again whenever another writer has overtaken that.
func (w *Writer) Run(ctx context.Context, cp checkpoint.Checkpoint, stage func(*Draft) error) (err error) {
	defer func() {
		// Events that were derived from another state are derived again, in the same turn.
		if cp.Base != nil && errors.Is(err, checkpoint.ErrChanged) {
			w.committer.NoteLoss(ctx)
		} else {
			w.committer.EndTurn(ctx)
		}
	}()
	for range attemptsMax {
		var d *Draft
		d, err = w.Begin(ctx, nil)
		if err != nil || w.committer.Progress().Has(cp) {
			return err
		}
		err = stage(d)
		if err == nil {
			err = w.Commit(ctx, &d.Change, cp)
		}
		w.dropUnpublished(ctx, err, d.Change.Added)
		w.dropUnpublishedIndexes(ctx, err, d.Change.Indexes)
		if errors.Is(err, fs.ErrNotExist) {
			err = cmp.Or(w.committer.Follow(ctx), err)
		}
		if errors.Is(err, fs.ErrNotExist) && w.committer.State() != d.state {
			w.committer.NoteLoss(ctx) // What was being read has expired.
		} else if !errors.As(err, new(*dataevolution.Conflict)) {
			return err
		}
		w.log.Info("another writer came first, so the change is prepared again", zap.Error(err))
	}
	return fmt.Errorf("other writers keep changing these rows, and nothing was changed; stop them, or try again: %w", err)
}

// dropUnpublished deletes those of some files that the commit which has just ended has certainly not published.
func (w *Writer) dropUnpublished(ctx context.Context, outcome error, files []paimon.Placed) {
	live := map[paimon.BucketID]map[string]bool{}
	for _, f := range files {
		if live[f.Bucket] == nil {
			live[f.Bucket] = map[string]bool{}
			for _, stored := range w.committer.State().Bucket(f.Bucket).Files {
				live[f.Bucket][stored.Name] = true
			}
		}
		if !live[f.Bucket][f.Name] && !errors.Is(outcome, checkpoint.ErrInDoubt) {
			_ = w.table.DeletePlaced(context.WithoutCancel(ctx), f) // An orphan does no harm.
		}
	}
}

func (w *Writer) dropUnpublishedIndexes(ctx context.Context, outcome error, indexes []*paimon.IndexFile) {
	for _, index := range indexes {
		live := slices.ContainsFunc(w.committer.State().Bucket(index.BucketID()).Indexes, func(other *paimon.IndexFile) bool { return other.Name == index.Name })
		if !live && !errors.Is(outcome, checkpoint.ErrInDoubt) {
			_ = w.table.DeleteIndex(context.WithoutCancel(ctx), index) // An orphan does no harm.
		}
	}
}

// Commit publishes a change, after a rebase if it needs one. It fails with a *dataevolution.Conflict if the change has been
// overtaken. The change's own files are the caller's to delete.
func (w *Writer) Commit(ctx context.Context, c *dataevolution.Change, cp checkpoint.Checkpoint) error {
	err := w.publish(ctx, c, cp)
	for range attemptsMax {
		if conflict, is := errors.AsType[*dataevolution.Conflict](err); !is || conflict.Rule != dataevolution.RangeGone {
			break
		}
		d, failure := w.Begin(ctx, w.committer.State())
		if failure != nil {
			return failure
		}
		rebased, failure := d.rebase(ctx, c)
		if !rebased && failure == nil {
			break
		}
		err = failure
		if err == nil {
			w.log.Info("row ranges have been compacted meanwhile, so the change is rebased")
			err = w.publish(ctx, &d.Change, cp)
		}
		w.dropUnpublished(ctx, err, slices.DeleteFunc(d.Change.Added, func(f paimon.Placed) bool { return slices.Contains(c.Added, f) }))
	}
	return err
}

// CommitAll is Commit for any number of updates from one base, which is not tried again.
func (w *Writer) CommitAll(ctx context.Context, changes []*dataevolution.Change, cp checkpoint.Checkpoint) error {
	defer w.committer.EndTurn(ctx)
	schemas := dataevolution.Schemas{}
	for _, c := range changes {
		if err := loadSchemas(ctx, w.table.Table, schemas, c.Added); err != nil {
			return err
		}
	}
	all, err := dataevolution.Join(changes, schemas)
	if err != nil {
		return err
	}
	return w.Commit(ctx, all, cp)
}

// Renumber gives new row ids to the partitions, among some, whose ids have gaps. It reports whether there were any.
func (w *Writer) Renumber(ctx context.Context, among func(paimon.BucketID) bool) (moved bool, err error) {
	err = w.committer.CommitFiles(ctx, checkpoint.Checkpoint{Maintains: true}, func(state *paimon.State) (*paimon.Commit, error) {
		buckets := slices.DeleteFunc(state.Buckets(), func(b *paimon.Bucket) bool { return !among(b.ID) })
		slices.SortStableFunc(buckets, w.comparePartitions)
		_, nextRowID := state.Snapshot.Next()
		commit, plan, err := w.table.Keyless.Renumber(buckets, nextRowID)
		moved = commit != nil
		if moved {
			commit.Properties, err = w.table.WriteRenumbering(ctx, state.Snapshot, commit.NextRowID, plan)
		}
		return commit, err
	})
	return moved, err
}

func (w *Writer) comparePartitions(a, b *paimon.Bucket) int {
	definition := w.table.Schema
	x, _ := w.table.PartitionValues(a.ID) // Any order is a right one.
	y, _ := w.table.PartitionValues(b.ID)
	for i := range min(len(x), len(y)) {
		if order := value.Compare(&definition.Fields[definition.Fields.Index(definition.PartitionKeys[i])].Type, x[i], y[i]); order != 0 {
			return order
		}
	}
	return 0
}
