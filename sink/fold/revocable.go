package fold

import (
	"errors"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/value"
)

// An event is revocable if it comes from merger's copy of a database table. The copy records what each of its rows has
// given to the table, in order to take exactly that back later. If the fold simply left out such an event, the copy
// would disagree with the table for good. So its Rejection has MustRedo set, and the fold goes on only in order to find
// the commit's other bad records.

var errNoInputs = errors.New("a row must be computed again, but the commit has no inputs; please report this bug")

// foldRevocable folds the revocable events of the current key, and passes over the key's other events. It reports
// false if it has rejected a record.
func (f *Folder) foldRevocable(events *lsm.Events) (isMerged bool, err error) {
	hasFailed := false
	for event := events.Next(); event != nil; event = events.Next() {
		if !event.Lineage.Role.IsRevocable() {
			continue
		}
		f.count(event)
		if err := f.rules.Fold(event); err != nil {
			hasFailed = true
			if err := f.rejectRevocable(event.Origin, err); err != nil {
				return false, err
			}
		}
	}
	if hasFailed {
		return false, nil
	}
	err = f.rules.Settle(f.eachInput)
	if _, blamesRecord := errors.AsType[*partialupdate.FoldError](err); blamesRecord {
		return false, f.rejectBlamed(err)
	}
	return err == nil, err
}

// rejectBlamed rejects the record of a *partialupdate.FoldError, or of each such error that has been joined.
func (f *Folder) rejectBlamed(failure error) error {
	failures := []error{failure}
	if joined, isJoined := failure.(interface{ Unwrap() []error }); isJoined {
		failures = joined.Unwrap()
	}
	for _, failure := range failures {
		blamed, _ := errors.AsType[*partialupdate.FoldError](failure)
		if err := f.rejectRevocable(blamed.Origin, blamed.Err); err != nil {
			return err
		}
	}
	return nil
}

// rejectRevocable rejects a record, unless that record is the one that was rejected last.
func (f *Folder) rejectRevocable(origin value.Origin, err error) error {
	if last := len(f.Rejected) - 1; last >= 0 && f.Rejected[last].MustRedo && f.Rejected[last].Origin == origin {
		return nil
	}
	return f.reject(Rejection{EventError: EventError{origin, err}, MustRedo: true})
}

// eachInput is a partialupdate.Inputs. It opens the Folder's Inputs when they are first needed.
func (f *Folder) eachInput(row []value.Value, isWanted func(column int) bool, visit func(*value.Event) error) error {
	if f.NewInputs == nil {
		return errNoInputs
	}
	if f.inputs == nil {
		f.inputs = f.NewInputs()
	}
	return f.inputs.Each(row, isWanted, func(event *value.Event) error {
		f.beat()
		return visit(event)
	})
}
