package sink

import (
	"context"
	"slices"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// A change of the table's definition rewrites nothing. Files and local rows carry the id of theirs, and are upgraded as
// they are read.

func (s *Sink) upgradeFrom(ctx context.Context, id int64) (*partialupdate.Upgrade, error) {
	if id > s.table.Schema.ID {
		return nil, s.disagree("a row is of version %d of the definition, which it lacks", id)
	}
	return s.upgrades.From(id, func() ([]*schema.Table, error) { return s.table.SchemasFrom(ctx, id) })
}

func (s *Sink) newRows(ctx context.Context, id paimon.BucketID) *lsm.Rows {
	var old []value.Value
	return s.store.NewRows(id, s.table.Schema.ID, func(from int64, cells []byte, row *value.Row) (bool, error) {
		upgrade, err := s.upgradeFrom(ctx, from)
		if err != nil {
			return false, err
		}
		old = slices.Grow(old[:0], upgrade.Columns.Width)[:upgrade.Columns.Width]
		if !value.DecodeCells(cells, old) {
			return false, nil
		}
		upgrade.Columns.Apply(row.Values, old)
		return true, upgrade.Hidden(row)
	})
}

// mergeRuns is Table.MergeRuns with hidden state upgraded too.
func (s *Sink) mergeRuns(ctx context.Context, id paimon.BucketID, runs []paimon.Run, vectors paimon.Vectors, pinned int64,
	visit func(key []byte, row *value.Row, masked bool) error,
) error {
	var copied value.Row
	return s.table.MergeRuns(ctx, id, runs, vectors, pinned, func(r paimon.Merged) error {
		if r.SchemaID == s.table.Schema.ID || r.Hidden == "" {
			return visit(r.Key, r.Row, r.Masked)
		}
		upgrade, err := s.upgradeFrom(ctx, r.SchemaID)
		if err != nil {
			return err
		}
		copied = value.Row{Values: append(copied.Values[:0], r.Values...), Hidden: r.Hidden, Sequence: r.Sequence, Kind: r.Kind}
		if err := upgrade.Hidden(&copied); err != nil {
			return err
		}
		return visit(r.Key, &copied, r.Masked)
	})
}
