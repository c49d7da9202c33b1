package sink

import (
	"context"
	"fmt"

	"merger/checkpoint"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/value"
)

// A dead letter is a bad record that a job has skipped, and stored in a second table. A commit lists the dead letters
// that it adds or removes in an outbox file, which its snapshot names. A removal holds the whole dead letter, so it can
// be undone. The target is the snapshot to which a rollback returns, and its progress says how far the table had read
// each source then. Each rollback starts a new epoch.

// undoDeadLetters returns the changes that turn the dead letters at the last of some consecutive snapshots, the
// history, into those at the first, which is the target. It reads the outbox files of the history.
func (s *Sink) undoDeadLetters(
	ctx context.Context, history []*paimon.Snapshot, target checkpoint.Progress,
) ([]deadletter.OutboxEntry, error) {
	// ids lists each dead letter that the history changes.
	var ids []deadletter.ID
	// before holds those of these dead letters that existed at the target.
	before := map[deadletter.ID]*deadletter.DeadLetter{}
	// lastChange holds the last change of each dead letter.
	lastChange := map[deadletter.ID]*deadletter.OutboxEntry{}
	outbox := target.Outbox()
	for _, snapshot := range history {
		if snapshot.Outbox() == outbox || !checkpoint.IsOurs(snapshot) {
			continue
		}
		outbox = snapshot.Outbox()
		changes, err := paimon.ReadOutbox(ctx, s.Table.Table, outbox, deadletter.Parse)
		if err != nil {
			return nil, err
		}
		for i := range changes {
			change := &changes[i]
			if lastChange[change.ID] == nil {
				ids = append(ids, change.ID)
				// If the first change removes a dead letter, the target had that dead letter. It also had it if the
				// first change adds it for a record that the target had already read. Within one epoch, that happens
				// only if a user has reset the positions, so that the job has read the bad record again.
				positions := target.Sources[change.Source].Positions
				readAgain := snapshot.Epoch() == target.Epoch() && hasRead(positions, change.ID)
				if change.Removed || readAgain {
					before[change.ID] = &change.DeadLetter
				}
			}
			lastChange[change.ID] = change
		}
	}
	var undo []deadletter.OutboxEntry
	for _, id := range ids {
		if !lastChange[id].Removed {
			undo = append(undo, deadletter.OutboxEntry{DeadLetter: lastChange[id].DeadLetter, Removed: true})
		}
		if before[id] != nil {
			undo = append(undo, deadletter.OutboxEntry{DeadLetter: *before[id]})
		}
	}
	return undo, nil
}

// undoUnreadDeadLetters is undoDeadLetters for a rollback to a tag, when the snapshots since the tag are no longer all
// there. It removes the dead letter of each record that the target has not read, and fails if that might not restore
// the target's dead letters exactly.
func (s *Sink) undoUnreadDeadLetters(
	ctx context.Context, target checkpoint.Progress,
) ([]deadletter.OutboxEntry, error) {
	now := s.Progress()
	if target.Outbox() == now.Outbox() {
		return nil, nil
	}
	if target.Replays != now.Replays || target.Epoch() != now.Epoch() {
		return nil, fmt.Errorf("dead letters of %s may have been replayed or rolled back since that tag, and the "+
			"snapshots that say which have expired; choose a later tag", s.Table.Location())
	}
	if err := s.DeliverDeadLetters(ctx); err != nil {
		return nil, err
	}
	var undo []deadletter.OutboxEntry
	err := s.deadLetters.Table.Scan(ctx, s.deadLetters.State(), nil, func(row []value.Value) error {
		deadLetter, err := deadletter.FromRow(row)
		if err != nil {
			return err
		}
		read := target.Sources[deadLetter.Source]
		readByAllBuckets := hasRead(read.Positions, deadLetter.ID)
		if readByAllBuckets != hasRead(read.Furthest(), deadLetter.ID) {
			return fmt.Errorf("only some buckets of %s had read the bad record at %s by that tag, and the snapshots "+
				"that say which have expired; choose another tag, or DELETE that record's dead letter",
				s.Table.Location(), deadLetter.Place(deadLetter.Offset))
		}
		if !readByAllBuckets {
			undo = append(undo, deadletter.OutboxEntry{DeadLetter: deadLetter, Removed: true})
		}
		return nil
	})
	return undo, err
}

// hasRead reports whether the record of a dead letter lies in the part of a source that has been read up to some
// positions.
func hasRead(positions []source.Position, id deadletter.ID) bool {
	for _, position := range positions {
		if position.Continues(id.Stream) && position.TopicID == id.TopicID {
			return id.Offset >= position.Start && id.Offset < position.Offset
		}
	}
	return false
}
