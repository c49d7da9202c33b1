// Package fold merges each key's buffered events into the key's row, which is called folding. An event is an insert, an
// update or a delete for one key, and one source record may give several. If an event cannot be merged, all events of
// its record for that key can be rejected: they are left out, and handed to the caller. Tables with a primary key and
// tables with a 'merger.key' both use it. The merge rules are in engine/partialupdate.
//
// An event is revocable if it comes from merger's copy of a database table. A key's revocable events are folded after
// its other events.
//
// One goroutine drives a Folder. The Folders of one commit may run in parallel.
package fold

import (
	"errors"
	"math"
	"sync/atomic"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog/deadletter"
	"merger/internal/value"
)

// eventsPerBeat is how many events are folded between two calls of Folder.Beat, which show that the job is alive. It is
// small, since an aggregate over a large collection can make each event slow.
const eventsPerBeat = 256

// Folder folds the events of one key after another.
type Folder struct {
	// Beat, if set, is called now and then while events are folded.
	Beat func()
	// NewInputs must be set if any event has the role value.Revocable. It is called when the inputs are first needed.
	// The Folder must then be closed.
	NewInputs func() Inputs
	// Rejected holds the events that have been rejected so far.
	Rejected []Rejection
	// OldestMillis is the oldest record timestamp among the folded events.
	OldestMillis int64

	rules     *partialupdate.RowMerger
	tolerance Tolerance
	// rejections counts the rejections of all Folders that share the tolerance.
	rejections *atomic.Int64
	folded     int
	// hasRevocable is set if the current key has a revocable event.
	hasRevocable bool
	// inputs is nil until it is needed.
	inputs Inputs
}

// Folders returns a function that makes Folders. Together they make no more rejections than the tolerance allows.
func Folders(rules *partialupdate.Rules, tolerance Tolerance) func() *Folder {
	rejections := new(atomic.Int64)
	return func() *Folder {
		return &Folder{
			OldestMillis: math.MaxInt64,
			rules:        rules.NewRowMerger(),
			tolerance:    tolerance,
			rejections:   rejections,
		}
	}
}

// Fold folds into row the events of the key at which events stands. If found is set, row holds the key's stored row,
// and reread must load that row again. Fold reports whether the key has a row afterwards. The row is valid until the
// next call.
func (f *Folder) Fold(row *value.Row, found bool, events *lsm.Events, reread func() error) (known bool, err error) {
	if err := f.rules.Begin(row, found); err != nil {
		return false, err
	}
	start := events.Mark()
	f.hasRevocable = events.AreRevocable
	for !events.AreRevocable {
		event := events.Next()
		if event == nil {
			break
		}
		if event.Lineage.Role.IsRevocable() {
			f.hasRevocable = true
			continue
		}
		err := f.rules.Fold(event)
		if err == nil {
			f.count(event)
			continue
		}
		if !f.tolerance.MayReject(event.Origin) {
			return false, &EventError{event.Origin, err}
		}
		// The row is half merged, so start the key again.
		events.Rewind(start)
		if err := f.beginAgain(row, found, reread); err != nil {
			return false, err
		}
		if err := f.foldByRecord(events); err != nil {
			return false, err
		}
		break
	}
	if !f.hasRevocable {
		return f.rules.End(), nil
	}
	events.Rewind(start)
	isMerged, err := f.foldRevocable(events)
	if err != nil {
		return false, err
	}
	// After a rejection the row is half merged, and the writer might fail to store it.
	if !isMerged {
		if err := f.beginAgain(row, found, reread); err != nil {
			return false, err
		}
	}
	return f.rules.End(), nil
}

// beginAgain undoes all events of the current key.
func (f *Folder) beginAgain(row *value.Row, found bool, reread func() error) error {
	if err := reread(); err != nil {
		return err
	}
	return f.rules.Begin(row, found)
}

// foldByRecord folds the current key's events one record at a time, and undoes each record that fails. It must save the
// row before each record, which would be too slow for the many keys that have no bad record.
func (f *Folder) foldByRecord(events *lsm.Events) error {
	var saved partialupdate.SavedRow
	for {
		start := events.Mark()
		first := events.Next()
		if first == nil {
			return nil
		}
		record := Rejection{EventError: EventError{Origin: first.Origin}}
		f.rules.Save(&saved)
		events.Rewind(start)
		for event := events.NextOf(record.Origin); event != nil; event = events.NextOf(record.Origin) {
			if event.Lineage.Role.IsRevocable() {
				record.MustRedo = true
				f.hasRevocable = true
				continue
			}
			record.Events = append(record.Events, deadletter.CopyEvent(event))
			if record.Err == nil {
				record.Err = f.rules.Fold(event)
			}
			f.count(event)
		}
		if record.Err == nil {
			continue
		}
		if record.MustRedo {
			record.Events = nil
		}
		if err := f.reject(record); err != nil {
			return err
		}
		f.rules.Restore(&saved)
	}
}

// reject adds a record to Rejected, or fails if the tolerance does not allow that.
func (f *Folder) reject(record Rejection) error {
	if !f.tolerance.MayReject(record.Origin) {
		return &record.EventError
	}
	rejections := f.rejections.Add(1)
	if rejections > f.tolerance.RejectionsMax {
		return errors.Join(ErrTooManyRejections, record.Err)
	}
	f.Rejected = append(f.Rejected, record)
	return nil
}

// count notes that an event has been folded.
func (f *Folder) count(event *value.Event) {
	f.OldestMillis = min(f.OldestMillis, event.Millis)
	f.beat()
}

// beat notes one step of work.
func (f *Folder) beat() {
	f.folded++
	if f.folded%eventsPerBeat == 0 && f.Beat != nil {
		f.Beat()
	}
}

// Close releases what NewInputs has opened. The Folder can still be used, and must then be closed again.
func (f *Folder) Close() error {
	inputs := f.inputs
	if inputs == nil {
		return nil
	}
	f.inputs = nil
	return inputs.Close()
}

// Tally returns the counts of the folded events, for each sequence group: each set of columns that share one order of
// events.
func (f *Folder) Tally() partialupdate.Tally { return f.rules.Tally() }

// MustStore reports whether the table must store a row. A deleted row is stored, as a tombstone, if it can affect how a
// later event is merged.
func (f *Folder) MustStore(row *value.Row) bool {
	return row.Kind != value.Delete || !f.rules.IsForgettable(row, math.MinInt64)
}
