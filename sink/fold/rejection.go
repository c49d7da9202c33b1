package fold

import (
	"cmp"
	"errors"
	"slices"

	"merger/internal/catalog/deadletter"
	"merger/internal/value"
)

// ErrTooManyRejections means that a checkpoint has more rejections than Tolerance.RejectionsMax.
var ErrTooManyRejections = errors.New("too many events cannot be merged")

// EventError is a failure to merge an event. If a commit returns it, nothing of the checkpoint has been stored.
type EventError struct {
	// Origin identifies the record that the event came from.
	Origin value.Origin
	Err    error
}

func (e *EventError) Error() string { return e.Err.Error() }

func (e *EventError) Unwrap() error { return e.Err }

// Tolerance says which records are set aside if they cannot be merged. With the zero Tolerance, none is.
type Tolerance struct {
	// Covers reports whether a record may be set aside.
	Covers func(value.Origin) bool
	// RejectionsMax bounds the number of rejections in one checkpoint, and so their memory.
	RejectionsMax int64
}

func (t Tolerance) covers(origin value.Origin) bool { return t.Covers != nil && t.Covers(origin) }

// Rejection holds all events that one record has for one key, after one of those events has failed to merge. They are
// set aside together, so that the old and the new row of an update are never separated.
type Rejection struct {
	EventError
	Events []deadletter.Event
}

// SortByOrigin sorts rejections by stream and offset.
func SortByOrigin(rejected []Rejection) {
	slices.SortStableFunc(rejected, func(a, b Rejection) int {
		return cmp.Or(cmp.Compare(a.Origin.Stream, b.Origin.Stream), cmp.Compare(a.Origin.Offset, b.Origin.Offset))
	})
}
