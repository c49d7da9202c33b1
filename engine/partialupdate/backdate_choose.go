package partialupdate

import (
	"slices"

	"merger/internal/value"
)

// This file draws the conclusions from the trials of a backdating. The file backdate.go explains the method.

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

	// Fold the missed events into the columns that do not mind the delay, and assign the other columns.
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
// later events of the history would have changed it. Those later events must then have been skipped, so the trials are
// wrong to let them overwrite the missed events.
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

// withAssignment returns some events, followed by an event that assigns the value on time to each assignable column
// that the missed events affect. It reports whether folding the result last is known to give the right row.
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

// historyDetermines reports whether the history alone gives a column's right value.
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

// mayOverwriteUnseen reports whether a new row might overwrite a newer change that the history lacks.
func (b *backdating) mayOverwriteUnseen(result foldResult) bool {
	if b.history.Unseen == NoneUnseen || b.sensitive.isEmpty() {
		return false
	}
	// If the table does not know the key, and no event could have removed its row, then the key has had no event.
	neverChanged := b.stored == nil && !b.sensitive.visibility
	fromHistory := b.trials[0].without
	// If trustsHistory is set, a stored value that the history gives is assumed to come from the history.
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

// contradictsLostRecords reports whether a new row would be wrong if the stored values came from lost records that
// followed the missed events. That is so where the first value counts, as under first-row.
func (b *backdating) contradictsLostRecords(result foldResult) bool {
	if b.history.Unseen != LikelyUnseen || !b.current.visible {
		return false
	}
	lost := value.FullEvent(len(b.rules.fields))
	copy(lost.Values, b.current.values)
	withLost, err := b.rules.foldCopy(nil, append(slices.Clone(b.all), b.reduce(lost)))
	return err != nil || !b.agree(withLost, result)
}
