package checkpoint

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"merger/internal/source"
)

// A run (one start of a job) claims a source by committing its id, the owner token, to the table. That fences the
// former owner, which can then no longer advance the source's positions. A position says how far the table has read one
// stream: a Kafka partition, or a file. With a lazy claim, the run starts to read at once, and commits its token only
// when it has positions to commit. Until then the former owner may still read further.

// lazyClaim is a claim whose owner token is not committed yet.
type lazyClaim struct {
	Claim
	// began holds the owners and positions that each source had when the claim began.
	began map[string]SourceProgress
	// starts is what Claim.Resolve returned for those positions. The run has been reading from these positions.
	starts map[string][]source.Position
	// moved is set once the claim has been committed and has found other positions than those in began.
	moved bool
}

// CompleteClaim commits the owner token of a lazy claim, if there is such a claim. Commit calls it before it moves a
// position. It fails with ErrFenced if a run that started later has claimed the sources, and with ErrMoved if a run
// that started earlier has read further.
func (c *Committer) CompleteClaim(ctx context.Context) error {
	claim := c.lazyClaim
	if claim == nil {
		return nil
	}
	if claim.moved {
		return ErrMoved
	}
	// The snapshot holds only the claim. If the claim were committed together with new rows, ErrMoved would abort both.
	// A busy older run could then move the positions before every try, and would never be fenced.
	var moved bool
	err := c.Commit(ctx, Checkpoint{Maintains: true}, PrepareFunc(func(ctx context.Context, attempt *Attempt) error {
		moved = false
		starts := maps.Clone(claim.starts)
		for name, began := range claim.began {
			if now := c.progress.Sources[name]; c.hasMoved(began, now) {
				moved = true
				starts[name] = now.Positions
			}
		}
		if err := c.takeSources(ctx, &attempt.Progress, claim.Claim, starts); err != nil {
			return err
		}
		attempt.Required = !reflect.DeepEqual(attempt.Progress.Sources, c.progress.Sources)
		return c.checkFilesOnce(ctx)
	}))
	if err != nil {
		return err
	}
	c.owned = slices.Sorted(maps.Keys(claim.starts))
	if moved {
		claim.moved = true
		return ErrMoved
	}
	c.lazyClaim = nil
	return nil
}

// canPostpone reports whether a claim need not be committed yet, because a restarted run would choose the same start
// positions. Such a claim changes only owner tokens, and adds only streams that are read from their beginning. The
// argument next is the progress that the claim would commit.
func (c *Committer) canPostpone(next Progress, starts map[string][]source.Position) bool {
	isKafka := func(p source.Position) bool { return p.Topic != "" }
	for name := range starts {
		stored, known := c.progress.Sources[name]
		// A source's first Kafka partitions start where 'scan.startup.mode' says, which may depend on the time.
		getsFirstTopic := slices.ContainsFunc(starts[name], isKafka) && !slices.ContainsFunc(stored.Positions, isKafka)
		if !known || getsFirstTopic {
			return false
		}
		for bucket := range int32(c.Buckets()) {
			if !containsIdentical(next.Sources[name].Of(bucket).Positions, stored.Of(bucket).Positions) {
				return false
			}
		}
	}
	return len(next.FirstRelease) == len(c.progress.FirstRelease) &&
		reflect.DeepEqual(next.routingsInUse(), c.progress.routingsInUse())
}

// hasMoved reports whether any bucket of the writer's has other positions or streams now than when a claim began.
func (c *Committer) hasMoved(began, now SourceProgress) bool {
	for bucket := range int32(c.Buckets()) {
		if c.Owns(bucket) && !slices.EqualFunc(began.Of(bucket).Positions, now.Of(bucket).Positions, identical) {
			return true
		}
	}
	return false
}

// containsIdentical reports whether all has each position of some, with every field unchanged. Both are ordered by
// stream.
func containsIdentical(all, some []source.Position) bool {
	for _, wanted := range some {
		at, found := slices.BinarySearchFunc(all, wanted, byStream)
		if !found || !identical(all[at], wanted) {
			return false
		}
	}
	return true
}

func identical(a, b source.Position) bool { return reflect.DeepEqual(a, b) }
