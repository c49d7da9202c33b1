package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"merger/config"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/exec/current"
	"merger/internal/runtime"
	"merger/internal/value"
)

// A dead letter is a bad record that a job has stored aside instead of applying it, and an entry is one that is being
// retried. Its changes are the inserts, updates and deletes of a source's rows that the record holds.
//
// If the table keeps a copy of the source's current rows, a change goes to that copy, which computes the events for the
// table. The copy ignores a stale change: one whose row has had a newer change. Usually that is right, since the newer
// change has replaced the whole row. There are two exceptions:
//
//   - The newer change has left out a value that the stale change has set. See heirs.go.
//   - The table needs every change: it keeps each version of a row, or it has believed the old row in the newer
//     change's message. The stale change then bypasses the copy, and gives its events as if there were no copy.

func (r *round) bindCopies(ctx context.Context, sources []*config.Source) error {
	states, err := r.writer.States(ctx)
	if err != nil {
		return err
	}
	r.copies = current.NewCopies(r.table)
	return runtime.BindCopies(r.copies, sources, r.table, r.writer.State(), r.writer.Progress(), states)
}

// predatesCopy reports whether a record was set aside while the table read its source without a copy. The changes that
// followed it have gone past the copy, and so must its own.
func predatesCopy(e *entry, copies *current.Copies) bool {
	return !e.Detail.HadCopy && copies.IsPartial(e.Source)
}

// takeChange sends a decoded change to the copy, or past it.
func (d *decoder) takeChange(change *decode.Change, apply func(*decode.Change) error) error {
	index := d.rereader.ChangeIndex()
	d.hasKeylessChange = d.hasKeylessChange || (change.Key == nil && !change.Truncates)
	if d.patch != nil {
		return d.applyPatched(change, index, apply)
	}
	e := d.entry
	isPartlyApplied := e.Detail.Events != nil || e.Detail.OtherBuckets != nil
	if change.Key == nil && !change.Truncates && d.isScanned {
		// The change has no copy to predate, and must reach the table's joins and groups.
		d.rereader.BypassCopy(isPartlyApplied)
		return apply(change)
	}
	if predatesCopy(e, d.copies) && !isPartlyApplied && !change.Truncates {
		// The copy is only asked what it knows of the row.
		d.rereader.BypassCopy(false)
		probes := e.changes.Len()
		if err := apply(change); err != nil || e.changes.Len() == probes {
			return err
		}
	}
	d.rereader.BypassCopy(predatesCopy(e, d.copies) || isPartlyApplied || e.bypasses[index])
	buffered := e.changes.Len()
	if err := apply(change); err != nil || e.changes.Len() == buffered {
		return err
	}
	if b := d.bequestOf(change); b != nil {
		if e.bequests == nil {
			e.bequests = map[int]*bequest{}
		}
		e.bequests[index] = b
	}
	return nil
}

// addChanges is the commit's first stage. It gives the copies the entries' changes.
func (r *round) addChanges(ctx context.Context, run *exec.StageRun) error {
	r.placedAt = nil
	r.failLeftOut()
	patches, err := r.findPatches(ctx)
	if err != nil {
		return err
	}
	// A patch takes the place of its heir, which may lie between two dead letters.
	addPatchesBefore := func(e *entry) {
		for ; len(patches) > 0 && (e == nil || patches[0].heir.Compare(e.ID) < 0); patches = patches[1:] {
			if patches[0].entry.bequests != nil {
				run.Output.Add(&patches[0].changes)
			}
		}
	}
	for i := range r.entries {
		addPatchesBefore(&r.entries[i])
		run.Output.Add(&r.entries[i].changes)
	}
	addPatchesBefore(nil)
	return nil
}

// failLeftOut marks the entries that the commit has found to be still bad.
func (r *round) failLeftOut() {
	for origin, bad := range r.redo.LeftOut {
		e := r.entryAt(origin)
		if e.Detail.Events != nil {
			bad.Stage = e.Stage // The stage says whether the dead letter holds its record besides those events.
		}
		if e.failedAgain == nil {
			e.failedAgain = new(e.FailedAgain(bad.Stage, bad.Err))
			e.dropAll()
		}
	}
}

// reviewStale decides what to do about the changes that the copies have just ignored. It returns runtime.ErrRedo if the
// commit must then be computed again.
func (r *round) reviewStale(ctx context.Context) (err error) {
	r.failLeftOut()
	var redo error
	var believed []*entry
	decodeAgain := map[int]bool{}
	for _, stale := range r.redo.Rows.Stale {
		e := r.entryAt(stale.Origin)
		switch b := e.bequests[stale.Index]; {
		case stale.Origin.Stream >= len(r.entries):
			e.withhold(unplaced("a later change has left out one of its values, and that change was not found"))
		case (stale.IsNeeded || stale.WasBelieved) && !e.bypasses[stale.Index]:
			if stale.WasBelieved {
				believed = append(believed, e)
			}
			if e.bypasses == nil {
				e.bypasses = map[int]bool{}
			}
			e.bypasses[stale.Index] = true
			decodeAgain[stale.Origin.Stream] = true
		case b != nil && !b.isWatched:
			r.watch(b)
		default:
			continue
		}
		redo = runtime.ErrRedo
	}
	for _, index := range slices.Sorted(maps.Keys(decodeAgain)) {
		if err := r.decode(ctx, index); err != nil {
			return err
		}
	}
	for _, e := range believed {
		if r.mayStartSum(e.events) {
			e.withhold(errSumInDoubt)
		}
	}
	return redo
}

var errSumInDoubt = fmt.Errorf("%w: the table has no copy of this row's past, and a later change may or may not have "+
	"taken this record's amount back; compare the sum with the database, correct it with UPDATE, and DELETE the dead "+
	"letter", errUnplaced)

// mayStartSum reports whether a record's events add to a sum under a key that need not have had a row. A believed
// retraction does nothing to a key without a row, so it is unknown whether the amount is missing.
func (r *round) mayStartSum(events []*value.Event) bool {
	isPaired := func(event *value.Event) bool { return event.Paired }
	addsToSum := func(event *value.Event) bool {
		isSum := func(column int32) bool { return r.table.Rules.NeedsOldValues([]int{int(column)}) }
		return !event.Kind.Retracts() && slices.ContainsFunc(event.Given, isSum)
	}
	return slices.ContainsFunc(events, addsToSum) && !slices.ContainsFunc(events, isPaired)
}

// withholdHalfPlaced returns runtime.ErrRedo if a record has changes for a copy, and events that cannot be placed. A
// record is applied whole or not at all.
func (r *round) withholdHalfPlaced() (redo error) {
	for i := range r.entries {
		if e := &r.entries[i]; e.notPlaced != nil && e.changes.Len() > 0 {
			e.withhold(e.notPlaced)
			redo = runtime.ErrRedo
		}
	}
	return redo
}

// entryAt returns the entry that an event or a change belongs to.
func (r *round) entryAt(origin value.Origin) *entry {
	if origin.Stream < len(r.entries) {
		return &r.entries[origin.Stream]
	}
	return r.watched[origin.Stream-len(r.entries)].entry
}
