package sink

import (
	"context"
	"slices"

	"merger/internal/paimon"
	"merger/sink/kind"
)

// Maintain commits the compactions that have finished, deletes expired snapshots and unused files, and starts the
// compactions that are due. Call it after each commit, and whenever a value arrives on the channel of CompactionDone.
func (s *Sink) Maintain(ctx context.Context) error {
	if err := s.writer.CommitCompactions(ctx); err != nil {
		return err
	}
	if err := s.cleanUp(ctx); err != nil {
		return err
	}
	if err := s.startStateCompactions(ctx); err != nil {
		return err
	}
	return s.writer.StartCompactions(ctx)
}

// Finish is like Maintain, but waits for the compactions. Without it, a table that only short-lived jobs write would
// never be compacted.
func (s *Sink) Finish(ctx context.Context) error {
	if err := s.writer.FinishCompactions(ctx); err != nil {
		return err
	}
	if err := s.finishStateCompactions(ctx); err != nil {
		return err
	}
	return s.cleanUp(ctx)
}

// Compact compacts the buckets for which include is true, or all buckets if include is nil, and commits the result.
// A full compaction of all buckets covers the durable states too.
func (s *Sink) Compact(ctx context.Context, scope kind.Scope, include func(paimon.BucketID) bool) error {
	if include == nil {
		include = everyBucket
	}
	if err := s.writer.Compact(ctx, scope, include); err != nil {
		return err
	}
	isLeftOut := func(bucket *paimon.Bucket) bool { return !include(bucket.ID) }
	if scope != kind.Full || slices.ContainsFunc(s.State().Buckets(), isLeftOut) {
		return nil
	}
	return s.compactStatesFully(ctx)
}

// CompactionDone returns a channel on which a value arrives when a background compaction is ready for Maintain.
func (s *Sink) CompactionDone() <-chan struct{} { return s.writer.CompactionDone() }

// DebtBytes returns the size of the sorted runs that are due for compaction.
func (s *Sink) DebtBytes() int64 { return s.writer.DebtBytes() }

func everyBucket(paimon.BucketID) bool { return true }
