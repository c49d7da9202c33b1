package exec

import (
	"time"

	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/decode"
	"merger/internal/plan"
	"merger/internal/source/connector"
	"merger/internal/value"
)

// InsertByKey is InsertValues for the rows of an INSERT's query, which read visits. It returns their number.
func InsertByKey(
	table *catalog.Table, insert *plan.Insert, read func(Visitor) error, output *lsm.Sorter,
) (rows int64, err error) {
	fold := newFoldInput(table, output)
	feed := NewFeed(FeedOptions{
		Table:      table,
		Outputs:    plan.Outputs(plan.ColumnsOf(insert.Input.Fields())),
		DropsNulls: insert.DropsNulls,
		Source:     &connector.Connector{},
		Emit: func(event *value.Event) error {
			if err := fold.add(event); err != nil {
				return err
			}
			return fold.router.CheckPartition()
		},
	})
	now := time.Now().UnixMilli()
	change := &decode.Change{Kind: value.Insert}
	err = read(func(row []value.Value) error {
		change.Row = row
		if err := feed.Retract(change, value.Origin{Offset: rows}, now); err != nil {
			return err
		}
		rows++
		return feed.Add()
	})
	if err != nil {
		return 0, err
	}
	return rows, fold.flush()
}
