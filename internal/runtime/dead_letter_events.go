package runtime

import (
	"context"

	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink"
)

// A dead letter is a record of a source that a table could not take. It is stored in a separate table. An event is a
// row bound for a table, computed from a source's record.

// UnmergedEvents returns the events that a dead letter holds because they could not be merged into the stored rows of
// their keys. They are converted to the table's present columns.
func UnmergedEvents(
	ctx context.Context, table *catalog.Table, deadLetter *deadletter.DeadLetter,
) ([]*value.Event, error) {
	if len(deadLetter.Detail.Events) == 0 {
		return nil, nil
	}
	written, err := table.SchemaAt(ctx, deadLetter.Detail.SchemaID)
	if err != nil {
		return nil, err
	}
	var events []*value.Event
	for _, kept := range deadLetter.Detail.Events {
		event, err := kept.Restore(written.Fields, table.Schema.Fields)
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}

// RowKey returns the encoded key of a row, for use in a map.
func RowKey(table *catalog.Table, row []value.Value) string {
	fields := table.Schema.Fields
	return string(value.AppendKey(nil, fields, fields.Indexes(table.Key), row))
}

// LoadDeadLetters finds the separate table that stores the dead letters of the given table. It returns that separate
// table and its state at its newest snapshot.
func LoadDeadLetters(ctx context.Context, of *catalog.Table) (*catalog.Table, *paimon.State, error) {
	deadLetters, _, err := sink.FindDeadLetters(ctx, of)
	if err != nil {
		return nil, nil, err
	}
	state, err := deadLetters.LoadLatest(ctx)
	return deadLetters, state, err
}
