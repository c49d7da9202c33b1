package keyless

import (
	"context"
	"errors"
	"io/fs"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/dataevolution"
)

// upkeep is a compaction that runs beside a job.
type upkeep struct {
	draft *Draft
	stop  func()
	// done is closed once err is set.
	done chan struct{}
	err  error
}

// Finished receives when a compaction waits for Maintain.
func (w *Writer) Finished() <-chan struct{} { return w.finished }

// Maintain publishes a compaction that has finished, removes what is no longer needed, and starts one that is due.
func (w *Writer) Maintain(ctx context.Context) error {
	if w.upkeep != nil {
		select {
		case <-w.upkeep.done:
		default:
			return w.committer.Tidy(ctx)
		}
	}
	if err := errors.Join(w.endUpkeep(ctx), w.committer.Tidy(ctx)); err != nil {
		return err
	}
	return w.startUpkeep(ctx)
}

// Finish is Maintain that waits for its compactions.
func (w *Writer) Finish(ctx context.Context) error {
	for _, step := range []func(context.Context) error{w.endUpkeep, w.startUpkeep, w.endUpkeep, w.committer.Tidy} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Close stops a compaction.
func (w *Writer) Close() {
	if u := w.upkeep; u != nil {
		u.stop()
		<-u.done
		w.upkeep = nil
		u.draft.Discard(context.Background())
	}
}

func (w *Writer) startUpkeep(ctx context.Context) error {
	if w.table.Options.WriteOnly {
		return nil
	}
	d, err := w.Begin(ctx, w.committer.State())
	if err != nil {
		return err
	}
	tasks := d.options.PlanUpkeep(d.groups)
	if d.plan.IsPatched() {
		d.Change.Removed = d.options.PlanRemoval(d.groups, tasks, d.schemas)
	}
	if len(tasks)+len(d.Change.Removed) == 0 {
		return nil
	}
	working, stop := context.WithCancel(ctx)
	u := &upkeep{draft: d, stop: stop, done: make(chan struct{})}
	work := func() {
		u.err = d.compact(working, tasks)
		close(u.done)
		select {
		case w.finished <- struct{}{}:
		default:
		}
	}
	w.upkeep = u
	switch {
	case d.Change.Exclusive:
		// It would lose to the job's next commit.
		work()
		return w.endUpkeep(ctx)
	case d.Serial:
		work()
	default:
		go work()
	}
	return nil
}

// endUpkeep waits for the compaction, if there is one. It gives way to any other writer, and is tried again later.
func (w *Writer) endUpkeep(ctx context.Context) error {
	u := w.upkeep
	if u == nil {
		return nil
	}
	select {
	case <-u.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	u.stop()
	err := u.err
	w.upkeep = nil
	if err == nil {
		err = w.publish(ctx, &u.draft.Change, checkpoint.Checkpoint{})
	}
	w.dropUnpublished(ctx, err, u.draft.Change.Added)
	if err == nil {
		w.log.Info("compacted", zap.Int64("snapshot", w.committer.State().Snapshot.ID), zap.Int("groups", len(u.draft.Change.Replaced)))
	} else if errors.As(err, new(*dataevolution.Conflict)) || errors.Is(u.err, fs.ErrNotExist) {
		w.committer.EndTurn(ctx)
		w.log.Info("a compaction was overtaken", zap.Error(err))
		return nil
	}
	return err
}
