package primarykey

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/internal/paimon"
	"merger/sink/kind"
)

// A checkpoint is a job's periodic commit, and adds a sorted run to each bucket that it changes. Each run needs a level
// of its own. A relief is a short compaction of a bucket's newest runs, which frees levels while the bucket waits for a
// long compaction.

var urgencyOfScope = map[kind.Scope]urgency{kind.Minor: due, kind.Full: full, kind.ForIceberg: forIceberg}

// Compact implements kind.Compactor.
func (w *Writer) Compact(ctx context.Context, scope kind.Scope, include func(paimon.BucketID) bool) error {
	ids := slices.DeleteFunc(w.ownedBuckets(), func(id paimon.BucketID) bool { return !include(id) })
	return w.compactAndWait(ctx, ids, urgencyOfScope[scope])
}

// FinishCompactions implements kind.Compactor.
func (w *Writer) FinishCompactions(ctx context.Context) error {
	return w.compactAndWait(ctx, w.ownedBuckets(), due)
}

// StartCompactions implements kind.Compactor.
func (w *Writer) StartCompactions(ctx context.Context) error {
	if !w.committer.CompetitorCompacts() {
		// Background compactions leave half of the cores to checkpoints.
		w.startCompactions(ctx, w.ownedBuckets(), due, (w.resources.Scheduler.Workers()-1)/2)
	}
	return nil
}

// CompactionDone implements kind.Compactor.
func (w *Writer) CompactionDone() <-chan struct{} { return w.compactionDone }

// CommitCompactions implements kind.Compactor.
func (w *Writer) CommitCompactions(ctx context.Context) error {
	_, err := w.commitCompactions(ctx, nil, due)
	return err
}

// DebtBytes implements kind.Compactor.
func (w *Writer) DebtBytes() int64 {
	var bytes int64
	for _, id := range w.ownedBuckets() {
		bucket := w.committer.State().Bucket(id)
		dueRuns := bucket.Runs()[:runsToMerge(bucket, &w.table.Options, due)]
		for _, file := range slices.Concat(dueRuns...) {
			bytes += file.Size
		}
	}
	return bytes
}

func (w *Writer) ownedBuckets() []paimon.BucketID {
	var ids []paimon.BucketID
	for _, bucket := range w.committer.State().Buckets() {
		if w.committer.Owns(bucket.ID.Bucket) {
			ids = append(ids, bucket.ID)
		}
	}
	return ids
}

// compactAndWait compacts some buckets and commits the results, until none of the buckets needs compaction.
func (w *Writer) compactAndWait(ctx context.Context, ids []paimon.BucketID, urgency urgency) error {
	ids = slices.Clone(ids)
	for {
		compacted, err := w.commitCompactions(ctx, ids, urgency)
		if err != nil || len(compacted) == 0 {
			return err
		}
		// Each bucket gets one full compaction. Otherwise the loop might never end: a bucket still needs a full
		// compaction as long as it keeps a tombstone, or other writers add runs.
		if urgency == full {
			ids = slices.DeleteFunc(ids, func(id paimon.BucketID) bool { return slices.Contains(compacted, id) })
		}
	}
}

// commitCompactions commits the compactions that have finished, and returns their buckets. If none has finished, and
// one of the awaited buckets needs compaction, it first starts compactions and waits for one.
func (w *Writer) commitCompactions(
	ctx context.Context, awaited []paimon.BucketID, urgency urgency,
) ([]paimon.BucketID, error) {
	install := &install{staged: w.newStaged(), awaited: awaited, urgency: urgency}
	if err := w.committer.Commit(ctx, checkpoint.Checkpoint{Maintains: true}, install); err != nil {
		return nil, err
	}
	if len(install.buckets) > 0 {
		snapshot := w.committer.State().Snapshot
		w.log.Info("compacted", zap.Int64("snapshot", snapshot.ID), zap.Int("buckets", len(install.buckets)))
	}
	return install.buckets, nil
}

// awaitCompaction starts compactions of some buckets, and waits until any compaction has finished. It reports false at
// once if none of the buckets needs compaction.
func (w *Writer) awaitCompaction(ctx context.Context, ids []paimon.BucketID, urgency urgency) (bool, error) {
	needed := w.startCompactions(ctx, ids, urgency, w.resources.Scheduler.Workers()-1)
	if !needed {
		return false, nil
	}
	for _, c := range w.compactions {
		c.hurry()
	}
	select {
	case <-w.compactionDone:
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// startCompactions starts compactions of the buckets that need one, and reports whether any of the buckets does. The
// table then has at most limit ordinary compactions, and at most limit reliefs. A limit below 1 counts as 1.
func (w *Writer) startCompactions(ctx context.Context, ids []paimon.BucketID, urgency urgency, limit int) bool {
	limit = max(1, limit)
	reliefs := 0
	for _, c := range w.compactions {
		if c.isRelief {
			reliefs++
		}
	}
	needed := false
	for _, id := range ids {
		bucket := w.committer.State().Bucket(id)
		count := runsToMerge(bucket, &w.table.Options, urgency)
		if urgency != crowded && w.hasIcebergMisread(bucket) {
			count = len(bucket.Runs())
		}
		if count == 0 {
			continue
		}
		needed = true
		free, busy := w.freeRuns(bucket)
		if !busy && len(w.compactions)-reliefs < limit {
			w.startCompaction(ctx, bucket, count)
			continue
		}
		if reliefs >= limit || urgency == full {
			continue
		}
		if count := runsToRelieve(bucket, &w.table.Options, free); count > 0 {
			relief := w.startCompaction(ctx, bucket, count)
			relief.isRelief = true
			relief.hurry() // A relief must not queue behind the long compaction that makes it necessary.
			reliefs++
		}
	}
	return needed
}

// freeRuns returns how many of a bucket's newest runs are no compaction's input, and whether the bucket has a
// compaction.
func (w *Writer) freeRuns(bucket *paimon.Bucket) (count int, busy bool) {
	runs := bucket.Runs()
	count = len(runs)
	for _, c := range w.compactions {
		if c.base.ID == bucket.ID {
			// If another writer has merged the inputs first, no run is free until this compaction has been dropped.
			count = min(count, max(0, c.firstInputIn(runs)))
			busy = true
		}
	}
	return count, busy
}

// startCompaction queues a compaction of a bucket's newest runs.
func (w *Writer) startCompaction(ctx context.Context, bucket *paimon.Bucket, runCount int) *compaction {
	ctx, cancel := context.WithCancel(ctx)
	runs := bucket.Runs()
	c := &compaction{
		base:           bucket,
		inputs:         runs[:runCount],
		includesOldest: runCount == len(runs),
		cancel:         cancel,
		done:           make(chan struct{}),
	}
	w.compactions = append(w.compactions, c)
	horizonMillis := w.horizonMillis
	c.hurry = w.resources.Scheduler.Compact(func() {
		defer cancel()
		c.err = w.merge(ctx, c, horizonMillis)
		close(c.done)
		w.signalDone()
	})
	return c
}

func (w *Writer) signalDone() {
	select {
	case w.compactionDone <- struct{}{}:
	default:
	}
}

// stopCompactions gives up all unpublished compactions, and deletes their files.
func (w *Writer) stopCompactions() {
	for _, c := range slices.Clone(w.compactions) {
		c.cancel()
		c.hurry()
		<-c.done
		w.dropCompaction(context.Background(), c)
	}
}

// dropCompaction forgets a compaction that has ended, and deletes its files.
func (w *Writer) dropCompaction(ctx context.Context, c *compaction) {
	w.forget(c)
	for _, file := range c.outputs {
		// A failure leaves a file that no snapshot names, or that file's index on the local disk, and both are removed
		// later.
		_ = errors.Join(w.table.DeleteFile(ctx, c.base.ID, file.Name), w.local.DropPositions(file.Name))
	}
}

func (w *Writer) forget(c *compaction) {
	w.compactions = slices.DeleteFunc(w.compactions, func(other *compaction) bool { return other == c })
}

// findIcebergMisreads records in icebergMisreads, for the schema of each file in a state, whether Iceberg's readers
// would misread files of that schema. It does nothing unless the table has Iceberg metadata.
func (w *Writer) findIcebergMisreads(ctx context.Context, state *paimon.State) error {
	if w.table.Options.Iceberg == "" {
		return nil
	}
	for _, bucket := range state.Buckets() {
		for _, file := range bucket.Files {
			if _, known := w.icebergMisreads[file.SchemaID]; known {
				continue
			}
			readable, err := w.table.IsIcebergCompatible(ctx, file)
			if err != nil {
				return err
			}
			w.icebergMisreads[file.SchemaID] = !readable
		}
	}
	return nil
}

func (w *Writer) hasIcebergMisread(bucket *paimon.Bucket) bool {
	isMisread := func(file *paimon.DataFile) bool { return w.icebergMisreads[file.SchemaID] }
	return slices.ContainsFunc(bucket.Files, isMisread)
}
