package lsm

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"merger/internal/paimon"
)

// Store is the former name of State.
type Store = State

// Open opens a DB that holds a single state. Closing the state closes the DB.
func Open(folder string, memoryBytes int64, log *zap.Logger) (*State, error) {
	db, err := OpenDB(folder, Options{MemoryBytes: memoryBytes, Log: log})
	if err != nil {
		return nil, err
	}
	state, err := db.OpenState("table")
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	state.ownsDB = true
	return state, nil
}

func labelOf(snapshot *paimon.Snapshot) string { return fmt.Sprint(snapshot.ID, " ", snapshot.UUID) }

// SetSnapshot labels the store with a snapshot. Its contents may lag behind that, but never lead it.
func (s *Store) SetSnapshot(snapshot *paimon.Snapshot) error { return s.SetLabel(labelOf(snapshot)) }

// Precedes reports whether the store's contents come from the history of a snapshot, which may be nil.
func (s *Store) Precedes(ctx context.Context, table *paimon.Table, snapshot *paimon.Snapshot) (bool, error) {
	var id int64
	label := s.Label()
	_, _ = fmt.Sscan(label, &id) // No snapshot has the id 0.
	labelled, err := table.Snapshot(ctx, id)
	// Another engine's rollback reuses ids, so the uuid decides. Ours starts a new epoch.
	return label == "" || (labelled != nil && snapshot != nil && labelOf(labelled) == label && labelled.Epoch() == snapshot.Epoch()), err
}
