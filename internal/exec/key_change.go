package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/base/heartbeat"
	"merger/internal/value"
	"merger/sink"
)

// A mirror is a source whose key is the table's key. A change of a row's key comes as two events (rows on their way to
// the table): a delete of the old key, and an insert of the new key. The insert may leave a large value unchanged, and
// only the old key's row has that value. The two halves may lie in different Kafka partitions, so they can arrive in
// either order, in different commits, more than once, and in different processes of an instance group.
//
// Both halves have the same value.Mirror.Move. The stage in this file uses two durable states:
//
//	handovers[move] = the old key's values just before the delete
//	waiting[key]    = the insert, overlaid with the key's later updates, for as long as its handover is missing
//
// A waiting row reaches the table in the first commit that has its handover. A handover is kept for good, since the
// insert may be repeated. None is stored if the same commit has the insert, and the insert lacks nothing.

// lookupKeysMax is how many stored rows are looked up at once.
const lookupKeysMax = 4096

// WithKeyChanges calls commit with a batch, and with the stages that must run last. There are none unless the batch's
// events may change a mirror's key, or rows are waiting.
func WithKeyChanges(
	ctx context.Context, table *sink.Sink, batch sink.Batch, commit func(batch sink.Batch, last ...Stage) error,
) error {
	states, err := table.States(ctx)
	if err != nil {
		return err
	}
	if batch.Events != nil && !batch.Events.HasMoves() && states.Description(waitingState) == nil {
		return commit(batch)
	}
	// A row that has waited belongs to no record of this commit, so no record can be set aside for it.
	if covers := batch.Tolerance.Covers; covers != nil {
		batch.Tolerance.Covers = func(origin value.Origin) bool { return origin != earlierCommit && covers(origin) }
	}
	err = commit(batch, keyChangeStage{table})
	if failure, isOfEvent := errors.AsType[*sink.EventError](err); isOfEvent && failure.Origin == earlierCommit {
		return fmt.Errorf("a row whose key has changed in an earlier commit: %w", failure.Err)
	}
	return err
}

type keyChangeStage struct{ table *sink.Sink }

// Run implements Stage.
func (s keyChangeStage) Run(ctx context.Context, run *StageRun) error {
	table := s.table.Table
	k := &keyChanges{
		heldRows: heldRows{sink: s.table, states: run.States},
		merger:   table.Rules.NewRowMerger(),
		row:      value.Row{Values: make([]value.Value, len(table.Schema.Fields))},
	}
	events := run.NewSorter()
	handovers := run.NewSorter()
	waiting := run.NewSorter()
	defer events.Release()
	defer handovers.Release()
	defer waiting.Release()
	k.output = newFoldInput(table, run.Output)
	k.newHandovers = handovers.NewWriter()
	k.newWaiting = waiting.NewWriter()

	if err := k.loadWaiting(ctx, events); err != nil {
		return err
	}
	if events.Len() == 0 && !run.Input.HasMoves() {
		run.Output.ComeAfter(run.Input)
		return nil
	}
	events.ComeAfter(run.Input)
	for _, bucket := range events.Buckets() {
		if err := k.passBucket(ctx, &events.Buffer, bucket); err != nil {
			return err
		}
	}
	if err := cmp.Or(k.newHandovers.Flush(), k.newWaiting.Flush()); err != nil {
		return err
	}
	if err := k.storeHandovers(ctx, &handovers.Buffer); err != nil {
		return err
	}
	if err := k.releaseWaiting(ctx, &waiting.Buffer, k.output.add); err != nil {
		return err
	}
	WarnOfOverdue(s.table.Log, k.overdue)
	return k.output.flush()
}

// keyChanges is one run of the stage.
type keyChanges struct {
	heldRows
	output *foldInput

	// merger and row follow the current key's events, if the key hands its values over.
	merger *partialupdate.RowMerger
	row    value.Row
	saved  partialupdate.SavedRow
	// waiting holds the current key's waiting rows. Each feed (SELECT) of a mirror has at most one.
	waiting []*value.Event
}

// passBucket copies a bucket's events to the output, except for those that wait.
func (k *keyChanges) passBucket(ctx context.Context, buffer *lsm.Buffer, bucket value.BucketID) error {
	width := len(k.row.Values)
	ahead := buffer.Sorted(bucket, width)
	events := buffer.Sorted(bucket, width)
	for {
		heartbeat.Beat(ctx)
		keys, givers := k.findGivers(ahead, bucket)
		if keys == 0 || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), ahead.Err(), events.Err())
		}
		var rows []*value.Row
		if len(givers) > 0 {
			var err error
			rows, err = k.sink.FindStored(ctx, givers)
			if err != nil {
				return err
			}
		}
		for range keys {
			key := events.NextKey()
			gives := len(givers) > 0 && string(givers[0].Bytes) == string(key)
			if gives {
				if err := k.begin(rows[0]); err != nil {
					return err
				}
				givers = givers[1:]
				rows = rows[1:]
			}
			if err := k.passKey(bucket, key, events, gives); err != nil {
				return err
			}
		}
	}
}

// findGivers reads some keys' events. It returns the number of those keys, and the ones that hand their values over.
func (k *keyChanges) findGivers(events *lsm.Events, bucket value.BucketID) (keys int, givers []sink.Key) {
	for ; len(givers) < lookupKeysMax; keys++ {
		key := events.NextKey()
		if key == nil {
			break
		}
		gives := false
		for event := events.Next(); event != nil; event = events.Next() {
			gives = gives || (event.Kind == value.Delete && moveOf(event) != 0)
		}
		if gives {
			givers = append(givers, sink.Key{Bucket: bucket, Columns: k.sink.Table.EventKey, Bytes: slices.Clone(key)})
		}
	}
	return keys, givers
}

func moveOf(event *value.Event) uint64 {
	if event.Lineage.Role != value.Mirrored {
		return 0
	}
	return event.Lineage.Mirror.Move
}

// begin starts to follow a key's events from its stored row, which may be nil.
func (k *keyChanges) begin(stored *value.Row) error {
	if stored != nil {
		k.row = *stored
	}
	return k.merger.Begin(&k.row, stored != nil)
}

// passKey handles the events of one key. Gives says that begin has been called for the key.
func (k *keyChanges) passKey(bucket value.BucketID, key []byte, events *lsm.Events, gives bool) error {
	k.waiting = k.waiting[:0]
	if k.loaded > 0 {
		// The rows that have waited come last in the buffer, but have arrived first.
		start := events.Mark()
		for event := events.Next(); event != nil; event = events.Next() {
			if event.Origin == earlierCommit {
				k.waiting = append(k.waiting, cloneEvent(event))
			}
		}
		events.Rewind(start)
	}
	for event := events.Next(); event != nil; event = events.Next() {
		if event.Origin == earlierCommit {
			continue
		}
		isHeld, err := k.hold(event)
		if err != nil {
			return err
		}
		if isHeld {
			continue
		}
		if err := k.output.lane.Add(bucket, key, event); err != nil {
			return err
		}
		if gives && !event.Lineage.Role.IsRevocable() {
			k.follow(event)
		}
	}
	for _, event := range k.waiting {
		if err := k.addWaiting(event); err != nil {
			return err
		}
	}
	return nil
}

// hold makes an event wait, or part of a row that waits, if it must. It also stores the handover of a delete.
func (k *keyChanges) hold(event *value.Event) (isHeld bool, err error) {
	mirror := &event.Lineage.Mirror
	if event.Lineage.Role != value.Mirrored || mirror.Truncates {
		return false, nil
	}
	var waiting *value.Event
	at := slices.IndexFunc(k.waiting, func(other *value.Event) bool { return continues(event, other) })
	if at >= 0 {
		waiting = k.waiting[at]
	}
	isStale := waiting != nil && k.sink.Table.Rules.HasLowerSequence(event, waiting)
	// Without a position, a repeat of a key change may have another move, and its delete finds no row.
	hasPosition := event.Lineage.Version.Position != 0
	repeatsInsert := event.Kind == value.Insert && event.Unchanged && !hasPosition
	switch {
	case waiting != nil && event.Kind != value.Delete && (event.Paired || isStale):
		return true, nil
	case waiting != nil && (event.Kind == value.UpdateAfter || repeatsInsert):
		overlay(waiting, event)
		return true, nil
	case waiting != nil:
		k.waiting = slices.Delete(k.waiting, at, at+1)
	}
	switch {
	case mirror.Move == 0:
		return false, nil
	case event.Kind == value.Delete && waiting != nil:
		return false, k.addHandover(event, waiting.Values, waiting.Lineage.Mirror.Move)
	case event.Kind == value.Delete:
		values, isRepeat, err := k.merger.ValuesBefore(event)
		if (isRepeat && hasPosition) || err != nil {
			return false, err
		}
		return false, k.addHandover(event, values, 0)
	case event.Kind == value.Insert && event.Unchanged:
		k.waiting = append(k.waiting, cloneEvent(event))
		return true, nil
	}
	return false, k.markNeedless(mirror.Move)
}

// continues reports whether an event is a later change to the source row of a waiting event.
func continues(event, waiting *value.Event) bool {
	next, held := &event.Lineage.Mirror, &waiting.Lineage.Mirror
	isOwnDelete := event.Kind == value.Delete && next.Move == held.Move
	return next.Table == held.Table && next.Anchor == held.Anchor && !isOwnDelete &&
		!partialupdate.PlaceOf(event).IsOvertaken(partialupdate.PlaceOf(waiting))
}

// overlay applies an update to a waiting event. The update may leave values out, too.
func overlay(waiting, update *value.Event) {
	for column, v := range update.Values {
		if v != value.Unchanged && (v.Given() || !update.Sparse) {
			waiting.Values[column] = v.Clone()
		}
	}
	waiting.Given = givenColumns(waiting.Values)
	waiting.Origin = update.Origin
	waiting.Millis = update.Millis
	waiting.Lineage.Version = update.Lineage.Version
	waiting.Lineage.Transaction = update.Lineage.Transaction
	waiting.Lineage.Mirror.Stream = update.Lineage.Mirror.Stream
	waiting.Lineage.Mirror.Change = value.UpdateAfter
}

// follow merges an event into row. If that fails, the table's own merge of the event will report it.
func (k *keyChanges) follow(event *value.Event) {
	k.merger.Save(&k.saved)
	if k.merger.Fold(event) != nil {
		k.merger.Restore(&k.saved)
	}
}

func cloneEvent(event *value.Event) *value.Event {
	clone := *event
	clone.Values = value.CloneAll(event.Values)
	clone.Given = slices.Clone(event.Given)
	clone.Lineage.OtherKey = ""
	return &clone
}

// givenColumns returns value.Event.Given for some values.
func givenColumns(values []value.Value) (given []int32) {
	for column, v := range values {
		if v.Given() {
			given = append(given, int32(column))
		}
	}
	return given
}
