package checkpoint

import (
	"context"

	"merger/internal/paimon"
)

// SnapshotLog is a table's history: a chain of snapshots with consecutive ids. It lets only one snapshot follow each
// parent, and the safety of the commit protocol rests on that alone.
type SnapshotLog interface {
	// Latest returns a snapshot that was the latest at some moment during the call, or nil if the table has none.
	Latest(ctx context.Context) (*paimon.Snapshot, error)
	// IsLatest reports whether Latest would return the snapshot, which may be nil. It is cheaper than Latest. A wrong
	// answer costs only time, since Commit checks again.
	IsLatest(ctx context.Context, snapshot *paimon.Snapshot) (bool, error)
	// Get returns the snapshot with an id, or nil if that snapshot has expired or has never existed.
	Get(ctx context.Context, id int64) (*paimon.Snapshot, error)
	// Commit tries to make next the child of parent. The parent of a table's first snapshot is nil. Commit returns no
	// error with Won, and the cause with Unknown. With Lost, it returns an error only if it failed before it tried to
	// publish next.
	Commit(ctx context.Context, parent, next *paimon.Snapshot) (Outcome, error)
}

// Outcome is how an attempt to publish a snapshot has ended.
type Outcome uint8

const (
	// Unknown means that the snapshot may be part of the table, now or later. Its files must not be deleted.
	Unknown Outcome = iota
	// Won means that the snapshot is part of the table.
	Won
	// Lost means that the snapshot is not part of the table, and never will be.
	Lost
)
