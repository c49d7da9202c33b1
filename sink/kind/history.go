package kind

import (
	"context"
	"fmt"

	"merger/engine/lsm"
	"merger/internal/paimon"
)

// Local state is a cache of the table on the local disk. It is labelled with a snapshot, and its contents may lag
// behind that snapshot, but are never ahead of it. So the label must be set before the contents change.

// Label labels local state with a snapshot.
func Label(local *lsm.State, snapshot *paimon.Snapshot) error {
	return local.SetLabel(labelOf(snapshot))
}

func labelOf(snapshot *paimon.Snapshot) string { return fmt.Sprint(snapshot.ID, " ", snapshot.UUID) }

// InHistory reports whether local state is empty, or is labelled with a snapshot of the same history as the given one:
// the labelled snapshot is still stored, and no rollback lies between the two. The given snapshot may be nil. Any other
// local state must be reset.
func InHistory(ctx context.Context, local *lsm.State, table *paimon.Table, snapshot *paimon.Snapshot) (bool, error) {
	label := local.Label()
	if label == "" {
		return true, nil
	}
	var id int64
	_, _ = fmt.Sscan(label, &id) // A damaged label gives the id 0, which no snapshot has.
	labelled, err := table.Snapshot(ctx, id)
	if labelled == nil || snapshot == nil {
		return false, err
	}
	// Another engine's rollback reuses snapshot ids, which the UUID reveals. merger's own rollback reuses no id, but
	// gives all snapshots from then on a new Epoch.
	return labelOf(labelled) == label && labelled.Epoch() == snapshot.Epoch(), nil
}
