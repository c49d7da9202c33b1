package current

import (
	"slices"

	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/plan"
	"merger/internal/value"
)

// A feed is one SELECT from a source into a table. It turns the source's changes into events: rows on their way to the
// table. This file runs the feeds during a commit, for the rows whose events the copy (the source's stored current
// rows) does not hold. The table merges such events by Paimon's rules. That happens in two cases:
//
//   - The copy only completes the changes, with their old rows and the values that they leave out.
//   - The table has read the row before the copy was begun, so that only the message knows the old row.

// bypassCopy gives the table the events of a change as its message has it.
func (g *giver) bypassCopy(next *row, caused cause) error {
	g.cause = caused
	if err := g.runFeeds(&row{}, next, true); err != nil {
		g.output.Withdraw()
		return badChange{err}
	}
	return g.output.Accept()
}

// runFeeds proposes the retractions for a step from one row to the next, and if adds is set, the new row's events.
func (g *giver) runFeeds(from, to *row, adds bool) error {
	if g.feeds == nil {
		for _, options := range g.source.Feeds {
			options.Emit = g.emitChecked
			g.feeds = append(g.feeds, exec.NewFeed(options))
		}
	}
	change := g.changeOf(from, to)
	for _, feed := range g.feeds {
		if err := feed.Retract(&change, g.cause.arrival.Origin, g.cause.millis); err != nil {
			return err
		}
	}
	if !adds && to.isLive() {
		return nil
	}
	for _, feed := range g.feeds {
		if err := feed.Add(); err != nil {
			return err
		}
	}
	return nil
}

func (g *giver) emitChecked(event *value.Event) error {
	g.router.Route(event.Values)
	if err := g.router.CheckPartition(); err != nil {
		return err
	}
	g.emit(event)
	return nil
}

// changeOf returns the change that takes a key from one row to the next.
func (g *giver) changeOf(from, to *row) decode.Change {
	change := decode.Change{Kind: value.Insert}
	keyedBy := g.cause.layout
	switch {
	case g.cause.believesOldRow():
		change.Kind = value.UpdateAfter
		change.KeyOnly = g.cause.change.KeyOnly
		g.takeMessagesOldRow(&change)
	case from.isLive() && !from.isRevocable():
		change.Kind = value.UpdateAfter
		change.Before = g.withNewMetadata(g.fill(g.oldRow, from))
		keyedBy = from.layout
	}
	// A sum must take back exactly the believed value, since other sources may have added to it.
	mustBelieve := g.cause.believes && change.Before != nil && slices.ContainsFunc(g.source.Feeds, needsOldValues)
	if to.isLive() {
		change.Row = g.withNewMetadata(g.fill(g.newRow, to))
	} else {
		change.Kind = value.Delete
		change.Row = change.Before
		change.Before = nil
	}
	change.Unchanged = slices.Contains(change.Row, value.Unchanged) || slices.Contains(change.Before, value.Unchanged)
	if keyedBy != nil && keyedBy.MirrorKey != nil && !mustBelieve {
		change.Key = g.mirrorKey(keyedBy)
	}
	return change
}

func needsOldValues(feed exec.FeedOptions) bool {
	return slices.ContainsFunc(feed.Outputs, func(output plan.Output) bool {
		return feed.Table.Rules.NeedsOldValues([]int{output.Column})
	})
}

// takeMessagesOldRow sets a change's old row to what Encoder.appendOldRow has encoded, if anything.
func (g *giver) takeMessagesOldRow(change *decode.Change) {
	encoded := g.cause.change.Values[g.cause.layout.Width+oldRowCell]
	if !encoded.Valid {
		return
	}
	clear(g.oldRow)
	value.ReadCells(value.Bytes(encoded.S[1:]), g.oldRow, nil)
	change.OldRowTest = decode.OldRowTest(encoded.S[0])
	change.Before = g.oldRow
}

// mirrorKey returns the source's key that a layout names.
func (g *giver) mirrorKey(of *layout) *decode.SourceKey {
	if g.mirrorKeys[of.number] == nil {
		key := &decode.SourceKey{Columns: g.source.Fields.Indexes(of.MirrorKey)}
		for _, column := range key.Columns {
			if column < 0 {
				return nil
			}
			key.Fields = append(key.Fields, g.source.Fields[column])
		}
		g.mirrorKeys[of.number] = key
	}
	return g.mirrorKeys[of.number]
}

// sourceRow returns a stored row as a row of the source, which is valid until the giver's next call. The columns that
// the stored row lacks are null.
func (g *giver) sourceRow(stored *row) []value.Value { return g.fill(g.newRow, stored) }

func (g *giver) fill(sourceRow []value.Value, stored *row) []value.Value {
	clear(sourceRow)
	if !stored.isLive() {
		return sourceRow
	}
	for _, move := range g.movesOf(stored.layout) {
		sourceRow[move.column] = move.conversion.Apply(stored.cells[move.cell])
	}
	return sourceRow
}

// withNewMetadata gives a row of the source the metadata of the current change, such as its log position.
func (g *giver) withNewMetadata(sourceRow []value.Value) []value.Value {
	if g.cause.change == nil {
		return sourceRow
	}
	for _, move := range g.movesOf(g.cause.layout) {
		if move.column >= g.source.Width {
			sourceRow[move.column] = g.cause.change.Values[move.cell]
		}
	}
	return sourceRow
}

func (g *giver) movesOf(of *layout) []cellMove {
	moves, isKnown := g.moves[of.number]
	if !isKnown {
		moves = of.movesInto(g.source.Fields)
		g.moves[of.number] = moves
	}
	return moves
}
