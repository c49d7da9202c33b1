package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"merger/checkpoint"
	"merger/engine/sourcerow"
	"merger/internal/source"
	"merger/internal/value"
	"merger/sink"
)

// An update of a database row may leave out a large value that it has not changed. If the table has never seen that
// row, the record is bad, unless the row is still to come: after partitions have been added to a Kafka topic, a key's
// earlier changes lie in another partition, which may lag behind.
//
// Those changes were in the topic before the update was. So such a record is put off. The checkpoint (the events and
// positions of one commit) is committed without it and the later records of its partition, and the table then reads
// them again. The record is bad only once the table has committed all that the topic's other partitions had when the
// record was put off. A partition that is itself stopped at such a record has given all that matters.

// errPutOff makes the job read again from the table's stored positions.
var errPutOff = fmt.Errorf("a record waits for the other partitions: %w", checkpoint.ErrMoved)

// putOffRecord is a record that has been put off.
type putOffRecord struct {
	offset int64
	// ends holds the end offsets of the source's partitions, from after the record was read. They serve for all records
	// below the end of the record's own partition.
	ends map[source.Stream]int64
}

// mustPutOff reports whether a record's failure may be due to a partition that lags behind.
func (w *writer) mustPutOff(ctx context.Context, p *pendingCheckpoint, failure *sink.EventError) (bool, error) {
	if !errors.Is(failure.Err, sourcerow.ErrUnseenRow) || failure.Origin.IsOfResult() || failure.Origin.Offset < 0 {
		return false, nil
	}
	key := w.job.streams.key(failure.Origin.Stream)
	in := w.job.input(key.sourceName)
	log, isKafka := in.Source.(source.OffsetLog)
	if !isKafka {
		return false, nil
	}
	record := w.putOff[key]
	if failure.Origin.Offset >= record.ends[key.Stream] {
		var err error
		record.ends, err = log.Ends(ctx)
		if err != nil {
			return false, SourceError(key.sourceName, err)
		}
	}
	// A bounded source may stop before the ends.
	hasReadAll := in.plan.Source.Bounded() && in.Lag() == 0 && w.buffer.isEmpty()
	lags := func(stored source.Position) bool {
		other := streamKey{key.sourceName, stored.Stream}
		waiting, hasWaited := w.putOff[other]
		if other == key || stored.Topic != key.Topic || (hasWaited && waiting.offset == stored.Offset) {
			return false
		}
		return stored.Offset < record.ends[stored.Stream] && (!hasReadAll || p.positions[other].Offset > stored.Offset)
	}
	mustWait := slices.ContainsFunc(w.committedIn(key.sourceName), lags)
	if mustWait {
		record.offset = failure.Origin.Offset
	}
	if w.putOff == nil {
		w.putOff = map[streamKey]putOffRecord{}
	}
	w.putOff[key] = record
	return mustWait, nil
}

// committedIn returns the position up to which the table has committed each stream of a source. A stream without a
// commit has the offset 0.
func (w *writer) committedIn(sourceName string) []source.Position {
	committed := slices.Clone(w.sink.Progress().Sources[sourceName].Positions)
	for _, reached := range w.buffer.reachedIn(sourceName) {
		if !slices.ContainsFunc(committed, reached.SameStream) {
			committed = append(committed, source.Position{Stream: reached.Stream})
		}
	}
	return committed
}

// checkNonePutOff fails with a *sink.EventError if a record that a commit is about to set aside must be put off.
func (w *writer) checkNonePutOff(
	ctx context.Context, p *pendingCheckpoint, rejected []sink.Rejection, leftOut map[value.Origin]BadRecord,
) error {
	var failures []sink.EventError
	for i := range rejected {
		failures = append(failures, rejected[i].EventError)
	}
	for origin, bad := range leftOut {
		failures = append(failures, sink.EventError{Origin: origin, Err: bad.Err})
	}
	slices.SortFunc(failures, func(a, b sink.EventError) int { return cmp.Compare(a.Origin.Offset, b.Origin.Offset) })
	for i := range failures {
		mustWait, err := w.mustPutOff(ctx, p, &failures[i])
		if err != nil {
			return err
		}
		if mustWait {
			return &failures[i]
		}
	}
	return nil
}
