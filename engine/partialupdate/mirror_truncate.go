package partialupdate

import (
	"fmt"
	"slices"

	"merger/engine/sourcerow"
	"merger/internal/value"
)

// A mirror is a stream of changes to a database table whose key is this table's key, and a feed is one SELECT from it.
// A truncate of that database table reaches the merge as one event for each key that it may affect. Such an event is a
// delete, but it leaves no sequence behind: the changes that are older than the truncate are dropped before the merge.

// AdmitTruncate reports whether a truncate removes rows from the table. It fails if the table has no rule for deletes.
func (r *Rules) AdmitTruncate() (bool, error) {
	if r.ignoreDelete {
		return false, nil
	}
	if err := r.checkRetraction(value.Delete); err != nil {
		return false, err
	}
	if r.rowKindColumn >= 0 {
		return false, fmt.Errorf("the table takes the kind of each change from the column %s, which a truncate lacks; "+
			"empty the table with TRUNCATE TABLE", r.fields[r.rowKindColumn].Name)
	}
	return true, nil
}

// MergesAlone reports whether a column takes its values independently of the other columns: it is neither in the key,
// nor in a declared sequence group, nor in a table whose engine is deduplicate.
func (r *Rules) MergesAlone(column int) bool { return r.ungroupedMemberOf[column] != nil }

// Truncation is what a truncate would do to a stored row.
type Truncation struct {
	// Changes is set if folding the truncate may change the row.
	Changes bool
	// HasTable is set if the row records which database table its values come from. Table is then value.Mirror.Table.
	HasTable bool
	Table    uint32
	// Shard is the shard that the row records, or 0.
	Shard value.Shard
}

// CheckTruncate says what the event of a truncate would do to a stored row, which may be a tombstone. It does not
// change the row, whose hidden state may be that of an earlier schema. It must not come between Begin and End.
func (m *RowMerger) CheckTruncate(row *value.Row, event *value.Event) (Truncation, error) {
	m.row = row
	m.keyUnknown = false
	m.clearSlots()
	m.hasHidden = true
	if err := m.rules.layout.decode(row.Hidden, m.slots); err != nil {
		return Truncation{}, err
	}
	var s mirrorState
	if err := m.loadMirrorState(&s, event); err != nil {
		return Truncation{}, err
	}
	if !s.isStored {
		hasSequence := func(column int32) bool { return row.Values[column].Valid && m.rules.IsSequence(int(column)) }
		return Truncation{Changes: s.flags.has(isShown) || slices.ContainsFunc(event.Given, hasSequence)}, nil
	}
	if s.hasRivalsOf(event) {
		own, _, _, err := m.splitShards(&s, event)
		if err != nil || !own.isStored {
			return Truncation{}, err
		}
		s = own.mirrorState
	}
	changes := s.decideTruncate(event).Action != sourcerow.Ignore
	return Truncation{Changes: changes, HasTable: true, Table: s.table, Shard: s.shards.Last}, nil
}

// decideTruncate returns the step for the event of a truncate. A row without the state of its source row counts as
// older.
func (s *mirrorState) decideTruncate(event *value.Event) sourcerow.Step {
	switch {
	case event.Lineage.Shard.Differs(s.shards.Last):
		return sourcerow.Step{Action: sourcerow.Ignore}
	case !s.isStored || s.place.Precedes(PlaceOf(event), true):
		return sourcerow.Step{Action: sourcerow.Remove}
	}
	return s.shift.Truncate(PlaceOf(event))
}

// truncate folds the event of a truncate.
func (m *RowMerger) truncate(s *mirrorState, event *value.Event) (err error) {
	if m.keyUnknown {
		return nil
	}
	anchor := event.Lineage.Mirror.Anchor
	step := s.decideTruncate(event)
	if step.Action == sourcerow.Restore {
		err = m.replaceCurrent(s, step.Restored, event)
	}
	if step.Action != sourcerow.Remove {
		m.storeMirrorState(s, anchor)
		return err
	}
	if s.flags.has(isShown) && m.deleteRemovesWholeRow(event) {
		if err := m.fold(event); err != nil {
			return err
		}
	}
	m.removeValues(event)
	*s = mirrorState{shards: s.shards}
	m.setSlot(m.rules.layout.mirrorSlot(anchor), "")
	if m.isAbandoned() {
		m.clearRow(event)
		m.setSlot(m.rules.layout.expiredSlot, flagSet)
	}
	if m.isVisible() {
		return m.checkRow()
	}
	return nil
}

// deleteRemovesWholeRow reports whether the table's options let a feed's delete remove the values of other sources too.
func (m *RowMerger) deleteRemovesWholeRow(event *value.Event) bool {
	removesRow := func(group *sequenceGroup) bool { return group.removesRow }
	return m.rules.removeOnDelete || slices.ContainsFunc(m.groupsOf(event), removesRow)
}

// isAbandoned reports whether no source has left anything in the row. The values of sequence.field do not count, since
// they belong to no single source.
func (m *RowMerger) isAbandoned() bool {
	r := m.rules
	for column, v := range m.row.Values {
		if v.Valid && !r.isKey(column) && !r.ungrouped.order.HasColumn(column) {
			return false
		}
	}
	for slot, payload := range m.slots {
		if payload == "" || slot == r.layout.timeSlot || slot == r.ungrouped.stampSlot {
			continue
		}
		column := r.fields.IndexOfID(int(r.layout.keys[slot].fieldID))
		if !r.ungrouped.order.HasColumn(column) {
			return false
		}
	}
	return true
}
