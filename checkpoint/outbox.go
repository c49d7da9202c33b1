package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"merger/engine/lsm"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink"
)

// Dead letters lie in a table of their own, which cannot be committed together with the main one. So a commit writes
// its letters to an outbox file and names that in its snapshot, which decides. The letters' table then takes the file,
// and records that it has. A new file is named only once the one before has been delivered.

// stageOutbox writes the outbox file of a commit.
func (c *Committer) stageOutbox(ctx context.Context, changes []deadletter.Change, next *Progress) error {
	if err := c.DeliverPending(ctx); err != nil {
		return err
	}
	data, err := deadletter.Encode(changes)
	if err != nil {
		return err
	}
	next.OutboxAfter = c.progress.outbox
	next.outbox, err = c.table.WriteOutbox(ctx, data)
	return err
}

// DeliverPending is Deliver, if this writer knows of letters that it has not seen arrive.
func (c *Committer) DeliverPending(ctx context.Context) error {
	if c.progress.outbox == c.delivered {
		return nil
	}
	return c.Deliver(ctx)
}

// Deliver brings the table of dead letters up to the newest snapshot, and creates it if need be.
func (c *Committer) Deliver(ctx context.Context) error {
	letters, err := c.options.OpenLetters(ctx)
	if err != nil {
		return err
	}
	var delivered string
	// The main table is read after the letters' own. A writer that then stalls loses its race for theirs.
	err = letters.takeLetters(ctx, func() ([]deadletter.Change, string, error) {
		head, err := c.table.LatestSnapshot(ctx)
		if err != nil {
			return nil, "", err
		}
		progress, err := c.progressAt(ctx, head)
		has := letters.progress.Delivered
		delivered = progress.outbox
		if err != nil || has == delivered {
			return nil, "", err
		}
		if delivered == "" || (has != "" && has != progress.OutboxAfter) {
			return nil, "", outdatedError{fmt.Errorf("%s holds the dead letters of another history of its table, which has been replaced, or rolled "+
				"back by another engine; copy what you need of them, and DROP it", letters.table.Location())}
		}
		changes, err := paimon.ReadOutbox(ctx, c.table, delivered, deadletter.Parse)
		return changes, delivered, err
	})
	if err != nil {
		return fmt.Errorf("dead letters: %w", err)
	}
	c.delivered = delivered
	return nil
}

// takeLetters commits to a table of dead letters. Read is called for each attempt, and returns the changes and the
// outbox file that the table then has, or no changes if there is nothing to commit.
func (c *Committer) takeLetters(ctx context.Context, read func() ([]deadletter.Change, string, error)) error {
	committed := false
	err := c.commitEvents(ctx, c.bucketIDs(nil), func(set *sink.ChangeSet) (*Progress, error) {
		c.sink.Discard(ctx, set)
		changes, delivered, err := read()
		committed = changes != nil
		if err != nil || !committed {
			return nil, err
		}
		var batch lsm.Batch
		var events lsm.Buffer
		defer events.Release()
		router := c.table.NewRouter()
		for i := range changes {
			e := changes[i].Event()
			batch.Add(router.Route(e.Values), value.AppendKey(nil, c.table.Schema.Fields, c.table.SortKey, e.Values), e)
			events.Add(&batch)
			batch.Truncate(0)
		}
		next := c.progress.clone()
		next.Delivered = delivered
		return &next, c.sink.Stage(ctx, c.state, &events, sink.Tolerance{}, set)
	})
	if err != nil || !committed {
		return err
	}
	return c.Finish(ctx)
}

// outdatedError is one that a newer state of the table may not have.
type outdatedError struct{ error }

func isOutdated(err error) bool { return errors.As(err, new(outdatedError)) }
