// Package checkpoint is the commit protocol: it publishes rows together with the source positions that produced them.
//
// What must be durable before what:
//
//  1. Data files, vectors and manifests, all under names that are never used twice.
//  2. snapshot-N+1, by create-if-absent. This is the commit. It holds the positions and each source's owner token.
//  3. The label of the local state, and then its rows. A crash before they are durable only leaves them behind.
//  4. Expiry, which removes a snapshot before the files that it needs.
//
// A run claims its sources by committing a random token. A writer that loses the race for a snapshot loads the winner's:
// if its own tokens and positions still stand it folds its events again and retries, and otherwise it stops.
//
// One goroutine drives a Committer.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/sink"
)

// attemptsMax bounds the races that one commit may lose. Each loss is another writer's progress.
const attemptsMax = 1000

var (
	// ErrFenced is in the error of a run whose sources a newer run has claimed.
	ErrFenced = errors.New("a newer run has taken over")
	// ErrChanged says that a commit that was tied to one state of the table met another.
	ErrChanged = errors.New("the table changed meanwhile")
)

// Committer publishes the snapshots of one writer on one table.
type Committer struct {
	table *paimon.Table
	sink  *sink.Sink
	log   *zap.Logger
	token string
	owned []string

	state    *paimon.State
	progress Progress
}

// Open loads a table's latest snapshot.
func Open(ctx context.Context, table *paimon.Table, s *sink.Sink, log *zap.Logger) (*Committer, error) {
	c := &Committer{table: table, sink: s, log: log, token: uuid.NewString()}
	return c, c.reload(ctx)
}

// State returns the table as this writer last saw it.
func (c *Committer) State() *paimon.State { return c.state }

// Progress returns the progress of that state.
func (c *Committer) Progress() Progress { return c.progress }

func (c *Committer) reload(ctx context.Context) error {
	state, err := c.table.LoadLatest(ctx)
	if err != nil {
		return err
	}
	progress, err := ReadProgress(c.table, state.Snapshot)
	if err != nil {
		return err
	}
	for _, name := range c.owned {
		switch now, before := progress.Sources[name], c.progress.Sources[name]; {
		case now.Owner != c.token && state.Snapshot != nil && state.Snapshot.ID > c.state.Snapshot.ID:
			return fmt.Errorf("%w the source %s of %s; this one has committed nothing since, and need not be restarted",
				ErrFenced, name, c.table.Location())
		case now.Owner != c.token, !slices.Equal(now.Positions, before.Positions):
			return fmt.Errorf("%s was rolled back or replaced while the job ran; start the job again, "+
				"and it goes on from the positions that the table has now", c.table.Location())
		}
	}
	c.state, c.progress = state, progress
	return c.sink.Follow(ctx, state)
}

// Refresh loads what other writers have committed, if anything. An idle run learns here that it has been fenced.
func (c *Committer) Refresh(ctx context.Context) error {
	if newer, err := c.table.HasNewerSchema(ctx); err != nil {
		return err
	} else if newer {
		return fmt.Errorf("the definition of %s was changed while the job ran; start the job again", c.table.Location())
	}
	if s := c.state.Snapshot; s != nil {
		intact, err := stands(ctx, c.table, s)
		if err != nil {
			return err
		}
		if child, err := c.table.Snapshot(ctx, s.ID+1); err != nil || (intact && child == nil) {
			return err
		}
	}
	return c.reload(ctx)
}

// Claim takes over sources. Given the table's progress, resolve returns where each of them starts.
func (c *Committer) Claim(ctx context.Context, resolve func(Progress) (map[string][]source.Position, error)) error {
	var names []string
	err := c.commit(ctx, paimon.Append, func(*sink.ChangeSet) (*Progress, error) {
		starts, err := resolve(c.progress)
		if err != nil {
			return nil, err
		}
		next := c.progress.clone()
		names = names[:0]
		for name, positions := range starts {
			if next.Sources[name], err = (SourceProgress{Owner: c.token}).advance(positions); err != nil {
				return nil, err
			}
			names = append(names, name)
		}
		return &next, c.progress.CheckNames(starts)
	})
	c.owned = names
	return err
}

// Checkpoint is what one commit publishes.
type Checkpoint struct {
	Events *lsm.Buffer
	// Positions holds, by claimed source, the positions that have moved.
	Positions map[string][]source.Position
	// Statement, if set, identifies events that a table takes only once.
	Statement string
	// Base, if set, is the state that the events were derived from. If their buckets have changed since, the commit
	// fails with ErrChanged.
	Base *paimon.State
}

// Commit merges a checkpoint's events into the table. After an error other than ErrChanged or a sink.EventError, the
// Committer is spent.
func (c *Committer) Commit(ctx context.Context, cp Checkpoint) error {
	if err := c.Refresh(ctx); err != nil {
		return err
	}
	touched := cp.Events.Buckets()
	for {
		if err := c.compactAll(ctx, touched, sink.Crowded); err != nil {
			return err
		}
		err := c.commit(ctx, paimon.Append, func(set *sink.ChangeSet) (*Progress, error) {
			return c.stage(ctx, cp, touched, set)
		})
		// Another writer may have used up the room that was just made.
		if !errors.Is(err, sink.ErrCrowded) {
			return err
		}
	}
}

func (c *Committer) stage(ctx context.Context, cp Checkpoint, touched []paimon.BucketID, set *sink.ChangeSet) (*Progress, error) {
	next := c.progress.clone()
	if slices.Contains(next.Statements, cp.Statement) {
		return nil, nil
	} else if cp.Statement != "" {
		next.Statements = append(next.Statements, cp.Statement)
	}
	for _, id := range touched {
		if cp.Base != nil && cp.Base.Bucket(id).MaxSequence() != c.state.Bucket(id).MaxSequence() {
			return nil, ErrChanged
		}
	}
	for name, moved := range cp.Positions {
		var err error
		if next.Sources[name], err = next.Sources[name].advance(moved); err != nil {
			return nil, err
		}
	}
	if len(touched) == 0 && len(cp.Positions) == 0 {
		return nil, nil
	}
	return &next, c.sink.Stage(ctx, c.state, cp.Events, set)
}

// commit publishes what stage prepares for the current state, and has it prepare again after each lost race. Stage
// returns the new progress, or nil if there is nothing to publish.
func (c *Committer) commit(ctx context.Context, kind string, stage func(*sink.ChangeSet) (*Progress, error)) error {
	var set sink.ChangeSet
	defer c.sink.Discard(ctx, &set)
	for range attemptsMax {
		switch progress, err := stage(&set); {
		case err != nil && !c.overtaken(ctx, err), err == nil && progress == nil:
			return err
		case err == nil:
			if result, err := c.attempt(ctx, kind, &set, *progress); result != lost || err != nil {
				return err
			}
		}
		if err := c.reload(ctx); err != nil {
			return err
		}
	}
	return fmt.Errorf("other writers of %s won %d commits in a row; run fewer at once", c.table.Location(), attemptsMax)
}

// overtaken reports whether an error comes from reading a state that another writer has since expired.
func (c *Committer) overtaken(ctx context.Context, err error) bool {
	if !errors.Is(err, fs.ErrNotExist) || c.state.Snapshot == nil {
		return false
	}
	intact, err := stands(ctx, c.table, c.state.Snapshot)
	return err == nil && !intact
}

func (c *Committer) attempt(ctx context.Context, kind string, set *sink.ChangeSet, progress Progress) (outcome, error) {
	properties, err := progress.properties(c.state.Snapshot)
	if err != nil {
		return lost, err
	}
	next, err := c.table.Prepare(ctx, c.state,
		paimon.Commit{Kind: kind, User: "merger-" + c.token, Changes: set.Buckets(), Properties: properties})
	if err != nil {
		return lost, err
	}
	result, err := publish(ctx, c.table, c.state.Snapshot, next.Snapshot)
	switch result {
	case unknown:
		c.sink.Abandon(set)
		return unknown, fmt.Errorf("cannot tell whether snapshot %d of %s was committed; start again, and the job "+
			"goes on exactly from whichever snapshot stands: %w", next.Snapshot.ID, c.table.Location(), err)
	case lost:
		return lost, err
	}
	c.state, c.progress = next, progress
	if err := c.table.HintLatest(ctx, next.Snapshot.ID); err != nil {
		c.log.Warn("cannot write the LATEST hint", zap.Error(err))
	}
	return won, c.sink.Apply(ctx, set, next.Snapshot)
}
