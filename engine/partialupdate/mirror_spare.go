package partialupdate

import (
	"slices"

	"merger/engine/sourcerow"
	"merger/internal/value"
)

// A mirror is a stream of changes to a database table whose key is this table's key, and a feed is one SELECT from it.
// Under a deferrable constraint, several source rows can have one key for a while. The table has the values of one, the
// current row. Package sourcerow keeps the others as spare rows, and says when one of them becomes the current row.
//
// A spare row is encoded as cells: the values that its feed gives the table. It is "" if it fails the feed's filter.

// changeOf describes a mirrored event to package sourcerow.
func changeOf(event *value.Event) sourcerow.Change {
	mirror := &event.Lineage.Mirror
	return sourcerow.Change{
		Kind:          mirror.Change,
		Place:         PlaceOf(event),
		Transaction:   event.Lineage.Transaction,
		Digest:        mirror.Digest,
		OldDigest:     mirror.OldDigest,
		IsOldRowBlank: mirror.IsOldRowBlank,
		LacksValues:   event.Unchanged,
	}
}

// currentCells encodes the current row.
func (m *RowMerger) currentCells(s *mirrorState) string {
	if !s.flags.has(isShown) {
		return ""
	}
	return value.View(value.AppendCells(nil, m.row.Values))
}

// newCells encodes the new row of an event's change. It takes each unchanged value from the current row.
func (m *RowMerger) newCells(event *value.Event) string {
	if event.Kind.Retracts() {
		return ""
	}
	row := slices.Clone(event.Values)
	for _, column := range event.Given {
		if row[column] == value.Unchanged {
			row[column] = m.row.Values[column]
		}
	}
	return value.View(value.AppendCells(nil, row))
}

// saveSpares gives a step the rows that it asks for.
func (m *RowMerger) saveSpares(s *mirrorState, step sourcerow.Step, event *value.Event) {
	if step.SaveCurrent != nil {
		*step.SaveCurrent = m.currentCells(s)
	}
	if step.SaveNew != nil {
		*step.SaveNew = m.newCells(event)
	}
}

// replaceCurrent gives the table the values of another source row, whatever their sequence. The event has all columns
// of the feed.
func (m *RowMerger) replaceCurrent(s *mirrorState, cells string, event *value.Event) error {
	s.flags.set(isLive, true)
	s.flags.set(isShown, cells != "")
	m.removeValues(event)
	if cells == "" {
		return nil
	}
	row, err := m.decodeCells(cells)
	if err != nil {
		return err
	}
	insert := value.Event{Values: make([]value.Value, len(row)), Given: event.Given, Millis: event.Millis}
	for _, column := range event.Given {
		insert.Values[column] = row[column]
	}
	for _, column := range m.rules.key {
		insert.Values[column] = event.Values[column]
	}
	return m.fold(&insert)
}

// fillGap folds an overtaken event that may concern a row which still exists.
func (m *RowMerger) fillGap(s *mirrorState, group *sequenceGroup, event *value.Event) (err error) {
	change := changeOf(event)
	change.Yields = group.order.IsArrival() || m.compareSequence(group, event) <= 0
	step := s.shift.Decide(s.flags.has(isLive), s.place, &change)
	m.saveSpares(s, step, event)
	switch {
	case step.Action == sourcerow.Ignore:
	case step.Action == sourcerow.Stay:
		m.fillFromOvertaken(s, event)
	case step.Action == sourcerow.Restore:
		err = m.replaceCurrent(s, step.Restored, event)
	case step.Action == sourcerow.Apply && change.Kind != value.Delete:
		err = m.replaceCurrent(s, m.newCells(event), event)
	case s.flags.has(isLive):
		m.removeValues(event)
		s.flags.set(isLive|isShown, false)
	}
	m.rememberSourceRow(s, group, event)
	return err
}
