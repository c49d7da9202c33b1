package current

import (
	"errors"
	"fmt"
	"slices"

	"merger/engine/sourcerow"
	"merger/internal/value"
)

// This file applies one change (an insert, an update or a delete of a source's row) to its key's entry in the copy,
// which holds the source's current rows. A change comes as a value.Event whose values are the cells of the row. A stamp
// identifies a change, and says when it took place. A copy is partial if the table had read the source before the copy
// was begun. For a key that a partial copy has never seen, the message's own old row is believed.

var errUpdateOfDeleted = errors.New("the update leaves a value unchanged, but its row has been deleted; replay it " +
	"together with the dead letter that inserts the row again, if there is one")

// badChange is an error that concerns one change only. The change has then had no effect.
type badChange struct{ error }

func (p *pass) applyOrReject(change *value.Event) error {
	shards := p.entry.shards
	err := p.apply(change)
	if bad, isBad := errors.AsType[badChange](err); isBad {
		p.entry.shards = shards
		return p.stage.reject(change.Origin, bad.error)
	}
	return err
}

func (p *pass) apply(change *value.Event) error {
	e := &p.entry
	stamped := p.stampOf(change)
	caused := cause{
		arrival:   p.arrivalOf(change),
		millis:    change.Millis,
		version:   stamped.Version,
		shard:     change.Lineage.Shard,
		change:    change,
		layout:    p.evaluator.layout,
		evaluator: p.evaluator,
		believes:  !e.isKnown && p.description.IsPartial,
	}
	caused.isReread = caused.believes && change.Values[caused.layout.Width+snapshotCell].N > p.description.BegunMillis
	isTruncated := p.precedes(&stamped, caused.shard, caused.arrival)
	wasBelieved := !isTruncated && e.believed != nil && stamped.isBefore(e.believed)
	if p.stage.OnlyProbes != nil && p.stage.OnlyProbes(change.Origin) {
		if wasBelieved {
			p.stage.noteStale(change, false, true)
		}
		return nil
	}
	keepsHistory := p.evaluator.shape.keeping.KeepsHistory
	changesShard := caused.shard.Differs(e.shards.Last)
	if changesShard {
		if err := p.removeIfTruncated(); err != nil || isTruncated {
			return err
		}
	}
	if !p.admitShard(&stamped, caused) {
		p.stage.noteStale(change, false, false)
		return nil
	}
	if !changesShard && !isTruncated && !keepsHistory && e.shift.IsInGap(e.last.Place, stamped.Place) {
		return p.fillGap(&stamped, caused)
	}
	if !changesShard && p.isStale(&stamped, isTruncated) {
		p.stage.noteStale(change, !isTruncated && keepsHistory, wasBelieved)
		return nil
	}
	if p.followsItsInsert(change, &stamped) {
		// If the inserted row waits for values, the row that had them has been ignored as older.
		return p.handOver(&noRow, &stamped, caused)
	}
	if !isTruncated && !changesShard {
		if err := p.removeIfTruncated(); err != nil {
			return err
		}
	}
	isKeyChange := change.Lineage.OtherKey != ""
	if change.Unchanged && !isKeyChange && !e.row.isLive() {
		isUpdate := change.Kind != value.Insert && p.source.UpsertKey == nil
		switch {
		case !isTruncated && e.isKnown && isUpdate && p.stage.Tolerance.MayReject(change.Origin) &&
			!stamped.IsOlder(e.last.Place):
			// The row may have been inserted again by a record that is a dead letter, so this one must not be lost.
			return badChange{errUpdateOfDeleted}
		case isTruncated, e.isKnown && isUpdate:
			// The row has been removed since, so the change is a repeat, or comes late from another partition.
			return nil
		case slices.Contains(change.Values, value.Unchanged):
			return p.applyWithoutValues(caused)
		}
	}

	shift := e.shift
	if changesShard {
		shift = sourcerow.Shift{} // The positions of another database table say nothing about this change.
	}
	described := p.describeChange(&stamped, caused)
	followsDelete := !e.row.isLive() && shift.FollowsDelete(&described)
	step := shift.Decide(e.row.isLive(), e.last.Place, &described)
	if followsDelete || (change.Kind == value.Delete && step.Action != sourcerow.Apply) {
		caused.forgets = caused.layout.isMirrored() && p.giver.hasSequenceInRow()
	}
	removed := e.row
	if err := p.act(step, &stamped, caused); err != nil {
		return err
	}
	if isKeyChange && change.Kind == value.Delete && step.Action != sourcerow.Ignore {
		if err := p.handOver(p.deletedRow(removed, step, change), &stamped, caused); err != nil {
			return err
		}
	}
	e.shift = shift
	if caused.believesOldRow() && !p.evaluator.shape.ownsAllColumns() {
		e.believed = new(stamped)
	}
	e.isKnown = true
	e.last = stamped
	p.isChanged = true
	return nil
}

// isStale reports whether a change must be ignored, because the key has had a newer one.
func (p *pass) isStale(change *stamp, isTruncated bool) bool {
	e := &p.entry
	switch {
	case !e.isKnown:
		return false
	case isTruncated && e.row.isLive() && !p.precedes(&e.last, e.shards.Last, e.row.arrival):
		return true
	case p.stage.Replays:
		return change.isBefore(&e.last)
	case p.evaluator.shape.keeping.KeepsHistory && change.Version.Position != 0 && e.last.Version.Position != 0:
		// A capture tool repeats its changes in order, so the row would end up right. But this table would remember the
		// repeats.
		return change.IsOlder(e.last.Place)
	}
	return change.IsOvertaken(e.last.Place)
}

// followsItsInsert reports whether a change is the delete of an update that the database has sent as a delete and an
// insert, and the insert has come first, from another partition. That happens if the source's key is the same, and a
// column of the record's key has changed.
func (p *pass) followsItsInsert(change *value.Event, stamped *stamp) bool {
	e := &p.entry
	return change.Kind == value.Delete && change.Lineage.OtherKey == value.View(p.key) &&
		e.row.isLive() && e.last.Version == stamped.Version && e.last.Stream != stamped.Stream
}

// replaceRow makes the new row of an insert or an update the key's current row.
func (p *pass) replaceRow(stamped *stamp, caused cause) error {
	previous := p.entry.row
	next := p.rowOf(caused)
	insertsAgain := caused.change.Kind == value.Insert && previous.isLive()
	lineage := &caused.change.Lineage
	changesKey := lineage.OtherKey != "" && (lineage.OtherKey != value.View(p.key) || !previous.isLive())
	if changesKey && slices.Contains(next.cells, value.Unchanged) {
		if err := p.takeOrAwait(next, handoverName(lineage.OtherKey, value.View(p.key), stamped)); err != nil {
			return err
		}
	}
	// Unless the two rows can be compared as they are, complete must find out whether the insert is only a repeat.
	mayRepeatOtherwise := insertsAgain && (previous.layout != next.layout || previous.awaits != "")
	if next.awaits == "" && (caused.change.Unchanged || mayRepeatOtherwise) {
		if err := p.complete(next, previous, insertsAgain); err != nil {
			return err
		}
	}
	if p.changesNothing(stamped, next, insertsAgain) {
		return nil
	}
	return p.become(next, caused)
}

// applyWithoutValues handles a change that leaves a value unchanged, although the copy has no row to take it from.
func (p *pass) applyWithoutValues(caused cause) error {
	next := p.rowOf(caused)
	if p.description.IsPartial {
		// The table may hold the value. The copy cannot, so the key stays unknown to it.
		return p.giver.bypassCopy(next, caused)
	}
	return neverSeen(next)
}

// rowOf returns the row that a change holds.
func (p *pass) rowOf(caused cause) *row {
	next := p.newRow(caused.layout)
	copy(next.cells, caused.change.Values)
	next.arrival = caused.arrival
	return next
}

// complete gives a row the values that its change has left out, and computes its events again.
//
// A row that is inserted again with the same values, as by a second snapshot, also keeps its metadata. It would
// otherwise get a new log position, and so overtake the other rows that feed the same key of the table.
func (p *pass) complete(next, previous *row, insertsAgain bool) error {
	keepsMetadata := insertsAgain && p.hasValues(previous, next.cells)
	sourceRow := p.giver.sourceRow(previous)
	for cell, column := range p.evaluator.shape.keeping.Columns {
		keeps := keepsMetadata && sourceRow[column].Valid
		if cell < next.layout.PhysicalColumns {
			keeps = p.giver.source.isLeftOut(next.cells[cell])
		}
		if keeps && previous.layout != next.layout {
			if err := p.checkNotRenamed(previous, column); err != nil {
				return badChange{err}
			}
		}
		if keeps {
			next.cells[cell] = sourceRow[column]
		}
		sourceRow[column] = next.cells[cell]
	}
	clear(next.cells[len(next.layout.Columns):])
	if previous.awaits != "" && slices.Contains(next.cells, value.Unchanged) {
		next.awaits = previous.awaits
		p.hasKeyChanges = true
		return nil
	}
	if err := p.evaluator.evaluate(sourceRow, next.cells); err != nil {
		return badChange{err}
	}
	return nil
}

// checkNotRenamed fails if a stored row lacks a column of the source, and has one that the source lacks. The user has
// then probably renamed the column, and taking its value for null would lose that value.
func (p *pass) checkNotRenamed(stored *row, column int) error {
	isMoved := func(move cellMove) bool { return move.column == column }
	if !stored.isLive() || slices.ContainsFunc(p.giver.movesOf(stored.layout), isMoved) {
		return nil
	}
	source := p.giver.source
	for _, former := range stored.layout.Columns[:stored.layout.PhysicalColumns] {
		if source.columnOnceNamed(former.Name) < 0 {
			return fmt.Errorf("the change leaves the value of %[1]s unchanged, but the row was stored without that "+
				"column, and with %[2]s, which the source no longer has; if %[2]s has been renamed, set "+
				"'merger.field.%[1]s.also-named' = '%[2]s'; otherwise declare %[2]s again, with "+
				"'merger.field.%[2]s.gone' = 'true'", source.Fields[column].Name, former.Name)
		}
	}
	return nil
}

// hasValues reports whether a stored row agrees with the cells of a change, in the physical columns that both have.
// A value that the stored row still awaits agrees with any.
func (p *pass) hasValues(stored *row, cells []value.Value) bool {
	columns := p.evaluator.shape.keeping.Columns[:p.evaluator.layout.PhysicalColumns]
	return !slices.ContainsFunc(p.giver.movesOf(stored.layout), func(move cellMove) bool {
		cell, isInBoth := slices.BinarySearch(columns, move.column)
		known := move.conversion.Apply(stored.cells[move.cell])
		return isInBoth && known != value.Unchanged && known.Stored() != cells[cell].Stored()
	})
}

// changesNothing reports whether the table has nothing to learn from the key's next row.
func (p *pass) changesNothing(stamped *stamp, next *row, insertsAgain bool) bool {
	current := p.entry.row
	if current.layout != next.layout || next.awaits != "" || !slices.Equal(current.physical(), next.physical()) {
		return false
	}
	if p.evaluator.shape.keeping.KeepsHistory {
		return insertsAgain || (stamped.Version.Position != 0 && stamped.Version == p.entry.last.Version)
	}
	// A layout without events does not tell whether the query has changed.
	isSettled := next.isRevocable() || len(p.source.Feeds) == 0
	return isSettled && (insertsAgain || slices.Equal(current.cells, next.cells))
}
