package partialupdate

import (
	"errors"
	"slices"

	"merger/engine/aggregate"
	"merger/internal/value"
)

// This file finishes a key's row after its revocable events. Such an event is either an add, which is what one current
// row of a database table gives, or the exact retraction of an earlier add. A part of the row is stale if it depends on
// an add that has been retracted. To restate that part is to compute it again from the remaining adds.
//
// A sequence group is a set of columns, its members, that are updated together, in the order of its sequence columns.
// A tombstone is a row that is stored, but that readers do not see.

// Inputs calls visit with each remaining add of the role value.Revocable for a row's key, in the order of arrival. It
// may leave out the adds that have no wanted column, and every add has the key's columns. An add is valid only during
// the call. If visit fails, Inputs stops and returns that error.
type Inputs func(row []value.Value, isWanted func(column int) bool, visit func(*value.Event) error) error

// errRestated stops Inputs when the adds that follow cannot change the row.
var errRestated = errors.New("no more inputs are needed")

// Settle finishes the row after the revocable events of one commit, and does nothing if there were none. It calls
// inputs at most once, and only if the row depends on an add that has been retracted. If the row cannot be merged, the
// error is a *FoldError, or joins several. Any other error comes from inputs.
func (m *RowMerger) Settle(inputs Inputs) error {
	if !m.isUnsettled {
		return nil
	}
	m.isUnsettled = false
	if m.keyUnknown {
		return nil
	}
	if err := m.retryOverflows(); err != nil {
		return err
	}
	if err := m.applyBatches(); err != nil {
		return m.blame(err)
	}
	if m.unsettled.needsInputs {
		if err := m.restate(inputs); err != nil {
			return err
		}
	}
	m.settleVisibility()
	r := m.rules
	if !m.isVisible() && m.isBlank() {
		m.clearColumns()
		m.setSlot(r.layout.expiredSlot, flagSet)
		return nil
	}
	m.setSlot(r.layout.expiredSlot, "")
	if r.NeedsTime() {
		m.updateTombstoneTime(m.unsettled.millis)
	}
	if m.hasRowChecks && m.isVisible() {
		return m.blame(m.checkRow())
	}
	return nil
}

// blame attributes an error, which may be nil, to the key and to one of the commit's records for that key.
func (m *RowMerger) blame(err error) error {
	if err == nil {
		return nil
	}
	return &FoldError{Origin: m.unsettled.blamed, Err: m.rules.keyError(m.row.Values, err)}
}

// restatement is one pass over the remaining adds of a key.
type restatement struct {
	merger  *RowMerger
	groups  []*groupRestatement
	members []*memberRestatement
	// memberAt maps the column of each of the members to that member, and other columns to nil.
	memberAt []*memberRestatement
	// wanted has an element for each column. An add is needed if it has a value in any of the wanted columns.
	wanted []bool
}

func (m *RowMerger) restate(inputs Inputs) error {
	u := &m.unsettled
	hasStaleGroup := slices.ContainsFunc(u.groups, func(state groupState) bool { return state.isStale })
	hasStaleColumn := slices.ContainsFunc(u.columns, func(state columnState) bool { return state.isStale })
	if !hasStaleGroup && !hasStaleColumn && !u.mayHaveNoRows {
		return nil
	}
	s := m.newRestatement()
	isWanted := func(column int) bool { return s.wanted[column] }
	if err := inputs(m.row.Values, isWanted, s.take); err != nil && !errors.Is(err, errRestated) {
		return err
	}
	for _, group := range s.groups {
		m.finishGroup(group)
	}
	for _, member := range s.members {
		if err := m.finishMember(member); err != nil {
			return m.blame(err)
		}
	}
	return nil
}

func (m *RowMerger) newRestatement() *restatement {
	r := m.rules
	s := &restatement{
		merger:   m,
		memberAt: make([]*memberRestatement, len(r.fields)),
		wanted:   make([]bool, len(r.fields)),
	}
	if m.unsettled.mayHaveNoRows {
		s.wantAllOf(r.ungrouped)
	}
	for _, group := range r.groups {
		if restated := m.newGroupRestatement(group); restated != nil {
			s.groups = append(s.groups, restated)
			s.wantAllOf(group)
		}
		for i := range group.aggregated {
			member := &group.aggregated[i]
			if !m.unsettled.columns[member.column].isStale {
				continue
			}
			s.memberAt[member.column] = m.newMemberRestatement(member)
			s.members = append(s.members, s.memberAt[member.column])
			s.wanted[member.column] = true
			if member.function.PicksNulls() {
				s.wantAllOf(group)
			}
		}
	}
	return s
}

// wantAllOf asks for all adds that take part in a group.
func (s *restatement) wantAllOf(group *sequenceGroup) {
	columns := group.sequenceColumns
	if group == s.merger.rules.ungrouped {
		columns = s.merger.rules.key
	}
	for _, column := range columns {
		s.wanted[column] = true
	}
}

// take applies the next remaining add.
func (s *restatement) take(event *value.Event) error {
	m := s.merger
	if !m.isInRow(event) {
		return nil
	}
	m.unsettled.mayHaveNoRows = false
	for _, group := range s.groups {
		if slices.Contains(m.eventGroups, group.group) {
			group.take(event)
		}
	}
	if len(s.members) > 0 {
		if err := m.forEachInput(event, s.takeInput); err != nil {
			return m.blame(err)
		}
	}
	if len(s.groups) > 0 || slices.ContainsFunc(s.members, func(member *memberRestatement) bool {
		return !member.isFinal()
	}) {
		return nil
	}
	return errRestated
}

func (s *restatement) takeInput(member *groupMember, event *value.Event, input aggregate.Input) error {
	if restated := s.memberAt[member.column]; restated != nil {
		return restated.take(event, input)
	}
	return nil
}

// settleVisibility removes or hides a row whose last source row has gone, if the table's options say so.
func (m *RowMerger) settleVisibility() {
	r := m.rules
	u := &m.unsettled
	switch {
	case u.mayHaveNoRows, r.engine == deduplicate && u.groups[r.ungrouped.number].isEmptied:
		// Events that an earlier delete has ruled out stay ruled out.
		deleteStamp := m.slots[r.ungrouped.deleteStampSlot]
		m.clearColumns()
		m.setSlot(r.ungrouped.deleteStampSlot, deleteStamp)
	case r.hasRowOwners, r.hasRemovingGroups() && m.isRemoved():
		m.setVisible(m.mayBeVisible())
	}
}

// clearColumns leaves an invisible row that has only its key, and no hidden state.
func (m *RowMerger) clearColumns() {
	for column := range m.row.Values {
		if !m.rules.isKey(column) {
			m.row.Values[column] = value.Value{}
		}
	}
	m.clearSlots()
	m.setVisible(false)
}

// isBlank reports whether the row holds nothing that could affect a later event. A sum that is back at 0 can, since
// it would otherwise come back as null.
func (m *RowMerger) isBlank() bool {
	r := m.rules
	for slot, payload := range m.slots[:r.layout.sinceSlot] {
		tag := r.layout.keys[slot].tag
		describesValues := tag == tagFunction || tag == tagOlderStamp || tag == tagStamp
		if payload != "" && !describesValues && tag != tagTime {
			return false
		}
	}
	isSet := func(column int) bool { return m.row.Values[column].Valid && !r.isKey(column) }
	return !slices.ContainsFunc(r.groups, func(group *sequenceGroup) bool {
		return slices.ContainsFunc(group.sequenceColumns, isSet) ||
			slices.ContainsFunc(group.plain, m.hasValue) || slices.ContainsFunc(group.aggregated, m.hasValue)
	})
}

func (m *RowMerger) hasValue(member groupMember) bool {
	shown := m.row.Values[member.column]
	if member.function == nil {
		return shown.Valid
	}
	return shown.Valid || m.slots[member.slot] != "" || m.provenance(member.provenanceSlot).shown != value.Arrival{}
}
