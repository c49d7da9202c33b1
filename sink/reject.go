package sink

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog/deadletter"
	"merger/internal/value"
)

// ErrTooManyRejections says that a checkpoint has more events to set aside than its Tolerance has room for.
var ErrTooManyRejections = errors.New("too many events cannot be merged")

// eventsPerBeat is few enough for a key whose aggregates make each event slow.
const eventsPerBeat = 256

// EventError is a failure to merge an event. Nothing of its checkpoint is stored.
type EventError struct {
	Origin value.Origin
	Err    error
}

func (e *EventError) Error() string { return e.Err.Error() }

func (e *EventError) Unwrap() error { return e.Err }

// Tolerance says which events are set aside if they cannot be merged. The zero Tolerance has none.
type Tolerance struct {
	Covers func(value.Origin) bool
	// RejectionsMax bounds the memory that they take.
	RejectionsMax int64
}

// Rejection is all the events that one record has for one key, if one of them cannot be merged. An update is so never
// applied by half.
type Rejection struct {
	EventError
	Events []deadletter.Event
}

// allowance is a Tolerance in use by several buckets.
type allowance struct {
	Tolerance
	used atomic.Int64
}

func (a *allowance) covers(origin value.Origin) bool { return a.Covers != nil && a.Covers(origin) }

// Folds returns what makes KeyFolds that share the Tolerance.
func (t Tolerance) Folds(rules *partialupdate.Rules) func() *KeyFold {
	shared := &allowance{Tolerance: t}
	return func() *KeyFold {
		return &KeyFold{folder: rules.NewFolder(), allowance: shared, horizonMillis: math.MaxInt64}
	}
}

// KeyFold folds the events of one key at a time, and sets aside those that it may.
type KeyFold struct {
	folder        *partialupdate.Folder
	allowance     *allowance
	horizonMillis int64
	// beat, if set, is called as events are folded.
	beat   func()
	folded int
	// Rejected is what it has set aside so far.
	Rejected []Rejection
}

// Fold folds the current key's events into its row, which reread must put back as it was. It reports false if the key is still
// unknown. The row is good until the next key.
func (f *KeyFold) Fold(row *value.Row, found bool, events *lsm.Events, reread func() error) (known bool, err error) {
	if err := f.folder.Begin(row, found); err != nil {
		return false, err
	}
	start := events.Mark()
	for e := events.Next(); e != nil; e = events.Next() {
		if err := f.folder.Fold(e); err != nil && !f.allowance.covers(e.Origin) {
			return false, &EventError{e.Origin, err}
		} else if err != nil {
			events.Rewind(start)
			if err := errors.Join(reread(), f.folder.Begin(row, found)); err != nil {
				return false, err
			}
			err = f.foldWarily(events)
			return err == nil && f.folder.End(), err
		}
		f.advance(e)
	}
	return f.folder.End(), nil
}

// advance notes that an event has been folded.
func (f *KeyFold) advance(e *value.Event) {
	f.horizonMillis = min(f.horizonMillis, e.Millis)
	f.folded++
	if f.folded%eventsPerBeat == 0 && f.beat != nil {
		f.beat()
	}
}

// Tally counts the events that it has folded.
func (f *KeyFold) Tally() partialupdate.Tally { return f.folder.Tally() }

// Matters reports whether a row that has just been folded must be stored.
func (f *KeyFold) Matters(row *value.Row) bool {
	return row.Kind != value.Delete || !f.folder.Forgettable(row, math.MinInt64)
}

// SortRejections orders them by origin.
func SortRejections(rejected []Rejection) []Rejection {
	slices.SortStableFunc(rejected, func(a, b Rejection) int {
		return cmp.Or(cmp.Compare(a.Origin.Stream, b.Origin.Stream), cmp.Compare(a.Origin.Offset, b.Origin.Offset))
	})
	return rejected
}

// foldWarily folds a key's events again, record by record, and takes back each record that fails. Saving the row before
// each is too slow for keys that have no such record.
func (f *KeyFold) foldWarily(events *lsm.Events) error {
	var saved partialupdate.Saved
	for start := events.Mark(); ; start = events.Mark() {
		first := events.Next()
		if first == nil {
			return nil
		}
		r := Rejection{EventError: EventError{Origin: first.Origin}}
		f.folder.Save(&saved)
		events.Rewind(start)
		for e := events.NextOf(r.Origin); e != nil; e = events.NextOf(r.Origin) {
			r.Events = append(r.Events, deadletter.Keep(e))
			if r.Err == nil {
				r.Err = f.folder.Fold(e)
			}
			f.advance(e)
		}
		switch {
		case r.Err == nil:
		case !f.allowance.covers(r.Origin):
			return &r.EventError
		case f.allowance.used.Add(1) > f.allowance.RejectionsMax:
			return errors.Join(ErrTooManyRejections, r.Err)
		default:
			f.folder.Restore(&saved)
			f.Rejected = append(f.Rejected, r)
		}
	}
}
