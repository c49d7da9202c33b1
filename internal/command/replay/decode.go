package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"merger/config"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/decode"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/value"
)

// A dead letter is a bad record (a Kafka record, or a line of a file) that a job has set aside: stored in a separate
// table instead of applying it. An entry is one dead letter that is being retried. Its events are the inserts, updates
// and deletes of the table's rows that the record gives.
//
// A table's keys are hashed into buckets. In an instance group, several processes share a job. Each reads every record,
// at its own pace, and applies only the events of its own buckets. So some buckets may have set a record aside while
// others have applied it, or have not reached it yet.

// findEvents gives each entry its events, or marks the entry as skipped or as failed again.
func (r *round) findEvents(ctx context.Context) error {
	decoders := map[string]*decoder{}
	for _, from := range reread.SourcesOf(r.job, r.table) {
		decoders[from.Name] = newDecoder(from, r.table, r.writer.Progress().Sources[from.Name].Furthest())
	}
	for i := range r.entries {
		e := &r.entries[i]
		d := decoders[e.Source]
		isOfThisJob := d != nil && d.from.Source.Reads(e.Stream)
		e.skipped = !isOfThisJob || e.Stage == deadletter.Ignored || r.isUnreadBySomeBucket(e.ID)
		if e.skipped {
			continue
		}
		if err := d.findEvents(ctx, e); err != nil {
			return fmt.Errorf("%s: %w", e.Place(e.Offset), err)
		}
		for _, event := range e.events {
			event.Origin = value.Origin{Stream: i}
		}
	}
	return nil
}

// isUnreadBySomeBucket reports whether some bucket of an instance group has yet to read a record. If the record were
// replayed now, that bucket would apply it a second time when it gets there.
func (r *round) isUnreadBySomeBucket(id deadletter.ID) bool {
	read := r.writer.Progress().Sources[id.Source]
	isBehind := func(lowest source.Position) bool { return lowest.Stream == id.Stream && lowest.Offset <= id.Offset }
	return !read.IsEven() && slices.ContainsFunc(read.Positions, isBehind)
}

// decoder sends the records of dead letters through the job's present formats and queries.
type decoder struct {
	from     *config.Source
	table    *catalog.Table
	rereader *runtime.Rereader
	// events holds the events of the current record.
	events []*value.Event
}

// newDecoder is also given the table's positions in the source.
func newDecoder(from *config.Source, table *catalog.Table, read []source.Position) *decoder {
	d := &decoder{from: from, table: table}
	earlier := from.RereadHistory(read)
	d.rereader = runtime.NewRereader(from, earlier, table, runtime.RereadHooks{Event: func(event *value.Event) {
		clone := *event
		clone.Values = value.CloneAll(event.Values)
		d.events = append(d.events, &clone)
	}})
	return d
}

// findEvents sets an entry's events, or its failedAgain. If events of the record could not be merged into their rows,
// the dead letter holds those events, and they are retried. If the record failed before the merge, it is decoded again,
// and the entry also gets its events for the buckets that have set it aside.
func (d *decoder) findEvents(ctx context.Context, e *entry) error {
	unmerged, err := runtime.UnmergedEvents(ctx, d.table, &e.DeadLetter)
	if err != nil {
		return err
	}
	if e.Stage == deadletter.Merge {
		e.events = unmerged
		return nil
	}
	isApplied, err := runtime.InOtherBuckets(d.table, &e.DeadLetter)
	if err != nil {
		return err
	}
	d.events = nil
	record := e.Record()
	bad, err := d.rereader.Read(e.Stream, &record, 0)
	if errors.As(err, new(decode.Fatal)) {
		return err
	}
	switch {
	case bad != nil && bad.Stage != deadletter.Ignored:
		e.failedAgain = new(e.FailedAgain(bad.Stage, bad.Err))
		return nil
	case bad != nil && d.from.Lenient:
		// With 'ignore-parse-errors', the format has skipped a part of the record. Applying the other part would remove
		// the dead letter, which is the only copy of the skipped part. So nothing is applied, and the dead letter
		// stays.
		e.failedAgain = new(e.FailedAgain(deadletter.Decode, bad.Err))
		return nil
	case isApplied != nil:
		d.events = slices.DeleteFunc(d.events, isApplied)
	}
	e.events = append(unmerged, d.events...)
	return nil
}
