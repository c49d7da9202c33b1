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
)

// The buckets of a group meet a record at different times, and perhaps under different versions of the job. So each
// sets a bad record aside for itself. The record's one letter lists the buckets that have not done so, and a replay
// leaves out their events: such a bucket has found the record good, and has applied it.

// otherBuckets reports whether a bad record may be for a bucket that the lane takes it for. If so, it returns the other
// buckets that the record may be for.
func (w *worker) otherBuckets(l *lane, offset int64) (others []int32, concerned bool) {
	if offset < l.start.Offset {
		return nil, false
	}
	if l.windows == nil {
		return nil, true
	}
	var peeked []int32
	known := true
	for _, f := range w.feeds {
		if f.lane == l {
			peeked = append(peeked, f.peeker.bucket)
			known = known && f.peeker.known
		}
	}
	if offset < l.inherited {
		return nil, l.windows.takes(peeked[0], offset)
	}
	for bucket := range int32(len(l.windows)) {
		switch {
		case known && !slices.Contains(peeked, bucket):
		case l.windows.takes(bucket, offset):
			concerned = true
		default:
			others = append(others, bucket)
		}
	}
	return others, concerned
}

// joinStoredLetters completes new letters with what other buckets have set aside of the same records. Each stored
// letter is removed first, so that a rollback can bring it back.
func (w *writer) joinStoredLetters(ctx context.Context, changes []deadletter.Change) ([]deadletter.Change, error) {
	if len(changes) == 0 || w.Progress().Outbox() == "" {
		return changes, nil
	}
	furthest := map[string][]source.Position{}
	for name, read := range w.Progress().Sources {
		if !read.IsEven() {
			furthest[name] = read.Furthest()
		}
	}
	// Only a bucket that is further than ours can have met a record.
	mayBeStored := func(c deadletter.Change) bool {
		hasPassed := func(p source.Position) bool { return p.Stream == c.Stream && p.Offset > c.Offset }
		return !c.Removed && slices.ContainsFunc(furthest[c.Source], hasPassed)
	}
	if !slices.ContainsFunc(changes, mayBeStored) {
		return changes, nil
	}
	if err := w.Deliver(ctx); err != nil {
		return nil, err
	}
	var removals []deadletter.Change
	for i, c := range changes {
		if !mayBeStored(c) {
			continue
		}
		stored, err := w.findLetter(ctx, &c)
		if err == nil && stored != nil {
			removals = append(removals, deadletter.Change{Letter: *stored, Removed: true})
			changes[i].Letter, err = joinLetters(ctx, w.plan, *stored, c.Letter)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(removals, changes...), nil
}

// findLetter returns the stored letter of the same record as a change, or nil.
func (w *writer) findLetter(ctx context.Context, c *deadletter.Change) (*deadletter.Letter, error) {
	row, err := w.letters.FindStored(ctx, c.Event().Values)
	if row == nil || row.Kind == value.Delete {
		return nil, err
	}
	letter, err := deadletter.FromRow(row.Values)
	return &letter, err
}

// joinLetters returns the one letter of a record that two sets of buckets have set aside.
func joinLetters(
	ctx context.Context, table *catalog.Table, stored, added deadletter.Letter,
) (deadletter.Letter, error) {
	switch {
	case added.Stage == deadletter.Ignored:
		return stored, nil
	case stored.Stage == deadletter.Ignored:
		return added, nil
	}
	earlier, err := UnmergedEvents(ctx, table, &stored)
	if err != nil {
		return stored, err
	}
	var events []deadletter.Event
	for _, e := range earlier {
		events = append(events, deadletter.Keep(e))
	}
	events = append(events, added.Detail.Events...)

	joined := stored
	switch {
	case stored.Stage == deadletter.Merge && added.Stage == deadletter.Merge:
		joined.Value = deadletter.OfEvents(stored.ID, table.Schema, events, errors.New(stored.Reason)).Value
	case stored.Stage == deadletter.Merge:
		joined = added
	case added.Stage != deadletter.Merge:
		joined.Detail.OtherBuckets = slices.DeleteFunc(slices.Clone(stored.Detail.OtherBuckets), func(bucket int32) bool {
			return !slices.Contains(added.Detail.OtherBuckets, bucket)
		})
	}
	if events != nil {
		joined.Detail.Events = events
		joined.Detail.SchemaID = table.Schema.ID
	}
	return joined, nil
}

// InOtherBuckets returns what tells the events for a letter's OtherBuckets, or nil if it lists none.
func InOtherBuckets(table *catalog.Table, letter *deadletter.Letter) (func(*value.Event) bool, error) {
	others := letter.Detail.OtherBuckets
	routed := table.Table
	if len(others) == 0 {
		return nil, nil
	}
	if letter.Detail.BucketCount != table.Options.Buckets {
		definition := *table.Schema
		definition.Options = maps.Clone(definition.Options)
		definition.Options["bucket"] = strconv.Itoa(letter.Detail.BucketCount)
		var err error
		routed, err = paimon.NewTable(table.Store, table.Folder, &definition)
		if err != nil {
			return nil, err
		}
	}
	return func(e *value.Event) bool { return slices.Contains(others, routed.NewRouter().Number(e.Values)) }, nil
}
