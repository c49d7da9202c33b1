package fold

import (
	"cmp"
	"errors"
	"slices"

	"merger/internal/catalog/deadletter"
	"merger/internal/value"
)

// A record (of Kafka, or a line of a file) gives one or more events: inserts, updates or deletes for the row of one
// key. To reject events is to leave them out of the merge, so that the commit can go on, and the caller can store them
// as a dead letter.

// ErrTooManyRejections means that a commit has more rejections than Tolerance.RejectionsMax.
var ErrTooManyRejections = errors.New("too many events cannot be merged")

// EventError is a failure to merge an event. If a commit returns it, that commit has stored nothing.
type EventError struct {
	// Origin identifies the record that the event came from.
	Origin value.Origin
	Err    error
}

func (e *EventError) Error() string { return e.Err.Error() }

func (e *EventError) Unwrap() error { return e.Err }

// Tolerance says what happens to a record that cannot be merged. If the Tolerance covers the record, the record is
// rejected and the commit goes on. Otherwise the commit fails. The zero Tolerance covers no record.
type Tolerance struct {
	// Covers reports whether a record's events are allowed to be rejected.
	Covers func(value.Origin) bool
	// RejectionsMax bounds the number of rejections in one commit, and so their memory.
	RejectionsMax int64
}

// MayReject reports whether the Tolerance covers a record.
func (t Tolerance) MayReject(origin value.Origin) bool { return t.Covers != nil && t.Covers(origin) }

// Rejection holds all events that one record has for one key, after one of those events has failed to merge. They are
// rejected together, so that the old and the new row of an update are never separated.
type Rejection struct {
	EventError
	Events []deadletter.Event
	// MustRedo is set if the record has revocable events, which come from merger's copy of a database table. The
	// commit must then not be published, but be computed again without the record. Events is empty.
	MustRedo bool
}

// SortByOrigin sorts rejections by the record that they came from: by its Kafka partition or file, and then by its
// offset.
func SortByOrigin(rejected []Rejection) {
	slices.SortStableFunc(rejected, func(a, b Rejection) int {
		return cmp.Or(cmp.Compare(a.Origin.Stream, b.Origin.Stream), cmp.Compare(a.Origin.Offset, b.Origin.Offset))
	})
}
