package current

import (
	"math"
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
	if len(g.source.Feeds) == 0 {
		return nil
	}
	if g.feeds == nil {
		for _, options := range g.source.Feeds {
			options.Emit = g.emitChecked
			g.feeds = append(g.feeds, exec.NewFeed(options))
		}
	}
	if g.cause.forgets && g.table.Rules.TakesMirrored() {
		if hasForgotten, err := g.forget(from, to); err != nil || (hasForgotten && !to.isLive()) {
			return err
		}
	}
	if err := g.retractAll(g.changeOf(from, to)); err != nil {
		return err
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

func (g *giver) retractAll(change decode.Change) error {
	if g.cause.shard.HasOwnRows() {
		change.Shard = g.cause.shard
	}
	for _, feed := range g.feeds {
		if err := feed.Retract(&change, g.cause.arrival.Origin, g.cause.millis); err != nil {
			return err
		}
	}
	return nil
}

// forget removes what a key has given the table, and leaves no sequence that could make the key's next row stale. It
// reports false, and does nothing, unless the table takes the key's events as those of a mirror.
func (g *giver) forget(from, to *row) (bool, error) {
	keyed := from
	if !keyed.isLive() {
		keyed = to
	}
	if !keyed.layout.isMirrored() {
		return false, nil
	}
	g.isForgetting = true
	defer func() { g.isForgetting = false }()
	return true, g.retractAll(decode.Change{
		Kind:    value.Delete,
		Row:     g.fill(g.oldRow, keyed),
		KeyOnly: true,
		Key:     g.mirrorKey(keyed.layout),
		// The copy has decided that the row goes, so the table must not weigh the versions again.
		Version: value.Version{Millis: math.MaxInt64},
	})
}

// hasSequenceInRow reports whether a sequence field of the table is computed from the source's physical columns.
func (g *giver) hasSequenceInRow() bool {
	isPhysical := func(column int) bool { return column < g.source.Width }
	for _, feed := range g.source.Feeds {
		for _, output := range feed.Outputs {
			if g.table.Rules.IsSequence(output.Column) && slices.ContainsFunc(output.Reads, isPhysical) {
				return true
			}
		}
	}
	return false
}

func (g *giver) emitChecked(event *value.Event) error {
	event.Lineage.Mirror.Truncates = g.isForgetting
	g.router.Route(event.Values)
	if err := g.router.CheckPartition(); err != nil {
		return err
	}
	g.emit(event)
	return nil
}

// changeOf returns the change that takes a key from one row to the next.
func (g *giver) changeOf(from, to *row) decode.Change {
	if g.cause.deletesFromMirror() && !to.isLive() && (!from.isLive() || from.layout.isMirrored()) {
		return g.messagesDelete()
	}
	change := decode.Change{Kind: value.Insert, Version: g.cause.version}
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

// messagesDelete returns the current delete as its message has it. Its old row does not decide what is retracted, but
// the table compares that row's sequence fields with the stored ones.
func (g *giver) messagesDelete() decode.Change {
	cells := g.cause.change.Values
	traits := cells[g.cause.layout.Width+oldRowTraitsCell].N
	sourceRow := g.fill(g.newRow, &row{layout: g.cause.layout, cells: cells})
	return decode.Change{
		Kind:            value.Delete,
		Row:             sourceRow,
		Key:             g.mirrorKey(g.cause.layout),
		KeyOnly:         g.cause.change.KeyOnly,
		Unchanged:       slices.Contains(sourceRow, value.Unchanged),
		OldRowTest:      decode.OldRowTest(traits & oldRowTestBits),
		OldRowMayBeFake: traits&mayBeFakeBit != 0,
		Version:         g.cause.version,
	}
}

func needsOldValues(feed exec.FeedOptions) bool {
	return slices.ContainsFunc(feed.Outputs, func(output plan.Output) bool {
		return feed.Table.Rules.NeedsOldValues([]int{output.Column})
	})
}

// takeMessagesOldRow sets a change's old row to what Encoder.appendOldRow has encoded, if anything.
func (g *giver) takeMessagesOldRow(change *decode.Change) {
	extra := g.cause.change.Values[g.cause.layout.Width:]
	if !extra[oldRowCell].Valid {
		return
	}
	clear(g.oldRow)
	value.ReadCells(value.Bytes(extra[oldRowCell].S), g.oldRow, nil)
	change.OldRowTest = decode.OldRowTest(extra[oldRowTraitsCell].N & oldRowTestBits)
	change.Before = g.oldRow
}

// mirrorKey returns the source's key that a layout names.
func (g *giver) mirrorKey(of *layout) *decode.SourceKey {
	if g.mirrorKeys[of.number] == nil {
		key := &decode.SourceKey{}
		for _, name := range of.MirrorKey {
			column := g.source.columnOnceNamed(name)
			if column < 0 {
				return nil
			}
			key.Columns = append(key.Columns, column)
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
		moves = of.movesInto(g.source)
		g.moves[of.number] = moves
	}
	return moves
}
