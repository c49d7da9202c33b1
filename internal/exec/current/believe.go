package current

import (
	"errors"
	"slices"

	"merger/internal/decode"
	"merger/internal/value"
)

// A copy holds the current rows of one source. It is partial if the table had read the source before the copy was
// begun. The table may then hold what a row has given although the copy has never seen that row. This file takes such
// values back at the row's first change. The retractions (the events that take earlier ones back) have the generation
// 0, which tells the merge rules that they concern no row of the copy. A feed is one SELECT into the table.
//
// A row of a later snapshot is one that the table has already counted, with the same values. So those are taken back.
// The exception is a snapshot that began before the copy did: the table may have read only a part of it.

var errNoOldRow = errors.New("the message lacks its old row, and the table has read this row before it kept a copy " +
	"of the source, so it is unknown what to take back; run the job with --rebuild, or fill a new table")

// believe proposes the retractions for the first change of a key that the copy sees. The change gives the row to.
func (g *giver) believe(to *row) error {
	keeping := g.cause.evaluator.shape.keeping
	isInsert := g.cause.change.Kind == value.Insert
	oldRow := g.wholeOldRow()
	// isEvaluated is set while g.believed holds what the feeds compute from the old row.
	isEvaluated := false
	for feed := range keeping.Feeds {
		needsValues := needsOldValues(g.source.Feeds[feed])
		var err error
		switch {
		case keeping.Feeds[feed].OwnsColumns, oldRow == nil && keeping.OneToOne && !needsValues && !isInsert:
			isEvaluated = false
			err = g.retractStored(to, feed)
		case g.cause.isReread && to.isRevocable():
			g.believed.copyOf(to)
			err = g.retract(&g.believed, to, feed)
		case isInsert:
		case oldRow != nil:
			if !isEvaluated {
				isEvaluated = true
				err = g.evaluateOldRow(oldRow)
			}
			if err == nil {
				err = g.retract(&g.believed, to, feed)
			}
		case needsValues, !to.isLive():
			err = errNoOldRow
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// wholeOldRow returns the message's old row, or nil if the message has none, or only its key.
func (g *giver) wholeOldRow() []value.Value {
	var message decode.Change
	g.takeMessagesOldRow(&message)
	if message.Before == nil || g.cause.change.KeyOnly {
		return nil
	}
	key := g.cause.evaluator.shape.key
	hasPayload := false
	for column, v := range message.Before[:g.source.Width] {
		hasPayload = hasPayload || (v.Valid && !slices.Contains(key.Columns, column))
	}
	if !hasPayload && message.OldRowTest != decode.NeverKeyOnly && len(key.Columns) < g.source.Width {
		return nil
	}
	return message.Before
}

// evaluateOldRow makes g.believed the message's old row.
func (g *giver) evaluateOldRow(oldRow []value.Value) error {
	evaluator := g.cause.evaluator
	g.believed.reset(evaluator.layout)
	for cell, column := range evaluator.shape.keeping.Columns {
		if oldRow[column] == value.Unchanged && g.cause.change.Kind != value.Delete {
			oldRow[column] = g.cause.change.Values[cell]
		}
		if oldRow[column] == value.Unchanged {
			return errNoOldRow
		}
		g.believed.cells[cell] = oldRow[column]
	}
	return evaluator.evaluate(oldRow, g.believed.cells)
}

// retractStored proposes a retraction of whatever the table holds in a feed's columns, under the key of the change.
func (g *giver) retractStored(to *row, feed int) error {
	evaluator := g.cause.evaluator
	g.believed.reset(evaluator.layout)
	copy(g.believed.cells, g.cause.change.Values)
	sourceRow := g.sourceRow(&g.believed)
	for cell := range g.believed.cells {
		g.believed.cells[cell] = value.Cleared
	}
	// If the table's key cannot be computed, nothing can have been stored.
	isComputed := evaluator.keySelectors[feed].Project(sourceRow, g.believed.cells) == nil
	isNull := func(cell int) bool { return !g.believed.cells[cell].Valid }
	if !isComputed || slices.ContainsFunc(evaluator.layout.feeds[feed].keyCells, isNull) {
		return nil
	}
	event := g.eventOf(&g.believed, feed, value.Delete)
	event.KeyOnly = true
	event.Lineage.IsReread = false
	return g.emitRetraction(event, &g.believed, to, feed)
}
