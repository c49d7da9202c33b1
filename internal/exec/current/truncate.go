package current

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"merger/engine/lsm"
	"merger/engine/sourcerow"
	"merger/internal/value"
	"merger/sink"
)

// A truncate removes all rows of a database table. It is one record in one Kafka partition, while the rows' changes lie
// in all partitions. So it removes only the rows whose last change is older, and it is remembered for the older changes
// that arrive later. A copy holds the current rows of a source, with a stamp that identifies each key's last change.

// truncate is the newest truncate of one database table. It is stored as JSON, so the tags must not change.
type truncate struct {
	// Table is the name of the database table, or "" if the source reads only one.
	Table string `json:"table,omitempty"`
	// Shard identifies the database table also if Table is "". If it is 0, the truncate concerns all shards.
	Shard   value.Shard   `json:"shard,omitempty"`
	Version value.Version `json:"version"`
	// The next three fields are those of the truncate's stamp.
	Stream uint16 `json:"stream,omitempty"`
	Name   uint32 `json:"name,omitempty"`
	Offset int64  `json:"offset"`

	// arrival is set if the truncate is part of the commit that is being prepared.
	arrival value.Arrival
	// recordMillis is the timestamp of the record, if arrival is set.
	recordMillis int64
}

func (t truncate) isNew() bool { return t.arrival.Generation != 0 }

// concerns reports whether a change to a key of the copy is of the truncated table. If the source does not tell its
// tables apart by name, each topic is taken to hold one table in each schema.
func (t truncate) concerns(key []byte, change *stamp, shard value.Shard) bool {
	if t.Table == "" {
		isOfTopic := t.Stream == 0 || t.Name == 0 || change.name == 0 || t.Name == change.name
		return isOfTopic && !t.Shard.Differs(shard)
	}
	return len(key) > tableHashBytes && binary.BigEndian.Uint32(key[len(key)-tableHashBytes:]) == hashName(t.Table)
}

// readTruncates adds the buffered truncates to the description.
func (r *sourceRun) readTruncates(input *lsm.Buffer) error {
	events := input.Sorted(truncatesInput(r.source.Name), 1)
	if events.NextKey() == nil {
		return events.Err()
	}
	for event := events.Next(); event != nil; event = events.Next() {
		stamped := r.stampOf(event)
		next := truncate{
			Table:        event.Values[0].Clone().S,
			Shard:        event.Lineage.Shard,
			Version:      stamped.Version,
			Stream:       stamped.Stream,
			Name:         stamped.name,
			Offset:       stamped.offset,
			arrival:      r.arrivalOf(event),
			recordMillis: event.Millis,
		}
		known := r.description.Truncates
		at := slices.IndexFunc(known, func(t truncate) bool {
			return t.Table == next.Table && (t.Table != "" || (t.Shard == next.Shard && t.concerns(nil, &stamped, 0)))
		})
		switch {
		case at < 0:
			r.description.Truncates = append(known, next)
		case !known[at].follows(&stamped, next.arrival, r.stage.Replays):
			known[at] = next
		}
	}
	return events.Err()
}

// truncateOf returns the newest truncate that concerns a change of the current key from a shard, or nil.
func (p *pass) truncateOf(change *stamp, shard value.Shard) (newest *truncate) {
	for i := range p.description.Truncates {
		t := &p.description.Truncates[i]
		if t.concerns(p.key, change, shard) && (newest == nil || !t.stamp().IsOlder(newest.stamp().Place)) {
			newest = t
		}
	}
	return newest
}

// follows reports whether the truncate is newer than a change. Replays says that the change may be a dead letter, which
// has not arrived in its turn.
func (t truncate) follows(change *stamp, arrival value.Arrival, replays bool) bool {
	own := t.stamp()
	arrivedEarlier := t.isNew() && arrival.Compare(t.arrival) < 0
	if replays && change.isInStreamOf(&own) {
		arrivedEarlier = change.offset < own.offset
	}
	return change.Precedes(own.Place, arrivedEarlier)
}

func (t truncate) stamp() stamp {
	return stamp{Place: sourcerow.Place{Version: t.Version, Stream: t.Stream}, name: t.Name, offset: t.Offset}
}

// precedes reports whether a change of the current key is older than a truncate.
func (p *pass) precedes(change *stamp, shard value.Shard, arrival value.Arrival) bool {
	t := p.truncateOf(change, shard)
	return t != nil && t.follows(change, arrival, p.stage.Replays)
}

// applyTruncates removes the stored rows that a truncate of this commit removes.
func (p *pass) applyTruncates(ctx context.Context) error {
	for isValid := p.reader.Seek(nil); isValid; isValid = p.reader.Next() {
		if err := p.keepAlive(ctx); err != nil {
			return err
		}
		if err := p.begin(p.reader.Key(), p.reader.Value()); err != nil {
			return err
		}
		if err := p.end(); err != nil {
			return err
		}
	}
	return p.reader.Err()
}

// removeIfTruncated removes the current key's row if it is older than the newest truncate.
func (p *pass) removeIfTruncated() error {
	e := &p.entry
	t := p.truncateOf(&e.last, e.shards.Last)
	if t == nil || !e.row.isLive() {
		return nil
	}
	step := sourcerow.Step{Action: sourcerow.Remove}
	if !p.precedes(&e.last, e.shards.Last, e.row.arrival) {
		// The last change is newer, but it may have met a row that the truncate has removed.
		step = e.shift.Truncate(t.stamp().Place)
	}
	if step.Action == sourcerow.Ignore {
		return nil
	}
	if step.Action == sourcerow.Remove {
		e.shift = sourcerow.Shift{}
	}
	// A row that is older than an earlier commit's truncate has just arrived, and is its own cause.
	caused := cause{arrival: p.cause.arrival, millis: p.cause.millis}
	if t.isNew() {
		caused = cause{arrival: t.arrival, millis: t.recordMillis}
	}
	caused.forgets = step.Action != sourcerow.Stay
	p.isChanged = true
	err := p.act(step, nil, caused)
	if bad, isBad := errors.AsType[badChange](err); isBad {
		return &sink.EventError{Origin: caused.arrival.Origin, Err: bad.error}
	}
	return err
}
