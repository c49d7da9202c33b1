package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"go.uber.org/zap"

	"merger/internal/paimon"
)

// fileLog is the SnapshotLog of a table in a file system or an object store. Snapshot N is the file snapshot-N, and a
// commit creates the next file if it is absent.
//
// Creating the file does not prove that the commit has won. Snapshot expiry frees old names, so a writer that has
// stalled can create a stray snapshot: a file with an expired id, which is no part of the table's history. No writer
// ever builds on a stray snapshot.
type fileLog struct {
	table *paimon.Table
	log   *zap.Logger
}

func (l fileLog) Latest(ctx context.Context) (*paimon.Snapshot, error) {
	return l.table.LatestSnapshot(ctx)
}

func (l fileLog) Get(ctx context.Context, id int64) (*paimon.Snapshot, error) {
	return l.table.Snapshot(ctx, id)
}

func (l fileLog) IsLatest(ctx context.Context, snapshot *paimon.Snapshot) (bool, error) {
	if snapshot != nil {
		// Look for the next snapshot, the child, first. Expiry removes a child only after its parent. So if the child
		// is missing and the snapshot is still stored afterwards, the child did not exist yet.
		child, err := l.table.PollSnapshot(ctx, snapshot.ID+1)
		if child != nil || err != nil {
			return false, err
		}
	}
	return l.isStored(ctx, snapshot)
}

// isStored reports whether the snapshot's file still holds that snapshot. For nil, it reports whether the table still
// has no snapshot.
func (l fileLog) isStored(ctx context.Context, snapshot *paimon.Snapshot) (bool, error) {
	if snapshot == nil {
		ids, err := l.table.SnapshotIDs(ctx)
		return err == nil && len(ids) == 0, err
	}
	return l.table.HasSnapshot(ctx, snapshot)
}

func (l fileLog) Commit(ctx context.Context, parent, next *paimon.Snapshot) (Outcome, error) {
	outcome, err := l.create(ctx, parent, next)
	if outcome != Won {
		return outcome, err
	}
	if err := l.table.HintLatest(ctx, next); err != nil {
		l.log.Warn("cannot write the LATEST hint", zap.Error(err))
	}
	return Won, nil
}

func (l fileLog) create(ctx context.Context, parent, next *paimon.Snapshot) (Outcome, error) {
	if parentStored, err := l.isStored(ctx, parent); !parentStored {
		return Lost, err
	}
	if createErr := l.table.PublishSnapshot(ctx, next); createErr != nil {
		// The reply may have been lost. Even "the file exists" may be the answer to the client's own retry.
		stored, err := l.table.Snapshot(ctx, next.ID)
		switch {
		case err != nil:
			return Unknown, errors.Join(createErr, err)
		case stored != nil && stored.UUID != next.UUID:
			// The file holds another snapshot. That could be a stray, created after ours had won and expired. But ours
			// cannot expire before its parent, so if the parent is still stored, ours has lost.
			if parentStored, _ := l.isStored(ctx, parent); parentStored && parent != nil {
				return Lost, nil
			}
		case !errors.Is(createErr, fs.ErrExist):
			// The file may yet appear, or may exist without being durable. A restart goes on from whatever survives.
			return Unknown, createErr
		}
	}
	return l.judge(ctx, parent, next)
}

// judge finds the outcome for a snapshot whose file has been created, by this writer or by another.
//
// A snapshot is part of the history if it has the highest id, or if the next snapshot names it as its parent. After a
// loss the commit's files are deleted, so a loss must be proved by reading the winner. A missing file proves nothing.
func (l fileLog) judge(ctx context.Context, parent, next *paimon.Snapshot) (Outcome, error) {
	stored, err := l.table.Snapshot(ctx, next.ID)
	if err != nil {
		return Unknown, err
	}
	// List after reading. If the id is still the highest then, it cannot have expired before the read.
	ids, err := l.table.SnapshotIDs(ctx)
	switch {
	case err != nil:
		return Unknown, err
	case len(ids) == 0 || ids[len(ids)-1] < next.ID:
		return Unknown, fmt.Errorf("another engine has removed snapshot %d", next.ID)
	case ids[len(ids)-1] > next.ID:
		return l.judgeByChild(ctx, parent, next, stored)
	case stored == nil:
		return Unknown, fmt.Errorf("snapshot %d is listed, but the store says that it is missing", next.ID)
	case stored.UUID == next.UUID:
		return Won, nil
	}
	return Lost, nil
}

// judgeByChild is judge for a table that already has later snapshots than next. The argument stored is what judge has
// read from the file with next's id, or nil if that file was missing.
func (l fileLog) judgeByChild(ctx context.Context, parent, next, stored *paimon.Snapshot) (Outcome, error) {
	storedIsNext := stored != nil && stored.UUID == next.UUID
	child, err := l.table.Snapshot(ctx, next.ID+1)
	if err != nil {
		return Unknown, err
	}
	if child != nil && child.Parent() == next.UUID {
		return Won, nil
	}
	if child != nil && !IsOurs(child) {
		switch {
		case stored == nil || !l.table.Layout.AllowsOtherEngines || !l.isParentOfForeign(ctx, parent, stored, child):
			return Unknown, fmt.Errorf("another engine has committed snapshot %d", child.ID)
		case storedIsNext:
			return Won, nil
		}
		return Lost, nil
	}
	// Next is a stray, or has expired already. Its id is below the highest, so no real snapshot will have that id
	// again, and the file can go.
	if storedIsNext {
		_ = l.table.DeleteSnapshot(ctx, next.ID) // If this fails, snapshot expiry removes the file.
	}
	if child != nil {
		return Lost, nil
	}
	return Unknown, fmt.Errorf("the snapshots around %d expired while it was being committed", next.ID)
}

// isParentOfForeign reports whether stored is the parent of child. The child is another engine's snapshot, and so does
// not name its parent. Two things must hold: the child's row count continues that of stored, and the parent of stored
// has not expired, since expiry frees ids in ascending order.
func (l fileLog) isParentOfForeign(ctx context.Context, parent, stored, child *paimon.Snapshot) bool {
	if child.TotalRecordCount-child.DeltaRecordCount != stored.TotalRecordCount {
		return false
	}
	if parent == nil {
		return true
	}
	parentStored, _ := l.table.HasSnapshot(ctx, parent)
	return parentStored
}
