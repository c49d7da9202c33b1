package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"merger/engine/lsm"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/sink"
)

// Checkpoint is what one commit publishes.
type Checkpoint struct {
	Events *lsm.Buffer
	// Positions holds, by claimed source, the positions that have moved.
	Positions map[string][]source.Position
	// Statement, if set, identifies a statement that a table takes only once. It is recorded even if it changes no row.
	Statement string
	// Edits says that the statement changes or removes stored rows.
	Edits bool
	// Base, if set, is the state that the events were derived from. If their buckets have changed since, the commit
	// fails with ErrChanged.
	Base *paimon.State
	// Replay, if set, numbers the commit among those that apply dead letters. If it is not the next, the letters may have
	// been applied meanwhile, and the commit fails with ErrChanged.
	Replay int64
	// Round may be set, and Maintains says that no row changes, in a table without a key.
	Round     Round
	Maintains bool
	// Expires says that the commit removes what has grown old.
	Expires bool
	// Adopts, if set, names the table whose rows these are. The commit must be the first to have rows or positions.
	Adopts string

	Tolerance sink.Tolerance
	// Letters, if set, returns what the commit does to the dead letters, given the events that were set aside. It is
	// called for each attempt.
	Letters func([]sink.Rejection) ([]deadletter.Change, error)
}

// Commit merges a checkpoint's events into the table, and delivers its dead letters. After an error other than
// ErrChanged or a sink.EventError, the Committer is spent.
func (c *Committer) Commit(ctx context.Context, cp Checkpoint) error {
	touched := cp.Events.Buckets()
	err := c.commitEvents(ctx, touched, func(set *sink.ChangeSet) (*Progress, error) { return c.stage(ctx, cp, touched, set) })
	if err != nil || cp.Letters == nil {
		return err
	}
	return c.DeliverPending(ctx)
}

// commitEvents is commit for a stage that adds runs to buckets, which must have room for them.
func (c *Committer) commitEvents(ctx context.Context, touched []paimon.BucketID, stage stager) error {
	if err := c.Refresh(ctx); err != nil {
		return err
	}
	for {
		if err := c.compactAll(ctx, touched, sink.Crowded); err != nil {
			return err
		}
		if err := c.awaitRival(ctx); err != nil {
			return err
		}
		// Another writer may have used up the room that was just made.
		began := c.options.Clock.Now()
		if err := c.commit(ctx, paimon.Append, stage); !errors.Is(err, sink.ErrCrowded) {
			c.rival.took = c.options.Clock.Now().Sub(began)
			return err
		}
		touched = append(c.bucketIDs(nil), touched...)
	}
}

func (c *Committer) stage(ctx context.Context, cp Checkpoint, touched []paimon.BucketID, set *sink.ChangeSet) (*Progress, error) {
	next, err := c.admit(ctx, cp)
	if next == nil {
		return nil, err
	}
	for _, id := range touched {
		if cp.Base != nil && cp.Base.Bucket(id).MaxSequence() != c.state.Bucket(id).MaxSequence() {
			return nil, ErrChanged
		}
	}
	if err := c.sink.Stage(ctx, c.state, cp.Events, cp.Tolerance, set); err != nil {
		return nil, err
	}
	return c.complete(ctx, cp, next, len(touched) > 0, set.Rejections())
}

// IsBlank reports whether the table has neither rows nor positions.
func (c *Committer) IsBlank() bool { return len(c.progress.Sources)+len(c.state.Buckets()) == 0 }

// admit returns the progress after a checkpoint, or nil if it is not to be committed.
func (c *Committer) admit(ctx context.Context, cp Checkpoint) (*Progress, error) {
	if c.progress.Has(cp) {
		return nil, nil
	}
	if cp.Replay != 0 && cp.Replay != c.progress.Replays+1 {
		return nil, ErrChanged
	}
	if cp.Adopts != "" && !c.IsBlank() {
		return nil, fmt.Errorf("another process has written %s meanwhile; DROP it, and adopt again", c.table.Location())
	}
	next, err := c.progress.after(cp, c.token)
	if err == nil && cp.Statement != "" {
		err = c.note(ctx, cp.Statement)
		if slices.Contains(next.Lost, cp.Statement) {
			err = errors.New("another engine has expired the snapshots that say whether an earlier run has carried out this statement; take the statement out of the job")
		}
	}
	if err != nil {
		return nil, err
	}
	return &next, nil
}

// complete stages a checkpoint's dead letters. It returns nil if there is nothing to publish.
func (c *Committer) complete(ctx context.Context, cp Checkpoint, next *Progress, hasRows bool, rejected []sink.Rejection) (_ *Progress, err error) {
	var letters []deadletter.Change
	if cp.Letters != nil {
		letters, err = cp.Letters(rejected)
		if err != nil {
			return nil, err
		}
	}
	if len(letters) > 0 {
		return next, c.stageOutbox(ctx, letters, next)
	}
	if cp.Statement != "" {
		if cp.Edits && hasRows {
			next.Edits++
		}
		return next, nil
	}
	if len(cp.Positions) == 0 && (!hasRows || cp.Replay != 0) {
		return nil, nil
	}
	return next, nil
}

// after returns the progress once a checkpoint is committed.
func (p Progress) after(cp Checkpoint, token string) (next Progress, err error) {
	next = p.clone()
	switch {
	case cp.Statement != "":
		next.Statements = append(next.Statements, cp.Statement)
	case cp.Expires:
		next.Expiries++
	case cp.Adopts != "":
		next.Adopted = cp.Adopts
	case cp.Replay != 0:
		next.Replays++
	case len(cp.Positions) == 0:
		next.Edits++
	}
	if cp.Round.Writer != "" {
		next.Rounds = map[string]int64{}
		maps.Copy(next.Rounds, p.Rounds)
		next.Rounds[cp.Round.Writer] = cp.Round.Number
	}
	for name, moved := range cp.Positions {
		next.Sources[name], err = next.Sources[name].advance(token, moved)
		if err != nil {
			return next, err
		}
	}
	return next, nil
}
