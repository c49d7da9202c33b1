package keyless

import (
	"context"
	"errors"
	"io/fs"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/dataevolution"
	"merger/internal/paimon"
	"merger/sink/kind"
)

// compaction is a compaction that runs in the background of a job. A table has at most one.
type compaction struct {
	draft *Draft
	// hurry starts the compaction if it is still queued.
	hurry func()
	// cancel makes the compaction end early.
	cancel context.CancelFunc
	// done is closed when the compaction has ended, and err has been set.
	done chan struct{}
	err  error
}

// Compact implements kind.Compactor.
func (w *Writer) Compact(ctx context.Context, scope kind.Scope, include func(paimon.BucketID) bool) error {
	var rowRanges int
	err := w.Run(ctx, checkpoint.Checkpoint{}, func(d *Draft) error {
		err := d.Compact(ctx, include, scope == kind.Full)
		rowRanges = len(d.Change.Replaced)
		return err
	})
	if err == nil {
		w.log.Info("rewrote row ranges", zap.Int("count", rowRanges))
	}
	return err
}

// DebtBytes returns 0, since a table without a primary key has no sorted runs.
func (*Writer) DebtBytes() int64 { return 0 }

// CompactionDone implements kind.Compactor.
func (w *Writer) CompactionDone() <-chan struct{} { return w.compactionDone }

// CommitCompactions implements kind.Compactor.
func (w *Writer) CommitCompactions(ctx context.Context) error {
	if w.compaction == nil {
		return nil
	}
	select {
	case <-w.compaction.done:
		return w.awaitCompaction(ctx)
	default:
		return nil
	}
}

// FinishCompactions implements kind.Compactor.
func (w *Writer) FinishCompactions(ctx context.Context) error {
	if err := w.awaitCompaction(ctx); err != nil {
		return err
	}
	if err := w.StartCompactions(ctx); err != nil {
		return err
	}
	return w.awaitCompaction(ctx)
}

// StartCompactions implements kind.Compactor. In a table with a 'merger.key', where hasMergeState is set, it also waits
// for the compaction and commits it. There, any rows that the job committed meanwhile would make the compaction fail
// with a conflict.
func (w *Writer) StartCompactions(ctx context.Context) error {
	if w.compaction != nil || w.table.Options.WriteOnly {
		return nil
	}
	d, err := w.Begin(ctx, w.committer.State())
	if err != nil {
		return err
	}
	tasks := d.options.PlanJobCompaction(d.ranges)
	if w.hasMergeState {
		d.Change.Removed = d.options.PlanRemoval(d.ranges, tasks, d.schemas)
	}
	if len(tasks)+len(d.Change.Removed) == 0 {
		return nil
	}
	compacting, cancel := context.WithCancel(ctx)
	c := &compaction{draft: d, cancel: cancel, done: make(chan struct{})}
	w.compaction = c
	c.hurry = w.resources.Scheduler.Compact(func() {
		defer cancel()
		c.err = d.compact(compacting, tasks)
		close(c.done)
		select {
		case w.compactionDone <- struct{}{}:
		default:
		}
	})
	if w.hasMergeState {
		return w.awaitCompaction(ctx)
	}
	return nil
}

// awaitCompaction waits for the background compaction, if there is one, and commits it. A compaction that conflicts
// with another writer's commit is given up, and is planned again later.
func (w *Writer) awaitCompaction(ctx context.Context) error {
	c := w.compaction
	if c == nil {
		return nil
	}
	c.hurry()
	select {
	case <-c.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	w.compaction = nil
	change := &c.draft.Change
	err := c.err
	if err == nil {
		err = w.Commit(ctx, change, checkpoint.Checkpoint{})
	}
	if !errors.Is(err, checkpoint.ErrInDoubt) {
		w.deleteUnpublished(ctx, change.Added, nil)
	}
	if errors.As(err, new(*dataevolution.Conflict)) || errors.Is(c.err, fs.ErrNotExist) {
		w.log.Info("a compaction was discarded, since another commit changed its files first", zap.Error(err))
		return nil
	}
	if err != nil {
		return err
	}
	snapshot := w.committer.State().Snapshot
	w.log.Info("compacted", zap.Int64("snapshot", snapshot.ID), zap.Int("groups", len(change.Replaced)))
	return nil
}

// stopCompaction gives up the background compaction, if there is one, and deletes its files.
func (w *Writer) stopCompaction() {
	c := w.compaction
	if c == nil {
		return
	}
	c.cancel()
	c.hurry()
	<-c.done
	w.compaction = nil
	c.draft.Discard(context.Background())
}
