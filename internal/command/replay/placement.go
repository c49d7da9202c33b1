package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"merger/engine/partialupdate"
	"merger/internal/runtime"
	"merger/internal/value"
	"merger/sink"
)

// A dead letter is a bad record that a job has stored aside instead of applying it. A replay makes an entry for each,
// and turns the record into events: inserts, updates and deletes of the table's rows. To fold an event is to merge it
// into its key's row. A stream is one Kafka partition or one file.
//
// To place a dead letter is to give it the effect that its record would have had when it was first read. Where the
// order of arrival can change a key's row, the replay reads the key's history (its other events) from the sources, and
// asks the merge rules which events to fold now so that the row becomes what it would be had the record been applied on
// time (Rules.Backdate).

// errUnplaced is wrapped by the error of a dead letter that cannot be placed, because the effect that it would have had
// cannot be worked out.
var errUnplaced = errors.New("not replayed, since it might overwrite newer data")

func unplaced(why string) error {
	return fmt.Errorf("%w: %s; compare it with the row, and then DELETE it, or apply it as the key's latest record "+
		"with merger replay --as-newest", errUnplaced, why)
}

// replayedKey is a key for which dead letters have events.
type replayedKey struct {
	// name is the encoded key.
	name string
	// events is in the order of the entries.
	events []*value.Event
	// stored is nil if the table has no stored row for the key.
	stored *value.Row
}

func (r *round) entryOf(event *value.Event) *entry { return &r.entries[event.Origin.Stream] }

// place returns the events to fold, and sets notPlaced in the entries that must stay dead letters.
func (r *round) place(ctx context.Context) ([]*value.Event, error) {
	keys, err := r.loadKeys(ctx)
	if err != nil {
		return nil, err
	}
	for i := range r.entries {
		if e := &r.entries[i]; !e.isWithheld {
			e.notPlaced = nil
		}
	}
	err = r.readHistory(ctx, keys)
	if errors.Is(err, errHistoryTooLarge) && len(r.entries) == 1 {
		r.entries[0].notPlaced = unplaced(errHistoryTooLarge.Error())
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	// A record is applied whole or not at all. So if it cannot be placed for one of its keys, all keys are placed again
	// without that record.
	for {
		events, allPlaced := r.placeKeys(keys)
		if allPlaced {
			return events, nil
		}
	}
}

func (r *round) placeKeys(keys []*replayedKey) (events []*value.Event, allPlaced bool) {
	isGivenUp := func(event *value.Event) bool { return r.entryOf(event).notPlaced != nil }
	allPlaced = true
	for _, key := range keys {
		key.events = slices.DeleteFunc(key.events, isGivenUp)
		placed, err := r.placeKey(key)
		events = append(events, placed...)
		if err != nil {
			r.giveUp(key, err)
			allPlaced = false
		}
	}
	return events, allPlaced
}

// giveUp sets notPlaced after a key could not be placed. If the cause is that one entry's event cannot be merged, it
// sets notPlaced only in that entry. Otherwise it sets it in all entries of the key.
func (r *round) giveUp(key *replayedKey, why error) {
	failure, isFoldError := errors.AsType[*partialupdate.FoldError](why)
	if isFoldError && failure.Origin != pastOrigin {
		r.entries[failure.Origin.Stream].notPlaced = why
		return
	}
	if isFoldError {
		why = unplaced("another record of its key could then not be merged: " + why.Error())
	}
	for _, event := range key.events {
		r.entryOf(event).notPlaced = why
	}
}

// loadKeys returns the keys of the entries' events in their sort order, each with its stored row.
func (r *round) loadKeys(ctx context.Context) ([]*replayedKey, error) {
	byName := map[string]*replayedKey{}
	for _, event := range r.allEvents() {
		name := runtime.RowKey(r.table, event.Values)
		if byName[name] == nil {
			byName[name] = &replayedKey{name: name}
		}
		byName[name].events = append(byName[name].events, event)
	}
	keys := slices.SortedFunc(maps.Values(byName), func(a, b *replayedKey) int { return cmp.Compare(a.name, b.name) })
	var lookups []sink.Key
	for _, key := range keys {
		lookups = append(lookups, sink.NewKey(r.table, key.events[0].Values))
	}
	stored, err := r.writer.FindStored(ctx, lookups)
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		key.stored = stored[i]
	}
	return keys, nil
}

// needsHistory reports whether the order of arrival can change the key's row. Rules.ArrivalMatters answers that for the
// order between the dead letters' events and the stored row. It does not cover the order among dead letters from
// different streams, so those always need the history.
func (r *round) needsHistory(key *replayedKey) bool {
	first := r.entryOf(key.events[0])
	isOfOtherStream := func(event *value.Event) bool {
		other := r.entryOf(event)
		return other.Source != first.Source || other.Stream != first.Stream
	}
	return r.table.Rules.ArrivalMatters(key.stored, key.events) || slices.ContainsFunc(key.events, isOfOtherStream)
}

// readHistory reads the history up to the offsets that the table has committed, if any key needs it. If a running job
// commits first, the replay's commit is attempted again, and the job may have to wait for it. To keep that wait short,
// a later attempt reads only the records that are new since the previous one.
func (r *round) readHistory(ctx context.Context, keys []*replayedKey) error {
	var watched []*replayedKey
	canContinue := r.history != nil
	for _, key := range keys {
		if r.needsHistory(key) {
			watched = append(watched, key)
			canContinue = canContinue && r.history.watches(key.name)
		}
	}
	if watched == nil {
		return nil
	}
	if !canContinue {
		r.history = r.newHistory(watched)
	}
	return r.history.catchUp(ctx, r.writer.Progress())
}

// placeKey returns the events to fold into one key, or the reason why its dead letters must stay.
func (r *round) placeKey(key *replayedKey) ([]*value.Event, error) {
	if len(key.events) == 0 || !r.needsHistory(key) {
		return key.events, nil
	}
	line, err := r.newTimeline(key)
	if err != nil {
		return nil, err
	}
	unseen, whyUnseen := r.unseenAfter(line.missed)
	line.forgetOvertakenLineages(unseen)
	past := partialupdate.History{
		Events:   line.sorted(ambiguousFirst),
		Complete: r.history.isComplete(r.writer.Progress()),
		Unseen:   unseen,
	}
	events, err := r.table.Rules.Backdate(key.stored, past)
	if errors.Is(err, partialupdate.ErrPastUnknown) {
		return nil, unplaced(cmp.Or(whyUnseen, "the result depends on the key's other records, "+
			"and those that the sources hold, merged again, do not give the stored row under this job"))
	}
	if err != nil || line.ambiguous == nil {
		return events, err
	}
	// Some events of the history may have been read either before or after the dead letters. The result is used only if
	// it is the same in both orders.
	past.Events = line.sorted(ambiguousLast)
	otherEvents, err := r.table.Rules.Backdate(key.stored, past)
	if err != nil || !reflect.DeepEqual(events, otherEvents) {
		return nil, unplaced(line.ambiguous.Place(line.ambiguous.Offset) +
			" has the same key, and the file has changed since, so it is unknown which came first")
	}
	return events, nil
}

// unseenAfter says whether the row may have had changes that the history lacks, later than the dead letters' records in
// missed. It also returns the reason, for the user.
func (r *round) unseenAfter(missed []missedRecord) (unseen partialupdate.Unseen, why string) {
	progress := r.writer.Progress()
	for _, record := range missed {
		if lost := r.history.lostAfter(record); lost != "" {
			return partialupdate.LikelyUnseen, lost
		}
		if runtime.StatementCount(progress) > record.statementsBefore {
			why = "SQL has changed the table since, and the sources, merged again, do not give the stored row"
		}
		why = cmp.Or(why, r.history.doubtAfter(record, progress))
	}
	if why != "" {
		return partialupdate.PerhapsUnseen, why
	}
	return partialupdate.NoneUnseen, ""
}
