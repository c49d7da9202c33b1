package exec

import (
	"merger/internal/catalog"
	"merger/internal/value"
)

// RemovalOf returns the event that RemoveTruncated would give one stored row of a table, or nil if it would give none.
func (t *Truncate) RemovalOf(table *catalog.Table, row *value.Row) (*value.Event, error) {
	scan := newTruncateScan(t, table)
	effect, err := table.Rules.NewRowMerger().CheckTruncate(row, &scan.removal)
	if err != nil || !effect.Changes || !scan.concerns(row, effect) {
		return nil, err
	}
	for _, column := range scan.key {
		scan.removal.Values[column] = row.Values[column]
	}
	return &scan.removal, nil
}
