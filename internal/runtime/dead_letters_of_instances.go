package runtime

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/value"
	"merger/sink"
)

// An instance group is several processes (instances) that share one job, each writing some buckets of a table. Every
// instance reads every record, computes its events (rows bound for the table), and keeps only the events for its own
// buckets. The instances read at their own pace. So a record is read for different buckets at different times, and
// perhaps under different versions of the job: it may fail for one bucket, and succeed for another after the job has
// been corrected.
//
// Each instance therefore sets a bad record aside for its own buckets only: it skips the record, and stores it as a
// dead letter in a separate table. That table still has only one dead letter for the record, whose OtherBuckets lists
// the buckets that the record may have been meant for, but for which it has not been set aside. A replay, which applies
// dead letters later, leaves a dead letter alone until its record has been read for all buckets. The listed buckets
// have by then applied the record without error, so the replay leaves out the events for those buckets.

// ownsBadRecord reports whether the current record, which is bad for the table of the route r, may have been meant for
// a bucket that this instance writes and that has not read the record before. It also returns the other buckets for
// which the record may have been meant.
func (w *worker) ownsBadRecord(r *route, offset int64) (otherBuckets []int32, owns bool) {
	start := w.starts[r.index]
	if offset < start.offset {
		return nil, false
	}
	if start.ranges == nil {
		return nil, true
	}
	var peeked []int32
	allKnown := true
	for _, f := range w.feeds {
		if f.route == r {
			peeked = append(peeked, f.peeker.bucket)
			allKnown = allKnown && f.peeker.isKnown
		}
	}
	if offset < start.inherited {
		return nil, start.ranges.takes(peeked[0], offset)
	}
	for bucket := range int32(len(start.ranges)) {
		if allKnown && !slices.Contains(peeked, bucket) {
			continue
		}
		if start.ranges.takes(bucket, offset) {
			owns = true
		} else {
			otherBuckets = append(otherBuckets, bucket)
		}
	}
	return otherBuckets, owns
}

// joinStoredDeadLetters takes a commit's changes to the table of dead letters, and joins each new dead letter with the
// one that is already stored for the same record on behalf of other buckets.
//
// The returned changes begin with a removal of each such stored dead letter, although the joined one would overwrite it
// anyway. A rollback of the table learns what to restore from the changes of the commits that it undoes, and only a
// removal carries a copy of the earlier dead letter.
func (w *writer) joinStoredDeadLetters(
	ctx context.Context, changes []deadletter.OutboxEntry,
) ([]deadletter.OutboxEntry, error) {
	progress := w.sink.Progress()
	if len(changes) == 0 || progress.Outbox() == "" {
		return changes, nil
	}
	furthest := map[string][]source.Position{}
	for name, stored := range progress.Sources {
		if !stored.IsEven() {
			furthest[name] = stored.Furthest()
		}
	}
	// A record can have a stored dead letter only if some bucket has read past that record.
	mayBeStored := func(change deadletter.OutboxEntry) bool {
		isPast := func(p source.Position) bool { return p.Stream == change.Stream && p.Offset > change.Offset }
		return !change.Removed && slices.ContainsFunc(furthest[change.Source], isPast)
	}
	if !slices.ContainsFunc(changes, mayBeStored) {
		return changes, nil
	}
	if err := w.sink.DeliverDeadLetters(ctx); err != nil {
		return nil, err
	}
	var removals []deadletter.OutboxEntry
	for i, change := range changes {
		if !mayBeStored(change) {
			continue
		}
		stored, err := w.findDeadLetter(ctx, &change)
		if err != nil {
			return nil, err
		}
		if stored == nil {
			continue
		}
		removals = append(removals, deadletter.OutboxEntry{DeadLetter: *stored, Removed: true})
		changes[i].DeadLetter, err = joinDeadLetters(ctx, w.table, *stored, change.DeadLetter)
		if err != nil {
			return nil, err
		}
	}
	return append(removals, changes...), nil
}

// findDeadLetter returns the stored dead letter of the record that a change to the table of dead letters concerns, or
// nil.
func (w *writer) findDeadLetter(ctx context.Context, change *deadletter.OutboxEntry) (*deadletter.DeadLetter, error) {
	deadLetters := w.sink.DeadLetters()
	rows, err := deadLetters.FindStored(ctx, []sink.Key{sink.NewKey(deadLetters.Table, change.Event().Values)})
	if err != nil || rows[0] == nil || rows[0].Kind == value.Delete {
		return nil, err
	}
	stored, err := deadletter.FromRow(rows[0].Values)
	return &stored, err
}

// joinDeadLetters returns the one dead letter of a record that two sets of buckets have set aside.
func joinDeadLetters(
	ctx context.Context, table *catalog.Table, stored, added deadletter.DeadLetter,
) (deadletter.DeadLetter, error) {
	if added.Stage == deadletter.Ignored {
		return stored, nil
	}
	if stored.Stage == deadletter.Ignored {
		return added, nil
	}
	storedEvents, err := UnmergedEvents(ctx, table, &stored)
	if err != nil {
		return stored, err
	}
	var events []deadletter.Event
	for _, event := range storedEvents {
		events = append(events, deadletter.CopyEvent(event))
	}
	events = append(events, added.Detail.Events...)

	// A dead letter of the stage Merge holds only the events that could not be merged into their rows. One of an
	// earlier stage holds the whole record, and so becomes the base of the joined dead letter.
	joined := stored
	switch {
	case !stored.HoldsRecord() && !added.HoldsRecord():
		joined.Value = deadletter.OfEvents(stored.ID, table.Schema, events, errors.New(stored.Reason)).Value
	case !stored.HoldsRecord():
		joined = added
	case added.HoldsRecord():
		hasSetAside := func(bucket int32) bool { return !slices.Contains(added.Detail.OtherBuckets, bucket) }
		joined.Detail.OtherBuckets = slices.DeleteFunc(slices.Clone(stored.Detail.OtherBuckets), hasSetAside)
	}
	if events != nil {
		joined.Detail.Events = events
		joined.Detail.SchemaID = table.Schema.ID
	}
	return joined, nil
}

// InOtherBuckets returns a function that reports whether an event is for one of a dead letter's OtherBuckets. It
// returns nil if the dead letter lists no such bucket.
func InOtherBuckets(table *catalog.Table, deadLetter *deadletter.DeadLetter) (func(*value.Event) bool, error) {
	others := deadLetter.Detail.OtherBuckets
	if len(others) == 0 {
		return nil, nil
	}
	// The numbers in OtherBuckets refer to the bucket count that the table had when the record was set aside. If the
	// table has been rescaled since, an event's bucket must be computed with that old count.
	tableThen := table.Table
	if deadLetter.Detail.BucketCount != table.Options.Buckets {
		definition := *table.Schema
		definition.Options = maps.Clone(definition.Options)
		definition.Options["bucket"] = strconv.Itoa(deadLetter.Detail.BucketCount)
		var err error
		tableThen, err = paimon.NewTable(table.Store, table.Folder, &definition)
		if err != nil {
			return nil, err
		}
	}
	return func(event *value.Event) bool {
		return slices.Contains(others, tableThen.NewRouter().Number(event.Values))
	}, nil
}
