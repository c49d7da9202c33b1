package checkpoint

import (
	"context"
	"fmt"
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
	pollMax          = 200 * time.Millisecond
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
	if c.turn.since, c.turn.losses = c.turn.since.Add(took), c.turn.losses+1; c.turn.losses < lossesBeforeTurn {
		return
	}
	c.turn.asked = true
	if err := c.table.SetNote(ctx, turnNote, fmt.Sprint(c.token, " ", (2*took+turnSlack).Milliseconds())); err != nil {
		c.log.Warn("cannot ask other writers to wait", zap.Error(err))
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
		if _, _ = fmt.Sscan(text, &holder, &millis); text == "" || holder == c.token {
			return nil
		}
		if text != seen {
			seen, waited = text, 0
		} else if waited.Milliseconds() > millis {
			return c.table.SetNote(ctx, turnNote, "")
		}
		if c.options.Clock.Sleep(poll); ctx.Err() != nil {
			return ctx.Err()
		}
		waited, c.turn.since = waited+poll, c.turn.since.Add(poll)
	}
}
