package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"merger/internal/paimon"
)

// outcome is how an attempt to publish a snapshot ended.
type outcome uint8

const (
	// unknown: the snapshot may be part of the table, so none of its files may be deleted.
	unknown outcome = iota
	won
	// lost: the snapshot is not part of the table, and never will be.
	lost
)

// publish tries to make next the child of parent, which is nil for a table's first snapshot.
func publish(ctx context.Context, table *paimon.Table, parent, next *paimon.Snapshot) (outcome, error) {
	if intact, err := stands(ctx, table, parent); !intact {
		return lost, err
	}
	publishErr := table.PublishSnapshot(ctx, next)
	if publishErr != nil {
		// The reply may have been lost, or "it exists" may answer our own retry.
		stored, err := table.Snapshot(ctx, next.ID)
		switch {
		case stored == nil:
			return unknown, errors.Join(publishErr, err)
		case stored.UUID != next.UUID:
			return lost, nil
		case !errors.Is(publishErr, fs.ErrExist):
			// It is there, but may not be durable. A restart goes on from whatever survives.
			return unknown, publishErr
		}
	}
	if intact, err := stands(ctx, table, parent); intact {
		return won, nil
	} else if err != nil {
		return unknown, err
	}
	return judgeOrphan(ctx, table, next)
}

// stands reports whether a snapshot is still the one under its id. For no snapshot, it reports whether the table's
// history still starts at 1.
func stands(ctx context.Context, table *paimon.Table, s *paimon.Snapshot) (bool, error) {
	if s == nil {
		ids, err := table.SnapshotIDs(ctx)
		return err == nil && (len(ids) == 0 || ids[len(ids)-1] == int64(len(ids))), err
	}
	stored, err := table.Snapshot(ctx, s.ID)
	return stored != nil && stored.UUID == s.UUID, err
}

// judgeOrphan settles a snapshot whose parent went while it was being created. Either it won and expiry was quick, or
// its writer had stalled for so long that expiry had freed the name.
func judgeOrphan(ctx context.Context, table *paimon.Table, s *paimon.Snapshot) (outcome, error) {
	child, err := table.Snapshot(ctx, s.ID+1)
	if err != nil {
		return unknown, err
	}
	if child != nil && child.Properties[parentProperty] == s.UUID {
		return won, nil
	}
	if child != nil {
		return lost, table.DeleteSnapshot(ctx, s.ID)
	}
	latest, err := table.LatestSnapshot(ctx)
	if err == nil && latest != nil && latest.ID > s.ID+1 {
		err = table.DeleteSnapshot(ctx, s.ID) // It lies below a gap, so it is no part of what is retained.
	}
	return unknown, errors.Join(fmt.Errorf("snapshots around %d went while it was being committed", s.ID), err)
}
