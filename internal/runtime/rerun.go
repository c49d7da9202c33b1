package runtime

import (
	"cmp"
	"context"
	"math"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/source"
)

// rerun makes a job read again what a table has read, less its dead letters.
type rerun struct {
	starts  map[string][]source.Position
	read    checkpoint.Progress
	omitted omissions
	// faults counts the other records that could not be applied.
	faults int64
}

// admit reports whether a record is read at all, and has the worker's one lane drop the events that were set aside.
func (r *rerun) admit(w *worker, in source.Position, offset int64) bool {
	o := r.omitted[recordID(w.input, in, offset)]
	w.lanes[0].intercept = nil
	if o == nil {
		return true
	}
	w.lanes[0].intercept = o.covers
	return !o.isWhole()
}

// windows has each of so many buckets take what it has read of a stream.
func (r *rerun) windows(count int, key streamKey) windows {
	read := r.read.Sources[key.input.plan.Name]
	if read.IsEven() {
		return nil
	}
	ws := make(windows, count)
	for bucket := range ws {
		for _, p := range read.Of(int32(bucket)).Positions {
			if p.Stream == key.Stream {
				ws[bucket].to = p.Offset
			}
		}
	}
	return ws
}

// Recompute fills an empty table with what a job would make of the records that another has read at a snapshot. It
// returns how many of those it could not apply, although they are no dead letters.
func Recompute(ctx context.Context, plan *config.Job, original, empty *catalog.Table, at *paimon.Snapshot, o Options) (faults int64, err error) {
	progress, err := checkpoint.ProgressAt(ctx, original.Table, at)
	if err != nil {
		return 0, err
	}
	j, err := Open(retarget(plan, original, empty, progress), o)
	if err != nil {
		return 0, err
	}
	defer j.Close()
	j.rerun = &rerun{read: progress, starts: map[string][]source.Position{}}
	for _, in := range j.inputs {
		j.rerun.starts[in.plan.Name], err = in.Rewind(ctx, progress.Sources[in.plan.Name].Furthest())
		if err != nil {
			return 0, blame(in.plan, err)
		}
	}
	j.rerun.omitted, err = loadOmissions(ctx, original, progress.Outbox(), newRenames(j.rerun.starts))
	if err != nil {
		return 0, err
	}
	j.options.Log = o.Log.WithOptions(zap.IncreaseLevel(zap.ErrorLevel))
	err = j.Run(ctx)
	return j.rerun.faults, cmp.Or(err, ctx.Err())
}

// retarget returns the part of a job that has fed one table, feeding another instead, and stopping for no bad record.
func retarget(plan *config.Job, from, to *catalog.Table, progress checkpoint.Progress) *config.Job {
	job := &config.Job{Tables: []*catalog.Table{to}, CheckpointInterval: time.Duration(math.MaxInt64)}
	for _, s := range plan.Sources {
		copied := &config.Source{Connector: new(*s.Connector), Name: s.Name}
		copied.DeadLetters = true
		copied.ErrorRatioMax = 1
		copied.Evolves = false
		for _, feed := range s.Feeds {
			if feed.Table == from {
				copied.Feeds = append(copied.Feeds, new(*feed))
				copied.Feeds[len(copied.Feeds)-1].Table = to
			}
		}
		if _, read := progress.Sources[s.Name]; read && copied.Feeds != nil {
			job.Sources = append(job.Sources, copied)
		}
	}
	return job
}
