package sink

import (
	"errors"
	"sync/atomic"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/deadletter"
	"merger/internal/value"
)

// ErrTooManyRejections says that a checkpoint has more events to set aside than its Tolerance has room for.
var ErrTooManyRejections = errors.New("too many events cannot be merged")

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

// foldWarily folds a key's events again, record by record, and takes back each record that fails. Saving the row before
// each is too slow for keys that have no such record.
func (f *bucketFold) foldWarily(events *lsm.Events) error {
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
			if r.Events = append(r.Events, deadletter.Keep(e)); r.Err == nil {
				r.Err = f.folder.Fold(e)
			}
			f.horizonMillis = min(f.horizonMillis, e.Millis)
		}
		switch {
		case r.Err == nil:
		case !f.allowance.covers(r.Origin):
			return &r.EventError
		case f.allowance.used.Add(1) > f.allowance.RejectionsMax:
			return errors.Join(ErrTooManyRejections, r.Err)
		default:
			f.folder.Restore(&saved)
			f.rejected = append(f.rejected, r)
		}
	}
}
