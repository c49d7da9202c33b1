package checkpoint

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
)

// A slow writer, such as an UPDATE, would lose every race against a job with short checkpoints. So one that has lost
// leaves a note, and the others hold their commits until it is gone or its time is up. No safety rests on this.
const (
	turnNote = "turn"
	// lossesBeforeTurn keeps writers that merely collide from writing notes.
	lossesBeforeTurn = 2
	turnSlack        = 2 * time.Second
	pollMax          = 50 * time.Millisecond
)

// turn is a writer's standing in the races for a table.
type turn struct {
	losses int
	// since is when its present attempt began.
	since time.Time
	asked bool
}

// NoteLoss counts an attempt that another writer has overtaken. After a few, it asks for twice the time that it took.
func (c *Committer) NoteLoss(ctx context.Context) {
	took := c.options.Clock.Now().Sub(c.turn.since)
	c.turn.since = c.turn.since.Add(took)
	c.turn.losses++
	if c.turn.losses < lossesBeforeTurn {
		return
	}
	c.takeTurn(ctx, took)
}

// takeTurn waits for the note. If it took it from another, the latest loser would always be next, and an early one could starve.
func (c *Committer) takeTurn(ctx context.Context, took time.Duration) {
	c.turn.asked = true
	err := c.awaitTurn(ctx)
	if err == nil {
		err = c.table.SetNote(ctx, turnNote, fmt.Sprint(c.token, " ", (2*took+turnSlack).Milliseconds()))
	}
	if err != nil {
		c.log.Warn("cannot ask other writers to wait", zap.Error(err))
	}
}

// rivalCommits is for how many of its own checkpoints a job reckons with another that it has seen.
const rivalCommits = 20

// rival is another job that writes the same buckets. The two take turns before they fold, since a lost race would cost a whole fold,
// and the one with the first source by name compacts.
type rival struct {
	commitsLeft int
	compacts    bool
	// took is how long this job's last checkpoint has taken.
	took time.Duration
}

// awaitRival takes the turn, if there is one, and loads what it has committed meanwhile.
func (c *Committer) awaitRival(ctx context.Context) error {
	if c.rival.commitsLeft == 0 {
		return nil
	}
	c.rival.commitsLeft--
	c.takeTurn(ctx, c.rival.took)
	err := c.Refresh(ctx)
	if err != nil {
		c.EndTurn(ctx)
	}
	return err
}

// noteRival looks for one in the progress of a newer snapshot.
func (c *Committer) noteRival(next Progress) {
	for _, name := range slices.Sorted(maps.Keys(next.Sources)) {
		if len(c.owned) > 0 && !slices.Contains(c.owned, name) && !equallyFar(next.Sources[name].Furthest(), c.progress.Sources[name].Furthest()) {
			c.rival.commitsLeft = rivalCommits
			c.rival.compacts = name < slices.Min(c.owned)
			return
		}
	}
}

// EndTurn lets the other writers go on. Commit calls it, unless it fails with ErrChanged.
func (c *Committer) EndTurn(ctx context.Context) {
	if c.turn.asked {
		_ = c.table.SetNote(context.WithoutCancel(ctx), turnNote, "") // The note runs out by itself.
	}
	c.turn = turn{since: c.options.Clock.Now()}
}

// awaitTurn waits while another writer has asked for one.
func (c *Committer) awaitTurn(ctx context.Context) error {
	var seen string
	var waited time.Duration
	for poll := 5 * time.Millisecond; ; poll = min(2*poll, pollMax) {
		text, err := c.table.Note(ctx, turnNote)
		if err != nil {
			return err
		}
		var holder string
		var millis int64
		_, _ = fmt.Sscan(text, &holder, &millis)
		if text == "" || holder == c.token {
			return nil
		}
		if text != seen {
			seen = text
			waited = 0
		} else if waited.Milliseconds() > millis {
			return c.table.SetNote(ctx, turnNote, "")
		}
		c.options.Clock.Sleep(poll)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		waited += poll
		c.turn.since = c.turn.since.Add(poll)
	}
}
