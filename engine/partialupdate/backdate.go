package partialupdate

import (
	"errors"
	"slices"

	"merger/internal/value"
)

// An event is a row that was computed for the table from a source's record. To fold an event is to merge it into the
// stored row of its key.
//
// A dead letter is a bad record that a job has stored instead of applying it. It is replayed long after the records
// that followed it have been applied. Its events are called the missed events here. Backdate works out which events to
// fold now, so that the row becomes what it would be had those events arrived on time.
//
// The key's history is those of its events that can still be read from the sources. Backdate runs a trial, in which it
// folds that history in three ways: with the missed events on time, with the missed events last, and without the missed
// events. Each column then falls into one of three cases:
//
//   - It is the same on time and last, as a sum is. The missed events can simply be folded into the column.
//   - It is the same on time and without, because newer events overwrite it. It is left out of the missed events.
//   - It is neither, as with a list in the order of arrival. Its value on time is assigned, as by an UPDATE.
//
// If the history may lack its oldest events, a second trial starts from the stored row, whereas the first starts from
// an unknown key: one that has no row yet. A conclusion must then hold in both trials.

// ErrPastUnknown says that the result of Backdate depends on events that the History lacks.
var ErrPastUnknown = errors.New("the key's known events do not account for its row")

// FoldError says that Backdate or Settle has met an event that cannot be merged.
type FoldError struct {
	// Origin is where the event was read.
	Origin value.Origin
	Err    error
}

func (e *FoldError) Error() string { return e.Err.Error() }

// History is the events of a key that can still be read from the sources.
type History struct {
	// Events are in the order of their arrival. At least one is Missed.
	Events []PastEvent
	// Complete is set if the sources still hold every record that the table has read.
	Complete bool
	Unseen   Unseen
}

// PastEvent is an event of a History.
type PastEvent struct {
	*value.Event
	// Missed is set if the event has not been folded into the table, because its record became a dead letter.
	Missed bool
}

// Unseen says whether the History lacks any of the changes that the row has had since the missed events were due.
type Unseen uint8

const (
	// NoneUnseen means that the history has every change that followed the missed events.
	NoneUnseen Unseen = iota
	// PerhapsUnseen means that something besides the sources, such as an UPDATE, may have changed the row. If folding
	// the history without the missed events gives a column's stored value, Backdate assumes that nothing else has
	// changed that column.
	PerhapsUnseen
	// LikelyUnseen means that the sources no longer hold some of the records that followed the missed events.
	LikelyUnseen
)

// Backdate returns the events to fold into a stored row now, so that the row is as if its missed events had arrived on
// time. The stored row is nil for a key that the table does not know. Backdate returns ErrPastUnknown rather than
// events that might be wrong.
func (r *Rules) Backdate(stored *value.Row, history History) ([]*value.Event, error) {
	b, err := r.newBackdating(stored, history)
	if err != nil {
		return nil, err
	}
	if err := b.runTrials(); err != nil {
		return nil, err
	}
	events, err := b.chooseEvents()
	if err != nil {
		return nil, err
	}
	result, err := r.foldCopy(stored, events)
	if err != nil {
		return nil, err
	}
	if b.mayOverwriteUnseen(result) || b.contradictsLostRecords(result) {
		return nil, ErrPastUnknown
	}
	return events, nil
}

// backdating is one call of Backdate.
type backdating struct {
	rules   *Rules
	history History
	stored  *value.Row
	// current is the stored row, decoded.
	current foldResult
	// sensitive says which parts of the row can depend on when the missed events arrive. Trials compare only these.
	sensitive sensitiveParts
	// missed holds the missed events, with all their columns.
	missed []*value.Event
	// all holds every event of the history, reduced to the sensitive columns.
	all []*value.Event
	// applied holds the events of all that are not missed.
	applied []*value.Event
	// trials holds the trial that starts from an unknown key, and perhaps the trial that starts from the stored row.
	trials []trial
}

// trial holds the three folds of the history from one starting row.
type trial struct {
	onTime  foldResult
	last    foldResult
	without foldResult
}

// foldResult is a row after a fold, with its hidden state (what the merge stores beside the columns) decoded into
// slots. A row that is not visible counts as deleted.
type foldResult struct {
	values  []value.Value
	visible bool
	slots   []string
}

func (r *Rules) newBackdating(stored *value.Row, history History) (*backdating, error) {
	current, err := r.foldCopy(stored, nil)
	if err != nil {
		return nil, err
	}
	b := &backdating{rules: r, history: history, stored: stored, current: current}
	mayHaveDelete := history.Unseen == LikelyUnseen
	for _, event := range history.Events {
		mayHaveDelete = mayHaveDelete || event.Kind == value.Delete
		if event.Missed {
			b.missed = append(b.missed, event.Event)
		}
	}
	b.sensitive = r.findSensitiveParts(stored, b.missed)
	if b.sensitive.allIfDeleted && mayHaveDelete {
		for column := range r.fields {
			b.sensitive.columns[column] = !r.isKey(column)
		}
	}
	for _, event := range history.Events {
		reduced := b.reduce(event.Event)
		b.all = append(b.all, reduced)
		if !event.Missed {
			b.applied = append(b.applied, reduced)
		}
	}
	return b, nil
}

// reduce leaves the columns that are not sensitive out of an event. They need no trial. Also, a trial that starts from
// the stored row would add each amount to a sum a second time, which could overflow. NOT NULL columns stay, since a
// fold fails without them.
func (b *backdating) reduce(event *value.Event) *value.Event {
	if event.Kind == value.Assign {
		return event
	}
	reduced := b.rules.leaveOut(event, func(column int) bool {
		return !b.sensitive.columns[column] && !b.rules.fields[column].Type.NotNull
	})
	reduced.Unchanged = false // A trial has no stored values for the columns that were left out.
	return reduced
}

// leaveOut returns a copy of an event that does not change certain columns. The copy always keeps the key and the
// sequence fields, which are the columns that order a key's events.
func (r *Rules) leaveOut(event *value.Event, isLeftOut func(column int) bool) *value.Event {
	copied := *event
	copied.Values = slices.Clone(event.Values)
	copied.Given = nil
	for column := range copied.Values {
		if isLeftOut(column) && !r.isKeyOrSequence(column) {
			copied.Values[column] = value.Unchanged
		}
		if copied.Values[column].Given() {
			copied.Given = append(copied.Given, int32(column))
		}
	}
	return &copied
}

func (r *Rules) isKeyOrSequence(column int) bool { return r.isKey(column) || r.IsSequence(column) }

// foldCopy folds events into a copy of a row, which is nil for an unknown key. It changes neither row nor events.
func (r *Rules) foldCopy(start *value.Row, events []*value.Event) (foldResult, error) {
	merger := r.NewRowMerger()
	if err := merger.beginWithCopy(start); err != nil {
		return foldResult{}, err
	}
	for _, event := range events {
		if event.KeyOnly {
			// Fold writes the stored values into an event that has only its key, so Fold is given a copy.
			event = r.leaveOut(event, func(int) bool { return false })
		}
		if err := merger.Fold(event); err != nil {
			return foldResult{}, &FoldError{Origin: event.Origin, Err: err}
		}
	}
	return foldResult{values: merger.row.Values, visible: merger.isVisible(), slots: merger.slots}, nil
}

// appliedThen returns the applied events, followed by some other events in reduced form.
func (b *backdating) appliedThen(events []*value.Event) []*value.Event {
	all := slices.Clone(b.applied)
	for _, event := range events {
		all = append(all, b.reduce(event))
	}
	return all
}

func (b *backdating) runTrials() error {
	if err := b.runTrial(nil); err != nil {
		return err
	}
	if b.stored == nil || (b.history.Complete && b.historyGivesStoredRow()) {
		return nil
	}
	return b.runTrial(b.stored)
}

func (b *backdating) runTrial(start *value.Row) error {
	last, err := b.rules.foldCopy(start, b.appliedThen(b.missed))
	if err != nil {
		return err
	}
	onTime, err := b.rules.foldCopy(start, b.all)
	if err != nil {
		return err
	}
	without, err := b.rules.foldCopy(start, b.applied)
	if err != nil {
		return err
	}
	b.trials = append(b.trials, trial{onTime: onTime, last: last, without: without})
	return nil
}

// historyGivesStoredRow reports whether folding the applied events into an unknown key gives the stored row.
func (b *backdating) historyGivesStoredRow() bool { return b.agree(b.trials[0].without, b.current) }

// agree reports whether two rows are equal in their sensitive columns, their sequence fields and their visibility.
func (b *backdating) agree(x, y foldResult) bool {
	for column, isSensitive := range b.sensitive.columns {
		if (isSensitive || b.rules.IsSequence(column)) && x.values[column] != y.values[column] {
			return false
		}
	}
	return x.visible == y.visible
}

func (b *backdating) inAllTrials(holds func(trial) bool) bool {
	return !slices.ContainsFunc(b.trials, func(t trial) bool { return !holds(t) })
}
