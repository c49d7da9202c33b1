package exec

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"

	"merger/engine/lsm"
	"merger/internal/catalog/deadletter"
	"merger/internal/state"
	"merger/internal/value"
	"merger/sink"
)

// A change of a row's key comes as two events (rows on their way to a table): a delete and an insert. A move is the
// number that identifies the pair. If the insert lacks values, it waits until the delete has handed them over. This
// file reads and writes the two durable states that key_change.go describes. Each of their values is a heldRow.

const (
	// handoversState is keyed by the move, as 8 big-endian bytes.
	handoversState = "key-changes/handovers"
	// waitingState is keyed by heldRows.keyOf. It exists only while rows wait.
	waitingState = "key-changes/waiting"
)

// earlierCommit is the origin of an event that has waited since an earlier commit.
var earlierCommit = value.Origin{Offset: -1}

var errDamagedHeldRow = errors.New("the table's state for changes of a key is damaged; roll the table back")

// heldRow is a stored event. The tags must not change.
type heldRow struct {
	// SchemaID names the columns of the event.
	SchemaID int64            `json:"schema"`
	Event    deadletter.Event `json:"event"`
	// Awaits is the move whose handover has the values that the event has as value.Unchanged.
	Awaits uint64 `json:"awaits,omitempty"`

	// The remaining fields are the lineage of a waiting row. AnchorID is the field id of value.Mirror.Anchor, or -1.
	Version     value.Version `json:"version,omitzero"`
	Transaction int64         `json:"transaction,omitempty"`
	Shard       value.Shard   `json:"shard,omitempty"`
	Table       uint32        `json:"table,omitempty"`
	Stream      uint16        `json:"stream,omitempty"`
	AnchorID    int           `json:"anchor,omitempty"`
	Change      value.Kind    `json:"change,omitempty"`
	Digest      uint32        `json:"digest,omitempty"`
}

// heldRows is the access of one commit to the two states.
type heldRows struct {
	sink   *sink.Sink
	states *state.Draft
	// newHandovers and newWaiting sort the changes to the states. An event of the kind Delete stands for no row.
	newHandovers, newWaiting *lsm.SorterWriter

	// loaded counts the waiting rows in the writer's own buckets, and foreign those in the other buckets.
	loaded, foreign int64
	// overdue counts the rows that go on waiting, and have done so for long.
	overdue int64
}

func (h *heldRows) anchorID(event *value.Event) int {
	if anchor := event.Lineage.Mirror.Anchor; anchor >= 0 {
		return h.sink.Table.Schema.Fields[anchor].ID
	}
	return -1
}

func (h *heldRows) encode(event *value.Event) []byte {
	mirror := &event.Lineage.Mirror
	text, _ := json.Marshal(heldRow{ // It has only numbers and bytes, so it cannot fail.
		SchemaID: h.sink.Table.Schema.ID, Event: deadletter.CopyEvent(event), Awaits: mirror.Move,
		Version: event.Lineage.Version, Transaction: event.Lineage.Transaction, Table: mirror.Table,
		Stream: mirror.Stream, AnchorID: h.anchorID(event), Change: mirror.Change, Digest: mirror.Digest,
		Shard: event.Lineage.Shard,
	})
	return text
}

// decode returns a stored event, in the table's current columns.
func (h *heldRows) decode(ctx context.Context, text []byte) (*value.Event, error) {
	var held heldRow
	if json.Unmarshal(text, &held) != nil {
		return nil, errDamagedHeldRow
	}
	table := h.sink.Table
	written, err := table.SchemaAt(ctx, held.SchemaID)
	if err != nil {
		return nil, err
	}
	event, err := held.Event.Restore(written.Fields, table.Schema.Fields)
	if err != nil {
		return nil, errDamagedHeldRow
	}
	event.Origin = earlierCommit
	event.Lineage = value.Lineage{Role: value.Mirrored, Version: held.Version, Transaction: held.Transaction}
	event.Lineage.Shard = held.Shard
	event.Lineage.Mirror = value.Mirror{
		Table: held.Table, Stream: held.Stream, Anchor: table.Schema.Fields.IndexOfID(held.AnchorID),
		Change: held.Change, Digest: held.Digest, Move: held.Awaits,
	}
	return event, nil
}

// keyOf returns the key of a waiting event: the table's key, the database table, and the field id of the anchor.
func (h *heldRows) keyOf(event *value.Event) []byte {
	fields := h.sink.Table.Schema.Fields
	key := value.AppendKey(nil, fields, fields.Indexes(h.sink.Table.Key), event.Values)
	key = binary.BigEndian.AppendUint32(key, event.Lineage.Mirror.Table)
	return binary.BigEndian.AppendUint32(key, uint32(h.anchorID(event)))
}

func handoverKey(move uint64) []byte { return binary.BigEndian.AppendUint64(nil, move) }

// eachWaiting calls visit with each stored waiting row in the writer's own buckets.
func (h *heldRows) eachWaiting(ctx context.Context, visit func(key []byte, event *value.Event) error) (err error) {
	reader, err := h.states.NewReader(ctx, waitingState)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	router := h.sink.Table.NewRouter()
	for isValid := reader.Seek(nil); isValid; isValid = reader.Next() {
		event, err := h.decode(ctx, reader.Value())
		if err != nil {
			return err
		}
		if !h.sink.Owns(router.Route(event.Values).Bucket) {
			h.foreign++
			continue
		}
		h.loaded++
		if err := visit(reader.Key(), event); err != nil {
			return err
		}
	}
	return reader.Err()
}

// loadWaiting moves the waiting rows to a sorter, in the form that a table's fold reads. They leave the state unless
// addWaiting is called for them.
func (h *heldRows) loadWaiting(ctx context.Context, events *lsm.Sorter) error {
	input := newFoldInput(h.sink.Table, events)
	err := h.eachWaiting(ctx, func(key []byte, event *value.Event) error {
		return cmp.Or(h.newWaiting.Add(value.BucketID{}, key, &value.Event{Kind: value.Delete}), input.add(event))
	})
	return cmp.Or(err, input.flush())
}

func (h *heldRows) addWaiting(event *value.Event) error {
	return h.newWaiting.Add(value.BucketID{}, h.keyOf(event), event)
}

// addHandover hands over what a row has in the columns of its delete. The row is nil if the table has never seen it.
// If it is a waiting row, awaits is its move.
func (h *heldRows) addHandover(removal *value.Event, row []value.Value, awaits uint64) error {
	handover := value.Event{Values: make([]value.Value, len(removal.Values))}
	handover.Lineage = value.Lineage{Role: value.Mirrored, Mirror: value.Mirror{Move: awaits, Anchor: -1}}
	if row != nil {
		handover.Given = removal.Given
	}
	for _, column := range handover.Given {
		handover.Values[column] = cmp.Or(row[column], value.Cleared)
	}
	return h.newHandovers.Add(value.BucketID{}, handoverKey(removal.Lineage.Mirror.Move), &handover)
}

// markNeedless says that the insert of a move has all its values.
func (h *heldRows) markNeedless(move uint64) error {
	return h.newHandovers.Add(value.BucketID{}, handoverKey(move), &value.Event{Kind: value.Delete})
}

// update changes a state, given its sorted changes. For each key, next returns the new value, or nil for none.
func (h *heldRows) update(
	ctx context.Context, name string, changes *lsm.Buffer, next func(stored []byte, events *lsm.Events) ([]byte, error),
) (err error) {
	reader, err := h.states.NewReader(ctx, name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	var writer *state.Writer
	events := changes.Sorted(value.BucketID{}, len(h.sink.Table.Schema.Fields))
	for key := events.NextKey(); key != nil; key = events.NextKey() {
		stored, err := reader.Get(key)
		if err != nil {
			return err
		}
		text, err := next(stored, events)
		if err != nil {
			return err
		}
		if bytes.Equal(text, stored) {
			continue
		}
		if writer == nil {
			writer = h.states.NewWriter(ctx, name)
			defer writer.Abort()
		}
		if text == nil {
			err = writer.Delete(key)
		} else {
			err = writer.Put(key, text)
		}
		if err != nil {
			return err
		}
	}
	if writer == nil || events.Err() != nil {
		return events.Err()
	}
	return writer.Finish()
}

// storeHandovers stores the new handovers. A repeated delete may meet a later row of its key, so it only adds the
// columns that the first handover lacks, as after a column has been added.
func (h *heldRows) storeHandovers(ctx context.Context, changes *lsm.Buffer) error {
	return h.update(ctx, handoversState, changes, func(stored []byte, events *lsm.Events) (_ []byte, err error) {
		var first *value.Event
		if stored != nil {
			first, err = h.decode(ctx, stored)
			if err != nil {
				return nil, err
			}
		}
		isNeeded := true
		for event := events.Next(); event != nil; event = events.Next() {
			switch {
			case event.Kind == value.Delete:
				isNeeded = false
			case first == nil || len(first.Given) == 0:
				first = cloneEvent(event)
			default:
				for _, column := range event.Given {
					first.Values[column] = cmp.Or(first.Values[column], event.Values[column])
				}
				first.Given = givenColumns(first.Values)
			}
		}
		if !isNeeded {
			return nil, nil
		}
		return h.encode(first), nil
	})
}

// releaseWaiting passes to release each waiting row that can now be completed, and stores the others.
func (h *heldRows) releaseWaiting(
	ctx context.Context, changes *lsm.Buffer, release func(*value.Event) error,
) (err error) {
	handovers, err := h.states.NewReader(ctx, handoversState)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, handovers.Close()) }()
	remaining := h.foreign
	err = h.update(ctx, waitingState, changes, func(_ []byte, events *lsm.Events) ([]byte, error) {
		var waiting *value.Event
		for event := events.Next(); event != nil; event = events.Next() {
			if event.Kind != value.Delete {
				waiting = cloneEvent(event)
			}
		}
		if waiting == nil {
			return nil, nil
		}
		isReady, err := h.complete(ctx, handovers, waiting)
		if err != nil {
			return nil, err
		}
		if isReady {
			return nil, release(waiting)
		}
		remaining++
		if IsOverdue(waiting.Millis) {
			h.overdue++
		}
		return h.encode(waiting), nil
	})
	if remaining == 0 {
		h.states.Drop(waitingState)
	}
	return err
}

// complete replaces the placeholders in a waiting event with the values that have been handed over, and reports whether
// the event is ready for the table. A handover of a row that was itself waiting leads on to an earlier handover.
//
// If the table has never had a value, an event of the current commit is ready too, so that its record is found bad.
func (h *heldRows) complete(ctx context.Context, handovers *state.Reader, waiting *value.Event) (bool, error) {
	mirror := &waiting.Lineage.Mirror
	followed := map[uint64]bool{0: true}
	for slices.Contains(waiting.Values, value.Unchanged) && !followed[mirror.Move] {
		followed[mirror.Move] = true
		stored, err := handovers.Get(handoverKey(mirror.Move))
		if stored == nil {
			return false, err
		}
		handover, err := h.decode(ctx, stored)
		if err != nil {
			return false, err
		}
		for column, v := range handover.Values {
			if waiting.Values[column] == value.Unchanged && v.Given() {
				waiting.Values[column] = v
			}
		}
		mirror.Move = cmp.Or(handover.Lineage.Mirror.Move, mirror.Move)
	}
	waiting.Unchanged = slices.Contains(waiting.Values, value.Unchanged)
	return !waiting.Unchanged || waiting.Origin != earlierCommit, nil
}

// HasReadyRows reports whether a commit would release a waiting row, although it has no events. In an instance group,
// another process may have stored the row's handover.
func HasReadyRows(ctx context.Context, table *sink.Sink) (isAnyReady bool, err error) {
	states, err := table.States(ctx)
	if err != nil || states.Description(waitingState) == nil {
		return false, err
	}
	handovers, err := states.NewReader(ctx, handoversState)
	if err != nil {
		return false, err
	}
	h := heldRows{sink: table, states: states}
	err = h.eachWaiting(ctx, func(_ []byte, event *value.Event) error {
		isReady, err := h.complete(ctx, handovers, event)
		isAnyReady = isAnyReady || isReady
		return err
	})
	return isAnyReady, errors.Join(err, handovers.Close())
}
