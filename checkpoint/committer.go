package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/internal/paimon"
)

// A run is one start of a job, and its owner token is its id. A run claims a source by committing that token, which
// fences the source's former owner: that run must stop. A table's progress is the bookkeeping in each snapshot: those
// tokens, and the positions up to which the sources have been read.

// Clock is the time that a writer sees. A simulation supplies its own.
type Clock interface {
	Now() time.Time
	Sleep(time.Duration)
}

// WallClock is the machine's Clock.
type WallClock struct{}

// Now calls time.Now.
func (WallClock) Now() time.Time { return time.Now() }

// Sleep calls time.Sleep.
func (WallClock) Sleep(d time.Duration) { time.Sleep(d) }

// Run describes the run of a job that a Committer belongs to. The zero Run is a new run that writes all buckets.
type Run struct {
	// Started is when the run's process started. The default is now.
	Started time.Time
	// Token is the owner token that this run had when it last opened the table, or "" on the first opening.
	Token string
	// HasClaimed is set if the run has committed Token before. The run can then claim only the sources and buckets that
	// still have its token.
	HasClaimed bool
	// Buckets is the run's assignment, if several processes share the job: the only buckets that this run claims. Nil
	// means all buckets.
	Buckets []int32
	// Name is the prefix of a new owner token.
	Name string
	// Yields reports whether this run must not claim a bucket that the run with some token owns. If Yields is nil, a
	// run yields to every run that has started later.
	Yields func(token string) bool
}

// Options are what a Committer needs beside its table. Only Log is required.
type Options struct {
	Run
	Log *zap.Logger
	// Clock defaults to WallClock.
	Clock Clock
	// SnapshotLog defaults to the snapshot files in the table's folder.
	SnapshotLog SnapshotLog
	// Observer is told of each new state.
	Observer Observer
	// SkipsForeignSnapshots passes over snapshots that other engines have committed, and takes the progress from
	// merger's last snapshot. Without it, such a snapshot is an error in a table that other engines must not write. A
	// rollback needs it to repair such a table.
	SkipsForeignSnapshots bool
}

// Committer publishes the snapshots of one writer on one table.
type Committer struct {
	table   *paimon.Table
	log     SnapshotLog
	options Options
	token   string

	// state is the latest state that this writer has loaded or committed.
	state *paimon.State
	// progress is the progress at that state.
	progress Progress

	// owned names the sources for which this writer has committed its token.
	owned []string
	// lazyClaim is a claim whose token is not committed yet, or nil. It is committed before the first new positions.
	lazyClaim *lazyClaim
	// filesChecked is set once a claim has found all of the table's data files.
	filesChecked bool

	lease      lease
	competitor competitor
}

// Open loads a table's latest snapshot.
func Open(ctx context.Context, table *paimon.Table, options Options) (*Committer, error) {
	if options.Clock == nil {
		options.Clock = WallClock{}
	}
	if options.SnapshotLog == nil {
		options.SnapshotLog = fileLog{table, options.Log}
	}
	if options.Observer == nil {
		options.Observer = noObserver{}
	}
	if options.Started.IsZero() {
		options.Started = options.Clock.Now()
	}
	c := &Committer{table: table, log: options.SnapshotLog, options: options, token: options.Token}
	state, progress, err := c.loadLatest(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.checkSchema(state); err != nil {
		return nil, err
	}
	c.state = state
	c.progress = progress
	if c.token == "" {
		c.token = newToken(options.Name, options.Started, progress)
	}
	c.lease = lease{table: table, token: c.token, clock: options.Clock, log: options.Log}
	c.lease.attemptBegan = options.Clock.Now()
	return c, nil
}

// State returns the table as this writer last saw it.
func (c *Committer) State() *paimon.State { return c.state }

// Progress returns the progress at State.
func (c *Committer) Progress() Progress { return c.progress }

// Token returns the owner token with which the writer claims sources.
func (c *Committer) Token() string { return c.token }

// Buckets returns how many buckets have positions of their own.
func (c *Committer) Buckets() int { return max(1, c.table.Options.Buckets) }

// Owns reports whether a bucket is in the writer's assignment.
func (c *Committer) Owns(bucket int32) bool {
	return c.options.Buckets == nil || slices.Contains(c.options.Buckets, bucket)
}

// Refresh is like Follow, but first fails with ErrAltered if the table has a newer definition (schema) than the writer
// has opened.
func (c *Committer) Refresh(ctx context.Context) error {
	altered, err := c.table.HasNewerSchema(ctx)
	if err != nil {
		return err
	}
	if altered {
		return Altered(c.table)
	}
	return c.Follow(ctx)
}

// Follow loads what other writers have committed, if anything. This is how an idle run learns that it is fenced.
func (c *Committer) Follow(ctx context.Context) error {
	if isLatest, err := c.log.IsLatest(ctx, c.state.Snapshot); isLatest || err != nil {
		return err
	}
	return c.reload(ctx)
}

// LatestProgress returns the progress at the table's latest snapshot. It does not move the writer to that snapshot.
func (c *Committer) LatestProgress(ctx context.Context) (Progress, error) {
	snapshot, err := c.log.Latest(ctx)
	if err != nil {
		return Progress{}, err
	}
	return c.progressAt(ctx, snapshot)
}

// reload moves the writer to the latest snapshot, unless the writer must stop.
func (c *Committer) reload(ctx context.Context) error {
	state, progress, err := c.loadLatest(ctx)
	if err != nil {
		return err
	}
	if err := c.checkSameTable(ctx, state.Snapshot); err != nil {
		return err
	}
	if progress.epoch != c.progress.epoch {
		return replaced(c.table)
	}
	if err := c.checkNotFenced(progress, state.Snapshot); err != nil {
		return err
	}
	if err := c.checkSchema(state); err != nil {
		return err
	}
	if progress.OrphanRemovals != c.progress.OrphanRemovals {
		c.options.Observer.OrphansRemoved()
	}
	if err := c.options.Observer.Loaded(ctx, state); err != nil {
		return err
	}
	c.watchForCompetitor(progress)
	c.state = state
	c.progress = progress
	return nil
}

// checkSameTable fails if the latest snapshot, which may be nil, shows that the table has been renamed or dropped.
func (c *Committer) checkSameTable(ctx context.Context, latest *paimon.Snapshot) error {
	known := c.state.Snapshot
	switch {
	case known == nil:
	case latest == nil:
		return gone(c.table)
	case c.owned == nil && latest.Parent() != known.UUID:
		// Another table may have got the name. A writer that has claimed its sources would find them taken.
		if err := c.checkStored(ctx); err != nil {
			return err
		}
	}
	return c.table.CheckNotRenamed(latest)
}

// checkStored fails if the table's folder no longer has the writer's definition.
func (c *Committer) checkStored(ctx context.Context) error {
	err := c.table.CheckStored(ctx)
	if errors.Is(err, paimon.ErrNotStored) {
		return gone(c.table)
	}
	return err
}

func (c *Committer) loadLatest(ctx context.Context) (*paimon.State, Progress, error) {
	snapshot, err := c.log.Latest(ctx)
	if err != nil {
		return nil, Progress{}, err
	}
	for {
		state, loadErr := c.table.Load(ctx, snapshot)
		if loadErr == nil {
			progress, err := c.progressAt(ctx, snapshot)
			return state, progress, err
		}
		if !errors.Is(loadErr, fs.ErrNotExist) {
			return nil, Progress{}, loadErr
		}
		// Manifests go missing if the snapshot expires while it is loaded. There is then a newer snapshot.
		failedID := snapshot.ID
		snapshot, err = c.log.Latest(ctx)
		if err != nil {
			return nil, Progress{}, err
		}
		if snapshot != nil && snapshot.ID == failedID {
			return nil, Progress{}, loadErr
		}
	}
}

// checkSchema refuses a state with rows of a newer definition, whose merge state this writer would misread. That is the
// data which the merge rules store with each row beside its columns. A table that other engines may write has no merge
// state.
func (c *Committer) checkSchema(state *paimon.State) error {
	if state.Snapshot != nil && state.Snapshot.SchemaID > c.table.Schema.ID && !c.table.Layout.AllowsOtherEngines {
		return Altered(c.table)
	}
	return nil
}
