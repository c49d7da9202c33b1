package current

import (
	"errors"
	"slices"

	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/exec"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/value"
)

// A feed is one SELECT from a source into a table, and computes an event (a row on its way to the table) from a source
// row. A stored row of the source is a list of cells: the source's columns, and then what the feeds have computed.

// evaluator computes the cells of a row that hold the feeds' events. It serves one goroutine.
type evaluator struct {
	shape     *shape
	table     *catalog.Table
	layout    *layout
	selectors []*exec.Selector
	// keySelectors compute only the cells of the table's key.
	keySelectors []*exec.Selector
	// router is nil unless the table has partitions.
	router *paimon.Router
	event  value.Event
}

func newEvaluator(s *shape, l *layout, table *catalog.Table) *evaluator {
	e := &evaluator{shape: s, table: table, layout: l}
	e.event.Values = make([]value.Value, len(table.Schema.Fields))
	if len(table.Schema.PartitionKeys) > 0 {
		e.router = table.NewRouter()
	}
	for i := range l.feeds {
		feed := &s.source.Feeds[i]
		var computed, key []plan.Output
		for j, output := range feed.Outputs {
			output.Column = l.Feeds[i].OutputCells[j]
			if output.Column >= len(l.Columns) {
				computed = append(computed, output)
			}
			if slices.Contains(l.feeds[i].keyCells, output.Column) {
				key = append(key, output)
			}
		}
		e.keySelectors = append(e.keySelectors, exec.NewSelector(nil, key))
		e.selectors = append(e.selectors, exec.NewSelector(feed.Filter, computed))
	}
	return e
}

// evaluate fills the computed cells, which must be null, from a complete row of the source. The other cells must hold
// that row's columns. It fails if the table cannot take an event.
func (e *evaluator) evaluate(sourceRow, cells []value.Value) error {
	for i, selector := range e.selectors {
		passes, err := selector.Apply(sourceRow, cells)
		if err != nil {
			return err
		}
		feed := &e.layout.feeds[i]
		if passes {
			passes, err = e.admit(feed, cells, e.shape.source.Feeds[i].DropsNulls)
		}
		if err != nil {
			return &exec.RefusalError{Table: e.table.Name, Err: err}
		}
		if !passes {
			cells[feed.DroppedCell] = value.Bool(true)
		}
	}
	return nil
}

// admit reports whether the table takes a feed's event.
func (e *evaluator) admit(feed *feedLayout, cells []value.Value, dropsNulls bool) (bool, error) {
	feed.all.fill(&e.event, cells)
	admitted, err := e.table.Rules.Admit(&e.event)
	if dropsNulls && errors.Is(err, partialupdate.ErrNull) {
		return false, nil
	}
	if !admitted || e.router == nil {
		return admitted, err
	}
	e.router.Route(e.event.Values)
	return true, e.router.CheckPartition()
}
