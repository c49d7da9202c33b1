package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"merger/config"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/decode"
	"merger/internal/exec/current"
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
	sources := reread.SourcesOf(r.job, r.table)
	if err := r.bindCopies(ctx, sources); err != nil {
		return err
	}
	r.decoders = map[string]*decoder{}
	for _, from := range sources {
		r.decoders[from.Name] = r.newDecoder(from)
	}
	for i := range r.entries {
		e := &r.entries[i]
		d := r.decoders[e.Source]
		isOfThisJob := d != nil && d.from.Source.Reads(e.Stream)
		e.skipped = !isOfThisJob || e.Stage == deadletter.Ignored || r.isUnreadBySomeBucket(e.ID)
		if e.skipped {
			continue
		}
		if err := r.decode(ctx, i); err != nil {
			return err
		}
	}
	return nil
}

// decode works out what the entry with an index gives the table.
func (r *round) decode(ctx context.Context, index int) error {
	e := &r.entries[index]
	e.dropAll()
	d := r.decoders[e.Source]
	if err := d.findEvents(ctx, e, index); err != nil {
		return fmt.Errorf("%s: %w", e.Place(e.Offset), err)
	}
	switch {
	case e.failedAgain != nil:
		e.dropAll()
	case e.truncates != nil && r.order == InPlace:
		e.withhold(unplaced("it truncates a database table, and the table's rows do not tell which are older"))
	case e.changes.Len() > 0 && d.hasKeylessChange && d.from.IsChangeStream() && r.order == InPlace:
		e.withhold(unplaced("its source has no key, so it is unknown whether its row has changed again since"))
	}
	for _, event := range e.events {
		event.Origin = value.Origin{Stream: index, Offset: e.Offset}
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
	copies   *current.Copies
	// isScanned is set if a join, a group or the like reads the source.
	isScanned bool
	// hasKeylessChange is set if the current record has a change without a key.
	hasKeylessChange bool
	// entry is the one whose record is being read.
	entry *entry
	// patch is set while the record is not the entry's own, but that of the heir of this bequest.
	patch *bequest
	// events holds the events of the current record, and changes receives its changes for a copy.
	events  []*value.Event
	changes *lsm.Batch
}

func (r *round) newDecoder(from *config.Source) *decoder {
	d := &decoder{from: from, table: r.table, copies: r.copies, isScanned: from.IsScannedFor(r.table)}
	earlier := from.RereadHistory(r.writer.Progress().Sources[from.Name].Furthest())
	d.rereader = runtime.NewRereader(from, earlier, r.table, runtime.RereadHooks{
		Event:  func(event *value.Event) { d.events = append(d.events, reread.CloneEvent(event)) },
		Change: d.takeChange,
		Copies: r.copies,
		Copied: func(input value.BucketID, key []byte, change *value.Event) { d.changes.Add(input, key, change) },
	})
	return d
}

// findEvents sets an entry's events, or its failedAgain. If events of the record could not be merged into their rows,
// the dead letter holds those events, and they are retried. If the record failed before the merge, it is decoded again,
// and the entry also gets its events for the buckets that have set it aside.
func (d *decoder) findEvents(ctx context.Context, e *entry, index int) error {
	unmerged, err := runtime.UnmergedEvents(ctx, d.table, &e.DeadLetter)
	if err != nil {
		return err
	}
	if !e.HoldsRecord() {
		e.events = unmerged
		return nil
	}
	isApplied, err := runtime.InOtherBuckets(d.table, &e.DeadLetter)
	if err != nil {
		return err
	}
	d.events = nil
	d.hasKeylessChange = false
	d.entry = e
	d.changes = &e.changes
	record := e.Record()
	bad, err := d.rereader.Read(e.Stream, &record, index)
	e.truncates = d.rereader.TakeTruncates()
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
