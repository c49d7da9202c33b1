package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"

	"go.uber.org/zap"

	"merger/internal/paimon"
	"merger/sink"
)

// attemptsMax bounds the races that one commit may lose. Each loss is another writer's progress.
const attemptsMax = 1000

// stager prepares a commit for the current state. It returns the new progress, or nil if there is nothing to publish.
type stager func(*sink.ChangeSet) (*Progress, error)

// commit publishes what stage prepares, and has it prepare again after each lost race.
func (c *Committer) commit(ctx context.Context, kind string, stage stager) error {
	return c.commitAs(ctx, &paimon.Commit{Kind: kind}, stage)
}

// commitAs is commit for a stage that may also fill in the commit itself.
func (c *Committer) commitAs(ctx context.Context, commit *paimon.Commit, stage stager) (err error) {
	var set sink.ChangeSet
	defer func() {
		// A commit that met a change is not over: its caller prepares it again.
		c.local.Discard(ctx, &set)
		if errors.Is(err, ErrChanged) {
			c.NoteLoss(ctx)
		} else if !errors.Is(err, sink.ErrCrowded) {
			c.EndTurn(ctx)
		}
	}()
	for range attemptsMax {
		switch progress, err := stage(&set); {
		case errors.Is(err, fs.ErrNotExist), isOutdated(err):
			// That is no error if another writer has since left this state behind.
			if latest, checkErr := c.table.LatestSnapshot(ctx); latest == nil || (c.state.Snapshot != nil && latest.ID == c.state.Snapshot.ID) {
				return errors.Join(err, checkErr)
			}
		case err != nil, progress == nil:
			return err
		case c.isOvertaken(ctx):
		default:
			if result, err := c.attempt(ctx, *commit, &set, *progress); result != lost || err != nil {
				return err
			}
		}
		c.NoteLoss(ctx)
		sweeps := c.progress.Sweeps
		if err := c.reload(ctx); err != nil {
			return err
		}
		if c.progress.Sweeps != sweeps {
			c.local.Discard(ctx, &set)
		}
	}
	return fmt.Errorf("other writers of %s won %d commits in a row; run fewer at once", c.table.Location(), attemptsMax)
}

// isOvertaken saves a writer among others the manifests of a commit that it could not publish.
func (c *Committer) isOvertaken(ctx context.Context) bool {
	if !c.isAmongOthers() || c.turn.asked {
		return false
	}
	child, _ := c.table.PollSnapshot(ctx, c.state.Snapshot.ID+1) // The attempt meets any trouble again.
	return child != nil
}

func (c *Committer) attempt(ctx context.Context, commit paimon.Commit, set *sink.ChangeSet, progress Progress) (outcome, error) {
	properties, err := progress.properties(c.state.Snapshot)
	if err != nil {
		return lost, err
	}
	maps.Copy(properties, commit.Properties)
	commit.User = cmp.Or(commit.User, "merger-"+c.token)
	commit.Changes = append(set.Buckets(), commit.Changes...)
	commit.Properties = properties
	next, err := c.table.Prepare(ctx, c.state, commit)
	if err != nil {
		return lost, err
	}
	if err := c.awaitTurn(ctx); err != nil {
		return lost, err
	}
	result, err := publish(ctx, c.table, c.state.Snapshot, next.Snapshot)
	switch result {
	case unknown:
		c.local.Abandon(set)
		return unknown, fmt.Errorf("%w snapshot %d of %s was committed; start again, and the job "+
			"goes on exactly from whichever snapshot stands: %w", ErrInDoubt, next.Snapshot.ID, c.table.Location(), err)
	case lost:
		return lost, err
	}
	c.state = next
	c.progress = progress
	c.EndTurn(ctx)
	if err := c.table.HintLatest(ctx, next.Snapshot); err != nil {
		c.log.Warn("cannot write the LATEST hint", zap.Error(err))
	}
	err = c.local.Apply(ctx, set, next.Snapshot)
	c.show(ctx)
	return won, err
}
