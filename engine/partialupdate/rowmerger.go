package partialupdate

import (
	"fmt"
	"slices"

	"merger/engine/sourcerow"
	"merger/internal/value"
)

// An event is a row on its way to the table. It is an add (an insert, +I, or the new row of an update, +U) or a
// retraction (the old row of an update, -U, or a delete, -D). To fold an event is to merge it into the stored row of
// its key.
//
// A sequence group is a set of columns that are updated together, in the order of the events' sequences: their values
// in the group's sequence fields. A row's hidden state is what the merge stores beside the columns, in order to handle
// events that arrive out of sequence. An invisible row is stored, but readers do not see it.

// RowMerger folds events into the row of one key at a time. For each key, call Begin, then Fold for each event, then
// End. Events whose role is revocable must be folded after the others, and Settle must follow them. It serves one
// goroutine.
type RowMerger struct {
	rules *Rules
	// row is the caller's row, which is changed in place.
	row *value.Row
	// keyUnknown is set while the key has neither a stored row nor an event that has been folded.
	keyUnknown bool
	// slots holds the row's hidden state, decoded.
	slots []string
	// hasHidden is false only if all slots are empty. Most rows have no hidden state, and the work on the slots is then
	// skipped.
	hasHidden bool
	// encodedHidden is the memory behind the hidden state that End puts into the row.
	encodedHidden []byte
	// groupsWithValues lists the sequence groups that the table declares and for which the current event has a value.
	groupsWithValues []*sequenceGroup
	// eventGroups lists those of them to which the event is applied. It must have a sequence for the group, and be
	// newer than any values that an SQL DELETE has removed from the group.
	eventGroups []*sequenceGroup
	tally       Tally
	// rowCheck is nil unless the rules come from WithRowCheck.
	rowCheck func(row []value.Value) error
	// hasRowChecks is set if checkRow can fail.
	hasRowChecks bool

	// isUnsettled is set between a revocable event and Settle. Only then is unsettled valid.
	isUnsettled bool
	unsettled   unsettled
	provenances provenanceEncoder

	mirror mirrorScratch
}

// NewRowMerger returns a RowMerger for one goroutine.
func (r *Rules) NewRowMerger() *RowMerger {
	m := &RowMerger{rules: r, slots: make([]string, len(r.layout.keys)), tally: make(Tally, len(r.declared)+1)}
	if r.newRowCheck != nil {
		m.rowCheck = r.newRowCheck()
	}
	m.hasRowChecks = m.rowCheck != nil || len(r.notNull) > len(r.key)
	return m
}

// WithRowCheck returns rules under which an event also fails if it leaves a visible row that a check refuses. NewCheck
// makes the check for one goroutine.
func (r *Rules) WithRowCheck(newCheck func() func(row []value.Value) error) *Rules {
	checked := *r
	checked.newRowCheck = newCheck
	return &checked
}

// Begin starts on a key, whose row the following calls change in place. Found says whether the key has a stored row. If
// it has none, Begin clears the row.
func (m *RowMerger) Begin(row *value.Row, found bool) error {
	m.row = row
	m.keyUnknown = !found
	m.isUnsettled = false
	m.clearSlots()
	m.provenances.reset()
	if !found {
		clear(row.Values)
		row.Kind = value.Delete
		row.Hidden = ""
	}
	if row.Hidden == "" {
		return nil
	}
	m.hasHidden = true
	r := m.rules
	if err := r.layout.decode(row.Hidden, m.slots); err != nil {
		return err
	}
	// A table with a 'merger.key' still has its expired rows, and an event can bring such a row back.
	m.slots[r.layout.expiredSlot] = ""
	// A data file holds zeros where an invisible row has nulls in NOT NULL columns.
	for i, slot := range r.layout.nullSlots {
		if m.slots[slot] != "" {
			row.Values[r.notNull[i]] = value.Value{}
			m.slots[slot] = ""
		}
	}
	return nil
}

// beginWithCopy starts on a copy of a stored row. The row is nil for a key that the table does not know.
func (m *RowMerger) beginWithCopy(stored *value.Row) error {
	row := &value.Row{Values: make([]value.Value, len(m.rules.fields))}
	if stored != nil {
		copy(row.Values, stored.Values)
		row.Kind = stored.Kind
		row.Hidden = stored.Hidden
	}
	return m.Begin(row, stored != nil)
}

// Fold applies an event that Admit has accepted. The row may afterwards point into the event's strings. After an error,
// the row is unusable until Begin or Restore is called.
func (m *RowMerger) Fold(event *value.Event) (err error) {
	if event.Lineage.Role == value.Mirrored {
		err = m.foldMirrored(event)
	} else {
		err = m.fold(event)
	}
	if err != nil {
		return m.rules.keyError(event.Values, err)
	}
	return nil
}

func (m *RowMerger) fold(event *value.Event) error {
	r := m.rules
	if event.Lineage.Role.IsRevocable() {
		return m.foldRevocable(event)
	}
	if event.Kind == value.Expire {
		m.expire(event)
		return nil
	}
	if event.KeyOnly {
		if m.hasNothingToRetract(event) {
			return nil
		}
		if err := r.checkRetraction(event.Kind); err != nil {
			return err
		}
		m.fillFromRow(event)
	}
	if m.keyUnknown || (r.NeedsTime() && m.isExpiredTombstone(event.Millis)) {
		m.clearRow(event)
		m.keyUnknown = false
	}
	if event.Unchanged {
		if err := m.checkUnchangedValues(event); err != nil {
			return err
		}
	}
	if err := m.apply(event); err != nil {
		return err
	}
	if r.NeedsTime() {
		m.updateTombstoneTime(event.Millis)
	}
	// A paired -U is allowed to leave a null in a NOT NULL column, since the +U of its update follows at once.
	if m.hasRowChecks && m.isVisible() && !event.Paired {
		return m.checkRow()
	}
	return nil
}

// hasNothingToRetract reports whether a retraction that has only its key can be dropped, because the key has no row.
// A retraction that has a sequence is never dropped, since the add that it retracts may still arrive.
func (m *RowMerger) hasNothingToRetract(event *value.Event) bool {
	isSequence := func(column int32) bool { return event.Values[column].Valid && m.rules.IsSequence(int(column)) }
	if slices.ContainsFunc(event.Given, isSequence) {
		return false
	}
	// With sequence groups, an invisible row can still hold values.
	return m.keyUnknown || (!m.isVisible() && len(m.rules.declared) == 0)
}

// fillFromRow completes a retraction that has only its key, so that the event retracts the stored values.
func (m *RowMerger) fillFromRow(event *value.Event) {
	for _, column := range event.Given {
		if event.Values[column] == value.Cleared {
			event.Values[column] = m.row.Values[column]
		}
	}
}

// checkUnchangedValues fails if an event says that a value is unchanged, but the table has never had that value. A
// change-data-capture tool sends such events for large values that an update did not touch.
func (m *RowMerger) checkUnchangedValues(event *value.Event) error {
	isUnchanged := func(member groupMember) bool { return event.Values[member.column] == value.Unchanged }
	for _, group := range m.rules.allGroups() {
		members := group.members()
		index := slices.IndexFunc(members, isUnchanged)
		if index < 0 || m.hasStoredValues(group) {
			continue
		}
		if m.isNewest(group, event) && !m.precedesDelete(group, event) {
			return fmt.Errorf("the record leaves the large value of %s unchanged, but the table has none; %w",
				m.rules.fields[members[index].column].Name, sourcerow.ErrUnseenRow)
		}
	}
	return nil
}

func (m *RowMerger) hasStoredValues(group *sequenceGroup) bool {
	if group == m.rules.ungrouped && m.isVisible() {
		return true
	}
	if m.rules.engine == deduplicate {
		return false
	}
	return slices.ContainsFunc(group.members(), func(member groupMember) bool {
		return m.row.Values[member.column].Valid
	})
}

// checkRow fails if the table cannot store the row as a visible row.
func (m *RowMerger) checkRow() error {
	for _, column := range m.rules.notNull {
		if !m.row.Values[column].Valid {
			name := m.rules.fields[column].Name
			return fmt.Errorf("the merge leaves the NOT NULL column %s null; let the column be null", name)
		}
	}
	if m.rowCheck != nil {
		return m.rowCheck(m.row.Values)
	}
	return nil
}

// End encodes the row's hidden state, which is valid until the next End. It reports false if the key is still unknown,
// in which case there is no row to store.
func (m *RowMerger) End() (known bool) {
	r := m.rules
	if !m.isVisible() {
		for i, column := range r.notNull {
			if !m.row.Values[column].Valid {
				m.setSlot(r.layout.nullSlots[i], flagSet)
			}
		}
	}
	m.row.Hidden = ""
	if m.hasHidden {
		m.encodedHidden = r.layout.encode(m.encodedHidden[:0], m.slotsInUse())
		m.row.Hidden = value.View(m.encodedHidden)
	}
	return !m.keyUnknown
}

// SavedRow is a copy of a RowMerger's row between two events. The zero value is ready for Save.
type SavedRow struct {
	values      []value.Value
	slots       []string
	kind        value.Kind
	keyUnknown  bool
	hasHidden   bool
	isUnsettled bool
}

// Save copies the current row into saved, whose memory it reuses.
func (m *RowMerger) Save(saved *SavedRow) {
	saved.values = append(saved.values[:0], m.row.Values...)
	saved.slots = append(saved.slots[:0], m.slots...)
	saved.kind = m.row.Kind
	saved.keyUnknown = m.keyUnknown
	saved.hasHidden = m.hasHidden
	saved.isUnsettled = m.isUnsettled
}

// Restore undoes the events that were folded since Save, including an event that has failed. It can undo
// revocable events only if it undoes all of those that have been folded since Begin or Settle.
func (m *RowMerger) Restore(saved *SavedRow) {
	copy(m.row.Values, saved.values)
	copy(m.slots, saved.slots)
	m.row.Kind = saved.kind
	m.keyUnknown = saved.keyUnknown
	m.hasHidden = saved.hasHidden
	m.isUnsettled = saved.isUnsettled
}

func (m *RowMerger) clearSlots() {
	if m.hasHidden {
		clear(m.slotsInUse())
		m.hasHidden = false
	}
}

// slotsInUse leaves out the slots of revocable events if they are all empty.
func (m *RowMerger) slotsInUse() []string {
	if m.hasRevocableState() {
		return m.slots
	}
	return m.slots[:m.rules.layout.sinceSlot]
}

// setSlot sets an entry of the hidden state. An empty payload removes the entry.
func (m *RowMerger) setSlot(slot int, payload string) {
	if payload != "" || m.hasHidden {
		m.slots[slot] = payload
		m.hasHidden = true
	}
}

func (m *RowMerger) isVisible() bool { return m.row.Kind != value.Delete }

func (m *RowMerger) setVisible(visible bool) {
	m.row.Kind = value.Delete
	if visible {
		m.row.Kind = value.Insert
	}
}

// clearRow leaves an invisible row that has only the event's key, and no hidden state.
func (m *RowMerger) clearRow(event *value.Event) {
	clear(m.row.Values)
	for _, column := range m.rules.key {
		m.row.Values[column] = event.Values[column]
	}
	m.clearSlots()
	m.setVisible(false)
}
