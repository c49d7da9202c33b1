// Package sourcerow decides what a change does to the stored row of a keyed source. A keyed source is a stream of
// changes (inserts, updates and deletes) to the rows of a database table whose key is known.
//
// Usually a change just replaces or removes the row of its key. The package covers the cases in which it does not:
//
//   - Place: the change has been overtaken, by a newer change or by a truncate that came in another Kafka partition.
//   - Shift: the database lets several rows have one key until their transaction commits.
//   - Shards: the row has moved to another database table of the source.
//
// The package does no I/O. The caller stores all three with each row.
package sourcerow

import (
	"cmp"
	"errors"

	"merger/internal/value"
)

// ErrUnseenRow ends the error for a change that leaves a value unchanged, although its row is not known. The row's
// earlier changes may still come in another Kafka partition.
var ErrUnseenRow = errors.New("have the capture tool take a snapshot of the database table")

// slackMillis is how much later a change's time may be than the time of a change that follows it in the same log. Times
// in a log are not strictly ordered, because transactions overlap and clocks are adjusted.
const slackMillis = 60_000

// Place says where a change stands among the changes of its database table.
type Place struct {
	Version value.Version
	// Stream identifies the Kafka partition that the change came in. All files of a source count as one stream, 0.
	Stream uint16
}

// compareInLog orders two changes by the database's log. It returns 0 if the log cannot tell.
func (p Place) compareInLog(other Place) int {
	if p.Version.Position == 0 || other.Version.Position == 0 {
		return 0
	}
	order := p.Version.Compare(other.Version)
	// A lower position with a much later time belongs to another log, as after a move to a new database.
	if int64(order)*(other.Version.Millis-p.Version.Millis) > slackMillis {
		return 0
	}
	return order
}

// IsOlder reports whether the change took place before another: by the log, or else by their times.
func (p Place) IsOlder(other Place) bool {
	return cmp.Or(p.compareInLog(other), cmp.Compare(p.Version.Millis, other.Version.Millis)) < 0
}

// IsOvertaken reports whether a change must be ignored, because the stored row has a newer change from another stream.
// Within one stream the later record always counts as the newer. A capture tool repeats its changes in order, so the
// row ends up right.
func (p Place) IsOvertaken(stored Place) bool { return p.Stream != stored.Stream && p.IsOlder(stored) }

// Precedes reports whether a truncate removes what the change has written. ArrivedEarlier says that the change was read
// before the truncate, which matters only if both came in one stream and the log cannot tell.
func (p Place) Precedes(truncate Place, arrivedEarlier bool) bool {
	if p.Stream == truncate.Stream && p.compareInLog(truncate) == 0 {
		return arrivedEarlier
	}
	return p.IsOlder(truncate)
}
