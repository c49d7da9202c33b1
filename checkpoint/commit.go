package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"merger/internal/paimon"
)

// Writers commit optimistically. Each prepares a snapshot on the latest state that it knows, and they race to publish
// it. A writer that keeps losing races acquires the lease, which asks the other writers to wait.

// attemptsMax bounds the races that one commit may lose. Each lost race means that another writer has made progress.
const attemptsMax = 1000

// Commit publishes one snapshot, with the checkpoint and all that the participants prepare. After each lost race it
// loads the winner's snapshot, and has the participants prepare again.
//
// Commit publishes nothing if the table has already committed the checkpoint's Statement or Round, or if the snapshot
// would change nothing. A participant may itself call Commit while it prepares; the outer commit then prepares again.
//
// After ErrInDoubt, or an error from Participant.Applied, the Committer must not be used again.
func (c *Committer) Commit(ctx context.Context, checkpoint Checkpoint, participants ...Participant) error {
	if len(checkpoint.Positions) > 0 {
		if err := c.CompleteClaim(ctx); err != nil {
			return err
		}
	}
	defer c.lease.release(ctx)
	if checkpoint.CostlyToRepeat {
		if err := c.avoidCompetitor(ctx); err != nil {
			return err
		}
		began := c.options.Clock.Now()
		defer func() { c.competitor.checkpointTime = c.options.Clock.Now().Sub(began) }()
	}

	orphanRemovals := c.progress.OrphanRemovals
	outcome, err := c.retry(ctx, checkpoint, participants)
	if outcome != Won {
		abort(ctx, participants, outcome)
		return err
	}
	c.lease.release(ctx)
	for _, participant := range participants {
		err = errors.Join(err, participant.Applied(ctx, c.state.Snapshot))
	}
	if err != nil {
		return err
	}
	if c.progress.OrphanRemovals != orphanRemovals {
		c.options.Observer.OrphansRemoved()
	}
	return c.options.Observer.Committed(ctx, c.state)
}

func abort(ctx context.Context, participants []Participant, outcome Outcome) {
	for _, participant := range participants {
		participant.Abort(ctx, outcome)
	}
}

// retry is the retry loop. It returns Lost and no error if there is nothing to publish.
func (c *Committer) retry(ctx context.Context, checkpoint Checkpoint, participants []Participant) (Outcome, error) {
	for range attemptsMax {
		base := c.state
		orphanRemovals := c.progress.OrphanRemovals
		outcome, err := c.try(ctx, checkpoint, participants)
		if outcome != Lost || !isStale(err) {
			return outcome, err
		}
		if err := c.catchUpAfterLoss(ctx, base, err); err != nil {
			return Lost, err
		}
		if c.progress.OrphanRemovals != orphanRemovals {
			abort(ctx, participants, Lost)
		}
	}
	return Lost, fmt.Errorf("other writers of %s won %d commits in a row; run fewer at once",
		c.table.Location(), attemptsMax)
}

// catchUpAfterLoss loads the latest snapshot, after an attempt on base has failed with an error that a newer snapshot
// might cure (see Stale). If base is still the latest state, another attempt would fail in the same way, so
// catchUpAfterLoss returns the cause.
func (c *Committer) catchUpAfterLoss(ctx context.Context, base *paimon.State, cause error) error {
	if c.state != base {
		// A participant has loaded or committed a newer state. While countLoss waits for the lease, other writers may
		// commit again, so the state is refreshed afterwards.
		c.lease.countLoss(ctx)
		return c.Follow(ctx)
	}
	if !errors.Is(cause, errOvertaken) {
		latest, err := c.log.Latest(ctx)
		if latest == nil || (base.Snapshot != nil && latest.ID == base.Snapshot.ID) {
			return errors.Join(cause, err)
		}
	}
	c.lease.countLoss(ctx)
	return c.reload(ctx)
}

// try makes one attempt. A lost race gives errOvertaken.
func (c *Committer) try(ctx context.Context, checkpoint Checkpoint, participants []Participant) (Outcome, error) {
	if c.progress.Has(checkpoint) {
		return Lost, nil
	}
	attempt, err := c.beginAttempt(ctx, checkpoint)
	if err != nil {
		return Lost, err
	}
	for _, participant := range participants {
		if err := participant.Prepare(ctx, attempt); err != nil {
			return Lost, err
		}
		if c.state != attempt.Base {
			return Lost, errOvertaken
		}
	}
	if !checkpoint.needsSnapshot(attempt) {
		return Lost, nil
	}
	if checkpoint.countsAsEdit(attempt) {
		attempt.Progress.Edits++
	}
	// Where races are common, a look at the snapshot log saves writing the manifests of an attempt that must lose.
	if c.HasPeers() && !c.lease.held {
		if isLatest, err := c.log.IsLatest(ctx, c.state.Snapshot); !isLatest && err == nil {
			return Lost, errOvertaken
		}
	}
	return c.publish(ctx, attempt)
}

// publish writes the manifests of a prepared attempt, and tries to append its snapshot to the snapshot log.
func (c *Committer) publish(ctx context.Context, attempt *Attempt) (Outcome, error) {
	err := c.table.CheckNotRenamed(c.state.Snapshot)
	if c.state.Snapshot == nil {
		err = c.checkStored(ctx) // A later commit finds its parent missing if the table has gone.
	}
	if err != nil {
		return Lost, err
	}
	commit := attempt.Commit
	commit.Properties, err = attempt.Progress.properties(c.state.Snapshot)
	if err != nil {
		return Lost, err
	}
	maps.Copy(commit.Properties, attempt.Commit.Properties)
	next, err := c.table.Prepare(ctx, c.state, commit)
	if err != nil {
		return Lost, err
	}
	if err := c.lease.waitForHolder(ctx); err != nil {
		return Lost, err
	}
	outcome, err := c.log.Commit(ctx, c.state.Snapshot, next.Snapshot)
	switch {
	case outcome == Unknown:
		return Unknown, fmt.Errorf("%w snapshot %d of %s was committed; start again, and the job goes on from the "+
			"table's newest snapshot, "+
			"without losing or repeating a record: %w", ErrInDoubt, next.Snapshot.ID, c.table.Location(), err)
	case outcome == Lost && err != nil:
		return Lost, err
	case outcome == Lost:
		return Lost, errOvertaken
	}
	c.state = next
	c.progress = attempt.Progress
	return Won, nil
}
