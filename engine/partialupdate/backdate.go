package partialupdate

import (
	"cmp"
	"errors"
	"slices"

	"merger/internal/value"
)

// A dead letter is applied long after the records that followed it. Backdate works out what to fold now, so that
// the row becomes what it would be had the letter been applied in its place.
//
// It folds the key's history in three ways: with the missed events in their places, with them at the end, and without
// them. Each column then is one of:
//
//	the same in place and at the end     the missed events are folded into it, as into a sum
//	the same in place and without them   it is left out of the missed events, since newer ones have overwritten it
//	neither                              it is assigned, as a list in the order of arrival must be
//
// If the start of the history is unknown, the three folds are made from two starts, an unknown key and the stored
// row, and both must agree.

// ErrPastUnknown is the error of a Backdate whose result depends on events that are not in the History.
var ErrPastUnknown = errors.New("the key's known events do not account for its row")

// FoldError is the error of a Backdate in which an event cannot be merged.
type FoldError struct {
	Origin value.Origin
	Err    error
}

func (e *FoldError) Error() string { return e.Err.Error() }

// History is what is known of a key's past.
type History struct {
	// Events are in the order of their arrival.
	Events []PastEvent
	// Complete is set if no source has lost any record that the table has read.
	Complete bool
	Unseen   Unseen
}

// PastEvent is an event of a History. The table has had it, unless it is Missed.
type PastEvent struct {
	*value.Event
	Missed bool
}

// Unseen says whether changes that a History lacks have followed its missed events.
type Unseen uint8

// The degrees of Unseen.
const (
	// NoneUnseen: the history has all that came after them.
	NoneUnseen Unseen = iota
	// PerhapsUnseen: something else may have changed the row. It has not where the history accounts for the row.
	PerhapsUnseen
	// LikelyUnseen: the records that followed them are lost.
	LikelyUnseen
)

// Backdate returns the events that give a stored row what its missed events would have given it in their places. The
// row is nil for a key that the table does not know.
func (r *Rules) Backdate(stored *value.Row, h History) ([]*value.Event, error) {
	b := r.newBackdating(stored, h)
	current, err := r.replay(stored)
	if err != nil {
		return nil, err
	}
	b.current = current
	if err := b.foldHistory(); err != nil {
		return nil, err
	}
	events, err := b.choose()
	if err != nil {
		return nil, err
	}
	result, err := r.replay(stored, events...)
	if err != nil {
		return nil, err
	}
	if !b.sparesUnseen(result) || !b.yieldsToUnseen(result) {
		return nil, ErrPastUnknown
	}
	return events, nil
}

// backdating is one call of Backdate.
type backdating struct {
	*Rules
	History
	stored *value.Row
	// current is the stored row as a fold sees it.
	current outcome
	// missed are the events as they are, and the others lack the columns that are not exposed.
	missed, applied, all []*value.Event
	exposure
	// trials begins with the one from an unknown key.
	trials []trial
}

// trial is the history's three folds from one start.
type trial struct{ inPlace, atEnd, without outcome }

// outcome is a row after a fold.
type outcome struct {
	values  []value.Value
	visible bool
	hidden  []string
}

func (r *Rules) newBackdating(stored *value.Row, h History) *backdating {
	b := &backdating{Rules: r, History: h, stored: stored}
	deletes := h.Unseen == LikelyUnseen
	for _, e := range h.Events {
		deletes = deletes || e.Kind == value.Delete
		if e.Missed {
			b.missed = append(b.missed, e.Event)
		}
	}
	b.exposure = r.exposure(stored, b.missed)
	for column := range b.columns {
		b.columns[column] = b.columns[column] || (b.wipes && deletes && !slices.Contains(r.key, column))
	}
	for _, e := range h.Events {
		narrow := b.narrow(e.Event)
		b.all = append(b.all, narrow)
		if !e.Missed {
			b.applied = append(b.applied, narrow)
		}
	}
	return b
}

// narrow keeps the exposed columns of an event. The others need no trial, and a sum could overflow in one.
func (b *backdating) narrow(e *value.Event) *value.Event {
	if e.Kind == value.Assign {
		return e
	}
	narrow := b.leaveOut(e, func(column int) bool { return !b.columns[column] && !b.fields[column].Type.NotNull })
	narrow.Unchanged = false
	return narrow
}

// leaveOut returns an event that leaves some columns as they are stored. It keeps the key and the sequences.
func (r *Rules) leaveOut(e *value.Event, isLeftOut func(column int) bool) *value.Event {
	copied := *e
	copied.Values = slices.Clone(e.Values)
	copied.Given = nil
	for column := range copied.Values {
		if isLeftOut(column) && !r.identifies(column) {
			copied.Values[column] = value.Unchanged
		}
		if copied.Values[column].Given() {
			copied.Given = append(copied.Given, int32(column))
		}
	}
	return &copied
}

// identifies reports whether a column says which row an event is for, or where it stands in a sequence.
func (r *Rules) identifies(column int) bool {
	return slices.Contains(r.key, column) || r.IsSequence(column)
}

// replay folds events into a copy of a row, which may be nil.
func (r *Rules) replay(start *value.Row, events ...*value.Event) (outcome, error) {
	f := r.NewFolder()
	if err := f.beginWith(start); err != nil {
		return outcome{}, err
	}
	for _, e := range events {
		if e.KeyOnly {
			e = r.leaveOut(e, func(int) bool { return false }) // Fold fills in its values.
		}
		if err := f.Fold(e); err != nil {
			return outcome{}, &FoldError{Origin: e.Origin, Err: err}
		}
	}
	return outcome{values: f.row.Values, visible: f.visible(), hidden: f.slots}, nil
}

// asLast returns the applied events, followed by some others.
func (b *backdating) asLast(events []*value.Event) []*value.Event {
	all := slices.Clone(b.applied)
	for _, e := range events {
		all = append(all, b.narrow(e))
	}
	return all
}

func (b *backdating) foldHistory() error {
	if err := b.try(nil); err != nil {
		return err
	}
	if b.stored == nil || (b.Complete && b.agree(b.trials[0].without, b.current)) {
		return nil
	}
	return b.try(b.stored)
}

func (b *backdating) try(start *value.Row) error {
	inPlace, inPlaceErr := b.replay(start, b.all...)
	atEnd, atEndErr := b.replay(start, b.asLast(b.missed)...)
	without, withoutErr := b.replay(start, b.applied...)
	b.trials = append(b.trials, trial{inPlace, atEnd, without})
	return cmp.Or(atEndErr, inPlaceErr, withoutErr)
}

// agree reports whether two rows are the same in all that is exposed, and in their sequences.
func (b *backdating) agree(x, y outcome) bool {
	for column, exposed := range b.columns {
		if (exposed || b.IsSequence(column)) && x.values[column] != y.values[column] {
			return false
		}
	}
	return x.visible == y.visible
}

func (b *backdating) always(holds func(trial) bool) bool {
	return !slices.ContainsFunc(b.trials, func(t trial) bool { return !holds(t) })
}

// choose returns the simplest events that have the right effect.
func (b *backdating) choose() ([]*value.Event, error) {
	if b.always(func(t trial) bool { return b.agree(t.inPlace, t.atEnd) }) {
		return b.missed, nil
	}
	if b.lacksLaterEvents() {
		return nil, ErrPastUnknown
	}
	// The missed events cannot be left out whole if they have an amount for a sum that no trial has seen.
	dispensable := !slices.ContainsFunc(b.missed, b.hasUnexposedValue)
	if dispensable && b.always(func(t trial) bool {
		return b.agree(t.inPlace, t.without) && slices.Equal(t.inPlace.hidden, t.without.hidden)
	}) {
		return nil, nil
	}
	isMisplaced := func(column int) bool {
		same := func(t trial) bool { return t.inPlace.values[column] == t.atEnd.values[column] }
		return b.columns[column] && !b.always(same)
	}
	var trimmed []*value.Event
	for _, e := range b.missed {
		trimmed = append(trimmed, b.leaveOut(e, isMisplaced))
	}
	if events, right := b.complete(trimmed, isMisplaced); right {
		return events, nil
	}
	if events, right := b.complete(nil, func(column int) bool { return b.columns[column] }); right && dispensable {
		return events, nil
	}
	return nil, ErrPastUnknown
}

// lacksLaterEvents reports whether the stored row is the one from before the missed events, although later events would
// have changed it. Those have been given up then, and must not displace the missed ones.
func (b *backdating) lacksLaterEvents() bool {
	if b.Unseen != NoneUnseen || b.agree(b.trials[0].without, b.current) {
		return false
	}
	earlier := b.all[:slices.IndexFunc(b.Events, func(e PastEvent) bool { return e.Missed })]
	before, err := b.replay(nil, earlier...)
	return err == nil && b.agree(before, b.current) && (b.Complete || !b.current.visible)
}

func (b *backdating) hasUnexposedValue(e *value.Event) bool {
	return slices.ContainsFunc(e.Given, func(column int32) bool {
		return e.Values[column].Valid && !b.columns[column] && !b.identifies(int(column))
	})
}

// complete adds an assignment to some events, for those of the open columns that the missed events would have changed.
// It reports whether the result is then known to be right.
func (b *backdating) complete(events []*value.Event, isOpen func(column int) bool) (_ []*value.Event, right bool) {
	last := b.missed[len(b.missed)-1]
	wanted := b.trials[0].inPlace
	assignment := &value.Event{
		Kind: value.Assign, Values: make([]value.Value, len(b.fields)), Origin: last.Origin, Millis: last.Millis,
	}
	for column := range b.fields {
		unaffected := func(t trial) bool { return t.inPlace.values[column] == t.without.values[column] }
		switch {
		case slices.Contains(b.key, column):
			assignment.Values[column] = last.Values[column]
		case !isOpen(column) || b.always(unaffected):
			continue
		case !b.isKnown(column):
			return nil, false
		case wanted.values[column].Valid:
			assignment.Values[column] = wanted.values[column]
		default:
			assignment.Values[column] = value.Cleared
		}
		assignment.Given = append(assignment.Given, int32(column))
	}
	if len(assignment.Given) > len(b.key) {
		events = append(events, assignment)
	}
	got, err := b.replay(nil, b.asLast(events)...)
	return events, err == nil && b.agree(got, wanted)
}

// isKnown reports whether the history alone gives a column's right value.
func (b *backdating) isKnown(column int) bool {
	first := b.trials[0]
	if b.current.visible != first.without.visible {
		return false
	}
	accounted := b.Complete && first.without.values[column] == b.current.values[column]
	// What a later delete has cleared depends on nothing before it.
	independent := len(b.trials) > 1 && first.inPlace.values[column] == b.trials[1].inPlace.values[column]
	return accounted || independent
}

// sparesUnseen reports whether a new row is sure to overwrite nothing newer that the history lacks.
func (b *backdating) sparesUnseen(result outcome) bool {
	if b.Unseen == NoneUnseen || b.isEmpty() {
		return true
	}
	// A key that is unknown to a table whose rows no event removes has had no event.
	trusted := b.Unseen == PerhapsUnseen || (b.stored == nil && !b.visibility)
	known := b.trials[0].without
	trusted = trusted && known.visible == b.current.visible
	for column, exposed := range b.columns {
		overwritten := exposed && result.values[column] != b.current.values[column]
		if overwritten && (!trusted || known.values[column] != b.current.values[column]) {
			return false
		}
	}
	return trusted || result.visible == b.current.visible
}

// yieldsToUnseen reports whether a new row is right even if lost records have given the stored values after the missed
// events. It is not where the first value counts.
func (b *backdating) yieldsToUnseen(result outcome) bool {
	if b.Unseen != LikelyUnseen || !b.current.visible {
		return true
	}
	lost := value.FullEvent(len(b.fields))
	copy(lost.Values, b.current.values)
	got, err := b.replay(nil, append(slices.Clone(b.all), b.narrow(lost))...)
	return err == nil && b.agree(got, result)
}
