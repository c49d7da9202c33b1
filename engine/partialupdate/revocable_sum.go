package partialupdate

import (
	"errors"

	"merger/engine/aggregate"
	"merger/internal/value"
)

// This file applies revocable events to the members (columns) that are sums. Such an event is either an add, which is
// what one current row of a database table gives, or the exact retraction of an earlier add. An input is one event's
// value for one member.
//
// The events of different source rows come in any order within a commit. A sum can therefore overflow on the way,
// although it never did in the database. So an input that does not fit waits, and is tried again at the end of the key.

// overflowingInput is an input that has not fitted into its sum so far.
type overflowingInput struct {
	member *groupMember
	origin value.Origin
	input  aggregate.Input
	err    error
}

func (m *RowMerger) addToSum(member *groupMember, event *value.Event, input aggregate.Input) {
	u := &m.unsettled
	input.Retract = event.Kind.Retracts()
	if member.function.PrefersBatches() {
		u.batched = append(u.batched, batchedInput{member, event.Arrival(), input})
	}
	if m.tryToSum(member, input) != nil {
		u.overflowing = append(u.overflowing, overflowingInput{member: member, origin: event.Origin, input: input})
	}
}

// tryToSum leaves the member as it is if it fails.
func (m *RowMerger) tryToSum(member *groupMember, input aggregate.Input) error {
	cell, remainder, err := member.function.AddToSum(m.cell(member), m.slots[member.remainderSlot], input)
	if err != nil {
		return err
	}
	m.setCell(member, cell)
	// A believed retraction can come before the row's first add, when the row cannot store a remainder yet.
	if m.hasRevocableState() {
		m.setSlot(member.remainderSlot, remainder)
	}
	return nil
}

// foldIntoFiniteSum applies an input that is not revocable to a sum that shows an infinity or a NaN. Applied is the
// member's cell after that input, and has the right history.
func (m *RowMerger) foldIntoFiniteSum(member *groupMember, input aggregate.Input, applied aggregate.Cell) error {
	if input.Value.Valid && (!input.Retract || !member.function.KeepsInputs()) {
		if err := m.tryToSum(member, input); err != nil {
			return m.rules.columnError(member.column, err)
		}
	}
	m.setSlot(member.slot, applied.Hidden)
	return nil
}

// retryOverflows applies the inputs that have not fitted, for as long as any of them does. It joins a *FoldError for
// each input that is left.
func (m *RowMerger) retryOverflows() error {
	waiting := m.unsettled.overflowing
	for before := -1; len(waiting) != before; {
		before = len(waiting)
		left := waiting[:0]
		for _, next := range waiting {
			next.err = m.tryToSum(next.member, next.input)
			if next.err != nil {
				left = append(left, next)
			}
		}
		waiting = left
	}
	var failures []error
	for _, left := range waiting {
		err := m.rules.keyError(m.row.Values, m.rules.columnError(left.member.column, left.err))
		failures = append(failures, &FoldError{Origin: left.origin, Err: err})
	}
	return errors.Join(failures...)
}
