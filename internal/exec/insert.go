package exec

import (
	"context"
	"fmt"
	"time"

	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/plan"
	"merger/internal/source/connector"
	"merger/internal/value"
	"merger/sink/keyless"
)

// InsertValues adds the rows of an INSERT INTO … VALUES to a sorter, as events that a commit will merge into the
// table's rows. It takes only the rows for whose index include returns true. That index also becomes the event's
// Origin.Offset, where an event from Kafka has its record's offset.
//
// Each row passes through a Feed, as a streaming job's rows do, so the table's merge rules treat it as they would a
// source's record.
func InsertValues(table *catalog.Table, insert *plan.Insert, include func(row int) bool, output *lsm.Sorter) error {
	fold := newFoldInput(table, output)
	emit := func(event *value.Event) error {
		if err := fold.add(event); err != nil {
			return err
		}
		return fold.router.CheckPartition()
	}
	noSource := &connector.Connector{}
	for i, row := range plan.Branches(insert.Input) {
		if !include(i) {
			continue
		}
		feed := NewFeed(FeedOptions{
			Table:      table,
			Filter:     row.Filter,
			Outputs:    plan.Outputs(row.Columns),
			DropsNulls: insert.DropsNulls,
			Source:     noSource,
			Emit:       emit,
		})
		err := feed.Retract(&decode.Change{Kind: value.Insert}, value.Origin{Offset: int64(i)}, time.Now().UnixMilli())
		if err == nil {
			err = feed.Add()
		}
		if err != nil {
			return fmt.Errorf("row %d: %w", i+1, err)
		}
	}
	return fold.flush()
}

// InsertQuery adds the rows of an INSERT's query to the draft (an uncommitted change) of a table without a key, and
// returns their number.
func InsertQuery(ctx context.Context, draft *keyless.Draft, insert *plan.Insert, query QueryFunc) (int64, error) {
	fields := insert.Target.Fields()
	return draft.Insert(ctx, func(visit Visitor) error {
		return query(ctx, insert.Input, func(row []value.Value) error {
			if insert.DropsNulls && keyless.CheckNulls(fields, row) != nil {
				return nil //nolint:nilerr // The session asks to drop such rows.
			}
			return visit(row)
		})
	})
}
