// Package checkpoint is the commit protocol: it publishes rows together with the source positions that produced them.
//
// What must be durable before what:
//
//  1. Data files, vectors, manifests and the outbox file, all under names that are never used twice.
//  2. snapshot-N+1, by create-if-absent. This is the commit. It holds the positions and each source's owner token.
//  3. The label of the local state, and then its rows. A crash before they are durable only leaves them behind.
//  4. The snapshot's dead letters, in their own table. The next commit with letters, or the next start, catches up.
//  5. The Iceberg metadata, which any later writer brings up to date. Expiry keeps what it shows.
//  6. Expiry, which removes a snapshot before the files that it needs.
//
// A run claims its sources, for all buckets or for some, by committing a random token. A writer that loses the race for a snapshot loads the winner's:
// if its own tokens and positions still stand it folds its events again and retries, and otherwise it stops.
//
// One goroutine drives a Committer.
package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/sink"
)

var (
	// ErrFenced is in the error of a run whose sources a newer run has claimed.
	ErrFenced = errors.New("a newer run has taken over")
	// ErrAltered is in the error of a writer whose table has a newer definition than its own.
	ErrAltered = errors.New("start again")
	// ErrInDoubt is in the error of a commit that may have been published, so that its files must stay.
	ErrInDoubt = errors.New("cannot tell whether")
	// ErrReplaced is in the error of a writer whose table no longer has its history.
	ErrReplaced = errors.New("was rolled back or replaced meanwhile")
	// ErrChanged says that a commit that was tied to one state of the table met another.
	ErrChanged = errors.New("the table changed meanwhile")
)

// Clock is the time that a writer sees.
type Clock interface {
	Now() time.Time
	Sleep(time.Duration)
}

type wallClock struct{}

func (wallClock) Now() time.Time { return time.Now() }

func (wallClock) Sleep(d time.Duration) { time.Sleep(d) }

// Options are what a writer needs beside its table.
type Options struct {
	Log *zap.Logger
	// OpenLetters returns the writer of the table's dead letters, the same each time. It creates their table if need be.
	OpenLetters func(context.Context) (*Committer, error)
	// Resumes, if set, is the token with which this run has claimed its sources before. It then claims only what it
	// still owns, since it is no newer a start than it was.
	Resumes string
	// Buckets, unless it is nil, lists the only ones that the writer claims and compacts. Name then starts its token, and Yields, if
	// set, reports whether it must leave a bucket to the run with a token.
	Buckets []int32
	Name    string
	Yields  func(token string) bool
	// Restore, in a table without a key, returns what turns one state into an older one. Rollback needs it.
	Restore func(ctx context.Context, state, target *paimon.State) (*paimon.Commit, error)
	// Clock is the machine's unless it is set.
	Clock Clock
}

// Committer publishes the snapshots of one writer on one table.
type Committer struct {
	table *paimon.Table
	// sink is nil in a table without a key.
	sink    *sink.Sink
	local   local
	options Options
	log     *zap.Logger
	token   string
	owned   []string

	state    *paimon.State
	progress Progress
	// passesForeign takes the progress from below other engines' snapshots.
	passesForeign bool
	// placed is set once all rows lie in the definition's number of buckets.
	placed bool
	// iceberg may be nil.
	iceberg *iceberg.Publisher
	// delivered is the last outbox file that the table of dead letters is known to have.
	delivered      string
	turn           turn
	rival          rival
	expired, swept time.Time
}

// Open loads a table's latest snapshot. A table without a key has no sink.
func Open(ctx context.Context, table *paimon.Table, s *sink.Sink, o Options) (*Committer, error) {
	c := newCommitter(table, s, o)
	err := c.reload(ctx)
	if err == nil && c.isMisplaced(c.state) {
		err = c.rescale(ctx)
	}
	c.placed = true
	return c, err
}

func newCommitter(table *paimon.Table, s *sink.Sink, o Options) *Committer {
	if o.Clock == nil {
		o.Clock = wallClock{}
	}
	c := &Committer{table: table, sink: s, local: s, options: o, log: o.Log, token: cmp.Or(o.Resumes, o.Name+uuid.NewString()), turn: turn{since: o.Clock.Now()}}
	c.iceberg = iceberg.NewPublisher(table)
	if !table.HasKey() {
		c.local = stateless{}
	}
	return c
}

// State returns the table as this writer last saw it.
func (c *Committer) State() *paimon.State { return c.state }

// Progress returns the progress of that state.
func (c *Committer) Progress() Progress { return c.progress }

func (c *Committer) errReplaced() error {
	return fmt.Errorf("%s %w; start again, and a job goes on from the positions that the table has now", c.table.Location(), ErrReplaced)
}

// ErrAltered returns the error for a table whose definition is newer than the writer's.
func (c *Committer) ErrAltered() error {
	return fmt.Errorf("the definition of %s was changed meanwhile; %w", c.table.Location(), ErrAltered)
}

// checkSchema refuses to build on rows that this writer would misread, or misplace.
func (c *Committer) checkSchema(state *paimon.State) error {
	if s := state.Snapshot; s != nil && !c.table.IsShared() && (s.SchemaID > c.table.Schema.ID || (c.placed && c.isMisplaced(state))) {
		return c.ErrAltered()
	}
	return nil
}

func (c *Committer) progressAt(ctx context.Context, s *paimon.Snapshot) (_ Progress, err error) {
	if c.table.IsShared() {
		return c.searchProgress(ctx, s)
	} else if c.passesForeign {
		s, err = lastOurs(ctx, c.table, s)
		if err != nil {
			return Progress{}, err
		}
	}
	return ReadProgress(c.table, s)
}

func (c *Committer) reload(ctx context.Context) error {
	state, err := c.table.LoadLatest(ctx)
	if err != nil {
		return err
	}
	progress, err := c.progressAt(ctx, state.Snapshot)
	if err != nil {
		return err
	}
	if c.state != nil && progress.epoch != c.progress.epoch {
		return c.errReplaced()
	}
	for _, name := range c.owned {
		if err := c.checkOwned(name, progress, state.Snapshot); err != nil {
			return err
		}
	}
	if err := c.checkSchema(state); err != nil {
		return err
	}
	if progress.Sweeps != c.progress.Sweeps {
		c.local.StopCompactions()
	}
	// After a failure the writer is still behind, and so tries again.
	if err := c.local.Follow(ctx, state); err != nil {
		return err
	}
	c.noteRival(progress)
	c.state = state
	c.progress = progress
	return nil
}

// Refresh loads what other writers have committed, if anything. An idle run learns here that it has been fenced.
func (c *Committer) Refresh(ctx context.Context) error {
	if newer, err := c.table.HasNewerSchema(ctx); err != nil {
		return err
	} else if newer {
		return c.ErrAltered()
	}
	return c.Follow(ctx)
}

// Follow is Refresh for a writer that does not mind a newer definition.
func (c *Committer) Follow(ctx context.Context) error {
	if newest, err := c.isNewest(ctx); newest || err != nil {
		return err
	}
	return c.reload(ctx)
}

// isNewest reports whether the table is as this writer last saw it.
func (c *Committer) isNewest(ctx context.Context) (bool, error) {
	s := c.state.Snapshot
	if s != nil {
		// The child comes first, since expiry removes it only after its parent.
		if child, err := c.table.PollSnapshot(ctx, s.ID+1); child != nil || err != nil {
			return false, err
		}
	}
	return stands(ctx, c.table, s)
}
