package partialupdate

import (
	"slices"

	"merger/internal/value"
)

// This file chooses the events by which a row makes up for missed events: those of a bad record that is replayed long
// after the records that followed it. An event is a row on its way to the table, and to fold it is to merge it into the
// stored row of its key.
//
// The history is the key's events that can still be read from the sources. A trial folds the history in three ways:
// with the missed events on time, with them last, and without them. The first trial starts from no row, and a second,
// if there is one, from the stored row. Trials compare only the sensitive columns, which are those that can depend on
// when the missed events arrive. The file backdate.go runs the trials.

// chooseEvents returns the simplest events that give the row that the missed events would have given on time.
func (b *backdating) chooseEvents() ([]*value.Event, error) {
	if b.inAllTrials(func(t trial) bool { return b.agree(t.onTime, t.last) }) {
		return b.missed, nil
	}
	if b.laterEventsWereNeverApplied() {
		return nil, ErrPastUnknown
	}
	// The missed events cannot be dropped if they have a value that no trial has seen, such as an amount for a sum.
	canDrop := !slices.ContainsFunc(b.missed, b.hasValueOutsideTrials)
	haveNoEffect := func(t trial) bool {
		return b.agree(t.onTime, t.without) && slices.Equal(t.onTime.slots, t.without.slots)
	}
	if canDrop && b.inAllTrials(haveNoEffect) {
		return nil, nil
	}

	// Fold the missed events into the columns whose result is the same on time and last. Set the other columns to their
	// values on time, as an UPDATE would.
	var partial []*value.Event
	for _, event := range b.missed {
		partial = append(partial, b.rules.leaveOut(event, b.isWrongIfLast))
	}
	if events, isRight := b.withAssignment(partial, b.isWrongIfLast); isRight {
		return events, nil
	}

	// Drop the missed events, and assign all sensitive columns.
	if canDrop {
		isSensitive := func(column int) bool { return b.sensitive.columns[column] }
		if events, isRight := b.withAssignment(nil, isSensitive); isRight {
			return events, nil
		}
	}
	return nil, ErrPastUnknown
}

// isWrongIfLast reports whether folding the missed events last gives a column another value than folding them on time.
func (b *backdating) isWrongIfLast(column int) bool {
	isSame := func(t trial) bool { return t.onTime.values[column] == t.last.values[column] }
	return b.sensitive.columns[column] && !b.inAllTrials(isSame)
}

// laterEventsWereNeverApplied reports whether the stored row is still the row from before the missed events, although
// later events of the history would have changed it. The table must then never have applied those later events, so the
// trials are wrong to let them overwrite the missed events.
func (b *backdating) laterEventsWereNeverApplied() bool {
	if b.history.Unseen != NoneUnseen || b.historyGivesStoredRow() {
		return false
	}
	firstMissed := slices.IndexFunc(b.history.Events, func(event PastEvent) bool { return event.Missed })
	before, err := b.rules.foldCopy(nil, b.all[:firstMissed])
	return err == nil && b.agree(before, b.current) && (b.history.Complete || !b.current.visible)
}

func (b *backdating) hasValueOutsideTrials(event *value.Event) bool {
	return slices.ContainsFunc(event.Given, func(column int32) bool {
		return event.Values[column].Valid && !b.sensitive.columns[column] && !b.rules.isKeyOrSequence(int(column))
	})
}

// withAssignment returns the given events, followed by an event that sets columns as an UPDATE does. That event gives
// each assignable column that the missed events affect the value that it would have had with them on time. The function
// reports whether folding the returned events now is known to give the right row.
func (b *backdating) withAssignment(
	events []*value.Event, isAssignable func(column int) bool,
) (_ []*value.Event, isRight bool) {
	r := b.rules
	lastMissed := b.missed[len(b.missed)-1]
	wanted := b.trials[0].onTime
	assignment := &value.Event{
		Kind:   value.Assign,
		Values: make([]value.Value, len(r.fields)),
		Origin: lastMissed.Origin,
		Millis: lastMissed.Millis,
	}
	for column := range r.fields {
		isUnaffected := func(t trial) bool { return t.onTime.values[column] == t.without.values[column] }
		switch {
		case r.isKey(column):
			assignment.Values[column] = lastMissed.Values[column]
		case !isAssignable(column) || b.inAllTrials(isUnaffected):
			continue
		case !b.historyDetermines(column):
			return nil, false
		case wanted.values[column].Valid:
			assignment.Values[column] = wanted.values[column]
		default:
			assignment.Values[column] = value.Cleared
		}
		assignment.Given = append(assignment.Given, int32(column))
	}
	if len(assignment.Given) > len(r.key) {
		events = append(events, assignment)
	}
	result, err := r.foldCopy(nil, b.appliedThen(events))
	return events, err == nil && b.agree(result, wanted)
}

// historyDetermines reports whether the history suffices to compute the value that a column would have had with the
// missed events on time.
func (b *backdating) historyDetermines(column int) bool {
	fromUnknown := b.trials[0]
	if b.current.visible != fromUnknown.without.visible {
		return false
	}
	if b.history.Complete && fromUnknown.without.values[column] == b.current.values[column] {
		return true
	}
	// If both trials give the same value, as they do after a delete, then the events before the history do not matter.
	return len(b.trials) > 1 && fromUnknown.onTime.values[column] == b.trials[1].onTime.values[column]
}

// mayOverwriteUnseen reports whether storing result, the row after the chosen events, might overwrite a change that
// followed the missed events and that the history lacks.
func (b *backdating) mayOverwriteUnseen(result foldResult) bool {
	if b.history.Unseen == NoneUnseen || b.sensitive.isEmpty() {
		return false
	}
	// If the table has no row for the key, and no event could have removed such a row, then no event of the key has
	// been applied.
	neverChanged := b.stored == nil && !b.sensitive.visibility
	fromHistory := b.trials[0].without
	// If trustsHistory is set, a stored value that equals the one in fromHistory is assumed to come from the history's
	// events, and not from a change that the history lacks.
	trustsHistory := (b.history.Unseen == PerhapsUnseen || neverChanged) && fromHistory.visible == b.current.visible
	for column, isSensitive := range b.sensitive.columns {
		isOverwritten := isSensitive && result.values[column] != b.current.values[column]
		comesFromHistory := trustsHistory && fromHistory.values[column] == b.current.values[column]
		if isOverwritten && !comesFromHistory {
			return true
		}
	}
	return !trustsHistory && result.visible != b.current.visible
}

// contradictsLostRecords reports whether result, the row after the chosen events, would be wrong if the stored values
// came from records that followed the missed events and that the sources no longer hold. That is so where a column
// keeps its first value, as under the merge engine first-row: the missed events would have come first.
func (b *backdating) contradictsLostRecords(result foldResult) bool {
	if b.history.Unseen != LikelyUnseen || !b.current.visible {
		return false
	}
	lost := value.FullEvent(len(b.rules.fields))
	copy(lost.Values, b.current.values)
	withLost, err := b.rules.foldCopy(nil, append(slices.Clone(b.all), b.reduce(lost)))
	return err != nil || !b.agree(withLost, result)
}
