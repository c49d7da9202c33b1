package paimon

import (
	"context"
	"time"
)

// FirstSnapshotSince returns the id of the first snapshot that was committed at or after a time, or that will be. If
// all snapshots that have not expired are that young, it returns the id of the oldest.
func (t *Table) FirstSnapshotSince(ctx context.Context, at time.Time) (int64, error) {
	older, err := t.snapshotAt(ctx, at.Add(-time.Millisecond))
	if older != nil || err != nil {
		id, _ := older.Next()
		return id, err
	}
	ids, err := t.SnapshotIDs(ctx)
	if len(ids) == 0 {
		return 1, err
	}
	return ids[0], err
}
