package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink"
)

// Rollback gives the table the rows, the positions and the dead letters that it had at a snapshot, even if another
// engine has written since. Every other writer then stops, and the Committer is spent.
//
// It is one more commit. Paimon deletes the later snapshots instead, which frees their ids: a stalled writer's create,
// or a retry of one of those deletes, then lands in the new history.
func Rollback(ctx context.Context, table *paimon.Table, s *sink.Sink, id int64, o Options) error {
	return RollbackTo(ctx, table, s, paimon.Version{ID: id}, o)
}

// RollbackTo is Rollback for any version. That of a tag may have expired.
func RollbackTo(ctx context.Context, table *paimon.Table, s *sink.Sink, to paimon.Version, o Options) error {
	var found *paimon.Snapshot
	id := to.ID
	if to.Tag != "" || !to.Time.IsZero() {
		var err error
		found, err = to.Find(ctx, table)
		if err != nil {
			return err
		}
		id = found.ID
	}
	c := newCommitter(table, s, o)
	c.passesForeign = true
	if err := c.reload(ctx); err != nil {
		return err
	}
	commit := &paimon.Commit{Kind: paimon.Overwrite}
	err := c.commitAs(ctx, commit, func(set *sink.ChangeSet) (*Progress, error) {
		history, err := c.historyFrom(ctx, id)
		undoLetters := undoLetters
		if to.Tag != "" && (errors.Is(err, fs.ErrNotExist) || (err == nil && history[0].UUID != found.UUID)) {
			history = []*paimon.Snapshot{found}
			undoLetters = c.undoUnread
		} else if err != nil || len(history) == 1 {
			return nil, err
		}
		next, err := ProgressAt(ctx, table, history[0])
		if err != nil {
			return nil, err
		}
		target, err := table.Load(ctx, history[0])
		if err != nil {
			return nil, err
		}
		undo, err := undoLetters(ctx, table, history, next)
		if err != nil {
			return nil, err
		}
		now := c.progress
		next.Replays = now.Replays
		next.Sweeps = now.Sweeps
		next.outbox = now.outbox
		next.OutboxAfter = now.OutboxAfter
		next.epoch = fmt.Sprint(c.state.Snapshot.ID+1, ":", id)
		if len(undo) > 0 {
			err = c.stageOutbox(ctx, undo, &next)
		}
		if table.HasKey() {
			return &next, errors.Join(err, s.StageRestore(ctx, c.state, target, set))
		}
		restoring, restoreErr := o.Restore(ctx, c.state, target)
		if restoring != nil {
			*commit = *restoring
		}
		return &next, errors.Join(err, restoreErr)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no snapshot %d, or it has just expired; the table's $snapshots lists those that it keeps", table.Location(), id)
	} else if err != nil {
		return err
	}
	return c.DeliverPending(ctx)
}

// historyFrom returns the snapshots from one up to the writer's, or fs.ErrNotExist.
func (c *Committer) historyFrom(ctx context.Context, id int64) (history []*paimon.Snapshot, err error) {
	for ; c.state.Snapshot != nil && id <= c.state.Snapshot.ID; id++ {
		s, err := c.table.Snapshot(ctx, id)
		if err != nil {
			return nil, err
		}
		if s == nil || (history != nil && IsOurs(s) && s.Parent() != history[len(history)-1].UUID) {
			return nil, fs.ErrNotExist
		}
		history = append(history, s)
	}
	if history == nil {
		return nil, fs.ErrNotExist
	}
	return history, nil
}

// lastOurs returns the newest snapshot, from one back, that merger has committed. Failing that, it returns the one given.
func lastOurs(ctx context.Context, table *paimon.Table, from *paimon.Snapshot) (s *paimon.Snapshot, err error) {
	for s = from; s != nil && !IsOurs(s) && err == nil; {
		s, err = table.Snapshot(ctx, s.ID-1)
	}
	if s == nil {
		return from, err
	}
	return s, err
}

// undoLetters returns the changes that make the dead letters at the end of a history those of its first snapshot.
func undoLetters(ctx context.Context, table *paimon.Table, history []*paimon.Snapshot, first Progress) (undo []deadletter.Change, err error) {
	var ids []deadletter.ID
	before := map[deadletter.ID]*deadletter.Letter{}
	now := map[deadletter.ID]*deadletter.Change{}
	outbox := first.outbox
	for _, s := range history {
		if s.Outbox() == outbox || !IsOurs(s) {
			continue
		}
		outbox = s.Outbox()
		changes, err := paimon.ReadOutbox(ctx, table, outbox, deadletter.Parse)
		if err != nil {
			return nil, err
		}
		for i := range changes {
			c := &changes[i]
			// A job that adds the letter of a record that had been read has had its positions reset. The letter was there.
			if now[c.ID] == nil {
				ids = append(ids, c.ID)
				if c.Removed || (s.Epoch() == first.epoch && first.hasRead(c.ID)) {
					before[c.ID] = &c.Letter
				}
			}
			now[c.ID] = c
		}
	}
	for _, id := range ids {
		if !now[id].Removed {
			undo = append(undo, deadletter.Change{Letter: now[id].Letter, Removed: true})
		}
		if before[id] != nil {
			undo = append(undo, deadletter.Change{Letter: *before[id]})
		}
	}
	return undo, nil
}

// undoUnread is undoLetters without the snapshots in between. It removes the letters of records that the first has not read.
func (c *Committer) undoUnread(ctx context.Context, table *paimon.Table, _ []*paimon.Snapshot, first Progress) (undo []deadletter.Change, err error) {
	if first.outbox == c.progress.outbox {
		return nil, nil
	} else if first.Replays != c.progress.Replays || first.epoch != c.progress.epoch {
		return nil, fmt.Errorf("dead letters of %s may have been replayed or rolled back since that tag, and the snapshots that say which have "+
			"expired; choose a later tag", table.Location())
	}
	letters, err := c.options.OpenLetters(ctx)
	if err == nil {
		err = cmp.Or(c.Deliver(ctx), letters.Follow(ctx))
	}
	if err != nil {
		return nil, err
	}
	err = letters.table.Scan(ctx, letters.state, nil, func(row []value.Value) error {
		letter, err := deadletter.FromRow(row)
		if furthest := (Progress{Sources: map[string]SourceProgress{letter.Source: {Positions: first.Sources[letter.Source].Furthest()}}}); furthest.hasRead(letter.ID) != first.hasRead(letter.ID) {
			return fmt.Errorf("only some buckets of %s had met the dead letter at %s by that tag, and the snapshots that say which have "+
				"expired; choose another tag, or DELETE that letter", table.Location(), letter.Place(letter.Offset))
		} else if !first.hasRead(letter.ID) {
			undo = append(undo, deadletter.Change{Letter: letter, Removed: true})
		}
		return err
	})
	return undo, err
}

func (p Progress) hasRead(id deadletter.ID) bool {
	for _, position := range p.Sources[id.Source].Positions {
		if position.Continues(id.Stream) && position.TopicID == id.TopicID {
			return id.Offset >= position.Start && id.Offset < position.Offset
		}
	}
	return false
}
