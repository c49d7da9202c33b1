package paimon

import (
	"cmp"
	"context"
	"fmt"
	"sort"
	"time"
)

// Version selects a snapshot, which is the table as of one commit: by its id, by a name that it has been given (a tag),
// or by a time. At most one field is set. The zero Version selects the newest snapshot.
type Version struct {
	ID  int64
	Tag string
	// Time selects the snapshot that was the newest at that time.
	Time time.Time
}

// IsLatest reports whether v is the zero Version.
func (v Version) IsLatest() bool { return v == Version{} }

// LoadAt reads the list of the files in the snapshot that v selects.
func (t *Table) LoadAt(ctx context.Context, v Version) (*State, error) {
	if v.IsLatest() {
		return t.LoadLatest(ctx)
	}
	snapshot, err := v.Find(ctx, t)
	if err != nil {
		return nil, err
	}
	return t.Load(ctx, snapshot)
}

// Find returns the snapshot that v selects, and fails if there is none. The exception is the zero Version in a table
// without snapshots, for which Find returns nil.
func (v Version) Find(ctx context.Context, t *Table) (s *Snapshot, err error) {
	const snapshotsHint = "; its $snapshots table lists those that have not expired"
	var missing string
	switch {
	case v.Tag != "":
		s, err = t.Tag(ctx, v.Tag)
		missing = "tag " + v.Tag + "; its $tags table lists them"
	case v.ID != 0:
		s, err = t.Snapshot(ctx, v.ID)
		missing = fmt.Sprint("snapshot ", v.ID, snapshotsHint)
	case !v.Time.IsZero():
		s, err = t.snapshotAt(ctx, v.Time)
		missing = "snapshot as old as " + v.Time.UTC().Format(time.RFC3339Nano) + snapshotsHint
	default:
		return t.LatestSnapshot(ctx)
	}
	if s == nil && err == nil {
		err = fmt.Errorf("%s has no %s", t.Location(), missing)
	}
	return s, err
}

// snapshotAt finds, by binary search, the snapshot that was the newest at a time. It returns nil if all snapshots are
// newer than that time.
func (t *Table) snapshotAt(ctx context.Context, at time.Time) (*Snapshot, error) {
	ids, err := t.SnapshotIDs(ctx)
	later := sort.Search(len(ids), func(i int) bool {
		s, readErr := t.Snapshot(ctx, ids[i])
		err = cmp.Or(err, readErr)
		return s != nil && s.TimeMillis > at.UnixMilli()
	})
	if err != nil || later == 0 {
		return nil, err
	}
	return t.Snapshot(ctx, ids[later-1])
}
