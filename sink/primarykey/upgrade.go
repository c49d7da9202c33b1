package primarykey

import (
	"context"
	"slices"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/paimon"
	"merger/internal/value"
)

// A change of the table's definition rewrites no rows. Data files and local rows (the writer's cache of the table in
// Pebble) carry the id of the schema under which they were written, and their rows are upgraded to the current schema
// as they are read.

func (w *Writer) upgradeFrom(ctx context.Context, schemaID int64) (*partialupdate.Upgrade, error) {
	if schemaID > w.table.Schema.ID {
		return nil, w.disagree("a local row is of schema version %d, which the table lacks", schemaID)
	}
	return w.table.Upgrade(ctx, schemaID)
}

// newRows opens the local rows of a bucket. Rows of an older schema are upgraded as they are found.
func (w *Writer) newRows(ctx context.Context, id paimon.BucketID) *lsm.Rows {
	var oldValues []value.Value
	return w.local.NewRows(id, w.table.Schema.ID, func(schemaID int64, cells []byte, row *value.Row) (bool, error) {
		upgrade, err := w.upgradeFrom(ctx, schemaID)
		if err != nil {
			return false, err
		}
		width := upgrade.Columns.Width
		oldValues = slices.Grow(oldValues[:0], width)[:width]
		if !value.DecodeCells(cells, oldValues) {
			return false, nil
		}
		upgrade.Columns.Apply(row.Values, oldValues)
		return true, upgrade.UpgradeHidden(row)
	})
}

// mergeRuns is like paimon.Table.MergeRuns, which upgrades the columns, but also upgrades the hidden merge state, which
// the merge rules store with each row beside its columns.
func (w *Writer) mergeRuns(
	ctx context.Context, id paimon.BucketID, runs []paimon.SortedRun, vectors paimon.DeletionVectors, pinned int64,
	visit func(key []byte, row *value.Row, markedDeleted bool) error,
) error {
	var upgraded value.Row
	return w.table.MergeRuns(ctx, id, runs, vectors, pinned, func(stored paimon.MergedRow) error {
		if stored.SchemaID == w.table.Schema.ID || stored.Hidden == "" {
			return visit(stored.Key, stored.Row, stored.Deleted)
		}
		upgrade, err := w.upgradeFrom(ctx, stored.SchemaID)
		if err != nil {
			return err
		}
		values := append(upgraded.Values[:0], stored.Values...)
		upgraded = value.Row{Values: values, Hidden: stored.Hidden, Sequence: stored.Sequence, Kind: stored.Kind}
		if err := upgrade.UpgradeHidden(&upgraded); err != nil {
			return err
		}
		return visit(stored.Key, &upgraded, stored.Deleted)
	})
}
