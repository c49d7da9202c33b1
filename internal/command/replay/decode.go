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

// findEvents gives each entry its events, or marks the entry as skipped or as failed again.
func (r *round) findEvents(ctx context.Context) error {
	decoders := map[string]*decoder{}
	for _, from := range reread.SourcesOf(r.job, r.table) {
		decoders[from.Name] = newDecoder(from, r.table)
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

// isUnreadBySomeBucket reports whether some bucket of an instance group has yet to read a record. That bucket would
// apply the record a second time.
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
	// events holds those of the current record.
	events []*value.Event
}

func newDecoder(from *config.Source, table *catalog.Table) *decoder {
	d := &decoder{from: from, table: table}
	d.rereader = runtime.NewRereader(from, table, runtime.RereadHooks{Event: func(event *value.Event) {
		clone := *event
		clone.Values = value.CloneAll(event.Values)
		d.events = append(d.events, &clone)
	}})
	return d
}

// findEvents sets an entry's events, or its failedAgain. The events are those that the dead letter holds because they
// could not be merged, and those that its record gives for the buckets that have set the record aside.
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
		// A lenient format gives a part of the record. The dead letter is all that is left of the rest, so it stays.
		e.failedAgain = new(e.FailedAgain(deadletter.Decode, bad.Err))
		return nil
	case isApplied != nil:
		d.events = slices.DeleteFunc(d.events, isApplied)
	}
	e.events = append(unmerged, d.events...)
	return nil
}
