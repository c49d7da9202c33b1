package sink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/state/manifest"
)

// Rollback gives a table the rows, the durable states, the read positions of its sources and the dead letters (stored
// bad records) that it had at a version, even if another engine has written the table since. Every other writer of the
// table then stops. A rollback to a tag works even if the tagged snapshot has expired.
//
// A rollback is one more commit. Paimon's own rollback deletes the later snapshots instead, which frees their ids. A
// stalled writer's commit, or a late retry of one of those deletes, could then land in the new history.
func Rollback(ctx context.Context, table *catalog.Table, to paimon.Version, resources *Resources) error {
	s, err := open(ctx, table, resources, Options{}, true)
	if err != nil {
		return err
	}
	err = s.rollBack(ctx, to)
	return errors.Join(err, s.Close())
}

func (s *Sink) rollBack(ctx context.Context, to paimon.Version) error {
	r := &rollback{sink: s, id: to.ID}
	if to.Tag != "" || !to.Time.IsZero() {
		found, err := to.Find(ctx, s.Table.Table)
		if err != nil {
			return err
		}
		r.id = found.ID
		if to.Tag != "" {
			r.tagged = found
		}
		// The version may be newer than the state that has been loaded.
		if err := s.Follow(ctx); err != nil {
			return err
		}
	}
	err := s.Commit(ctx, checkpoint.Checkpoint{Maintains: true}, r)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no snapshot %d, or it has just expired; the table's $snapshots lists those that it "+
			"keeps", s.Table.Location(), r.id)
	}
	if err != nil {
		return err
	}
	return s.DeliverPending(ctx)
}

// rollback is the checkpoint.Participant that restores an earlier snapshot.
type rollback struct {
	sink *Sink
	// id is the id of the snapshot to restore.
	id int64
	// tagged is a tag's copy of that snapshot, or nil if the rollback is not to a tag.
	tagged *paimon.Snapshot
	// rows restores the snapshot's files. It is nil until the snapshot has been loaded.
	rows checkpoint.Participant
	// states restores the snapshot's durable states. It is nil until they have been found to differ from the table's.
	states *stateCommit
}

func (r *rollback) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	s := r.sink
	history, err := s.historyFrom(ctx, r.id)
	// The tagged snapshot may have expired. After another engine's rollback, its id may also belong to another
	// snapshot.
	onlyTagIsLeft := r.tagged != nil &&
		(errors.Is(err, fs.ErrNotExist) || (err == nil && history[0].UUID != r.tagged.UUID))
	if onlyTagIsLeft {
		history = []*paimon.Snapshot{r.tagged}
	} else if err != nil || len(history) == 1 {
		return err // A rollback to the latest snapshot has nothing to do.
	}
	progress, err := checkpoint.ProgressAt(ctx, s.Table.Table, history[0])
	if err != nil {
		return err
	}
	target, err := s.Table.Load(ctx, history[0])
	if err != nil {
		return err
	}
	var undo []deadletter.OutboxEntry
	if onlyTagIsLeft {
		undo, err = s.undoUnreadDeadLetters(ctx, progress)
	} else {
		undo, err = s.undoDeadLetters(ctx, history, progress)
	}
	if err != nil {
		return err
	}
	epoch := fmt.Sprint(attempt.Base.Snapshot.ID+1, ":", r.id)
	attempt.Progress = attempt.Progress.RolledBackTo(progress, epoch)
	attempt.Required = true
	if err := r.restoreStates(ctx, attempt); err != nil {
		return err
	}
	if err := s.prepareOutbox(ctx, attempt, undo); err != nil {
		return err
	}
	if r.rows == nil {
		r.rows = s.writer.Restore(target)
	}
	return r.rows.Prepare(ctx, attempt)
}

// restoreStates replaces the target's state manifest, which the attempt's progress names, by one that is safe from
// snapshot expiry.
func (r *rollback) restoreStates(ctx context.Context, attempt *checkpoint.Attempt) error {
	s := r.sink
	if r.states == nil {
		if attempt.Progress.StateManifest == s.Progress().StateManifest {
			return nil
		}
		target, err := s.states.store.ReadManifest(ctx, attempt.Progress.StateManifest)
		if err != nil {
			return err
		}
		r.states = s.states.restore(s.states.store, target)
	}
	// A rollback is the way to repair a table whose manifest is lost. All of the target's files are then copied.
	current, err := s.states.manifestAt(ctx, s.Progress())
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, manifest.ErrDamaged) {
		return err
	}
	return r.states.prepareOn(ctx, attempt, current)
}

func (r *rollback) Applied(ctx context.Context, snapshot *paimon.Snapshot) error {
	if r.states != nil {
		if err := r.states.Applied(ctx, snapshot); err != nil {
			return err
		}
	}
	return r.rows.Applied(ctx, snapshot)
}

func (r *rollback) Abort(ctx context.Context, outcome checkpoint.Outcome) {
	if r.rows != nil {
		r.rows.Abort(ctx, outcome)
	}
	if r.states != nil {
		r.states.Abort(ctx, outcome)
	}
}

// historyFrom returns the snapshots from an id up to the Sink's state. It fails with fs.ErrNotExist if one of them has
// expired, or if there are none.
func (s *Sink) historyFrom(ctx context.Context, firstID int64) ([]*paimon.Snapshot, error) {
	latest := s.State().Snapshot
	if latest == nil || firstID > latest.ID {
		return nil, fs.ErrNotExist
	}
	var history []*paimon.Snapshot
	for id := firstID; id <= latest.ID; id++ {
		snapshot, err := s.Table.Snapshot(ctx, id)
		if err != nil {
			return nil, err
		}
		if snapshot == nil {
			return nil, fs.ErrNotExist
		}
		// A stalled writer may have created a snapshot file under an expired id. Such a file is no part of the history.
		if len(history) > 0 && checkpoint.IsOurs(snapshot) && snapshot.Parent() != history[len(history)-1].UUID {
			return nil, fs.ErrNotExist
		}
		history = append(history, snapshot)
	}
	return history, nil
}
