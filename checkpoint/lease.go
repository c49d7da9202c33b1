package checkpoint

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/internal/paimon"
)

// Writers of one table race to publish its next snapshot, and the losers must prepare their commits again. A writer is
// known by its token. A checkpoint is a job's periodic commit of what it has read from its sources.

const (
	// leaseFile, in the table's folder "merger", holds the holder's token and the lease's length in milliseconds.
	leaseFile = "turn"
	// lossesBeforeLease is more than one, so that writers which merely collide now and then write no lease file.
	lossesBeforeLease = 2
	// leaseSlack is added to the length of each lease.
	leaseSlack = 2 * time.Second
	// pollMin and pollMax bound the wait between two looks at another writer's lease.
	pollMin = 5 * time.Millisecond
	pollMax = 50 * time.Millisecond
	// competitorCheckpoints is how many of a job's checkpoints acquire the lease after the job has seen a commit of
	// another job (see competitor).
	competitorCheckpoints = 20
)

// lease is one writer's handle on a table's advisory lease.
//
// A slow writer, such as an UPDATE, would lose every race against a job with short checkpoints. So after losing two
// races, a writer acquires the lease. Other writers delay their commits until the lease is released or expires. The
// lease prevents starvation; safety does not depend on it.
type lease struct {
	table *paimon.Table
	token string
	clock Clock
	log   *zap.Logger

	// losses counts the races that the current commit has lost.
	losses int
	// attemptBegan is when the current attempt began, moved forward by the time spent waiting for other holders.
	attemptBegan time.Time
	// held is set once this writer has tried to write the lease file.
	held bool
}

// countLoss records a lost race, and acquires the lease if the commit has lost enough races.
func (l *lease) countLoss(ctx context.Context) {
	now := l.clock.Now()
	attemptTime := now.Sub(l.attemptBegan)
	l.attemptBegan = now
	l.losses++
	if l.losses >= lossesBeforeLease {
		l.acquire(ctx, attemptTime)
	}
}

// acquire takes the lease for twice the time that an attempt is expected to need. It first waits for the current
// holder. If it took the lease away instead, the latest loser would always go next, and an earlier loser could starve.
func (l *lease) acquire(ctx context.Context, attemptTime time.Duration) {
	l.held = true
	err := l.waitForHolder(ctx)
	if err == nil {
		length := 2*attemptTime + leaseSlack
		err = l.table.WriteOwnFile(ctx, leaseFile, fmt.Sprint(l.token, " ", length.Milliseconds()))
	}
	if err != nil {
		l.log.Warn("cannot ask other writers to wait", zap.Error(err))
	}
}

// release is called when a commit has ended. It resets the count of losses, and lets other writers go on if this writer
// holds the lease.
func (l *lease) release(ctx context.Context) {
	if l.held {
		_ = l.table.WriteOwnFile(context.WithoutCancel(ctx), leaseFile, "") // If this fails, the lease expires.
	}
	l.held = false
	l.losses = 0
	l.attemptBegan = l.clock.Now()
}

// waitForHolder waits while another writer holds the lease. Each waiter measures the lease's length on its own clock,
// so the machines' clocks need not agree.
func (l *lease) waitForHolder(ctx context.Context) error {
	var lastText string
	var waited time.Duration
	for poll := pollMin; ; poll = min(2*poll, pollMax) {
		text, err := l.table.ReadOwnFile(ctx, leaseFile)
		if err != nil {
			return err
		}
		var holder string
		var lengthMillis int64
		_, _ = fmt.Sscan(text, &holder, &lengthMillis) // A damaged lease has the length 0.
		if text == "" || holder == l.token {
			return nil
		}
		if text != lastText {
			lastText = text
			waited = 0
		}
		if waited.Milliseconds() > lengthMillis {
			return l.table.WriteOwnFile(ctx, leaseFile, "")
		}
		l.clock.Sleep(poll)
		if err := ctx.Err(); err != nil {
			return err
		}
		waited += poll
		l.attemptBegan = l.attemptBegan.Add(poll)
	}
}

// competitor is what a job knows of another job that writes other sources into the same table.
type competitor struct {
	// checkpointsLeft is how many more of this job's checkpoints acquire the lease before they start.
	checkpointsLeft int
	// compacts is set if the other job compacts the table. Of the two jobs, the one with the alphabetically first
	// source name does so.
	compacts bool
	// checkpointTime is how long this job's last checkpoint has taken.
	checkpointTime time.Duration
}

// watchForCompetitor notes whether another job has read its sources further. Next is the progress of a snapshot that is
// being loaded.
func (c *Committer) watchForCompetitor(next Progress) {
	if len(c.owned) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(next.Sources)) {
		moved := !equallyFar(next.Sources[name].Furthest(), c.progress.Sources[name].Furthest())
		if moved && !slices.Contains(c.owned, name) {
			c.competitor.checkpointsLeft = competitorCheckpoints
			c.competitor.compacts = name < slices.Min(c.owned)
			return
		}
	}
}

// avoidCompetitor acquires the lease if a competitor has committed recently, and then loads the latest snapshot.
func (c *Committer) avoidCompetitor(ctx context.Context) error {
	if c.competitor.checkpointsLeft == 0 {
		return nil
	}
	c.competitor.checkpointsLeft--
	c.lease.acquire(ctx, c.competitor.checkpointTime)
	return c.Refresh(ctx)
}

// CompetitorCompacts reports whether another job is writing the table and compacts it, so that this job need not.
func (c *Committer) CompetitorCompacts() bool {
	return c.competitor.checkpointsLeft > 0 && c.competitor.compacts
}
