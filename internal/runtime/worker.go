package runtime

import (
	"context"
	"errors"
	"fmt"
	"math/bits"

	"go.uber.org/zap"

	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// A record is a Kafka record or a line of a file, and a stream is a Kafka partition or a file. A record is decoded into
// changes (inserts, updates and deletes). A feed, which is one SELECT from the source into a table, turns changes into
// events: rows bound for that table. A route gathers the events of one table. A record that fails on the way is bad. It
// either stops the job or is set aside: stored as a dead letter, in a table of such records.

const (
	// badRecordsLoggedMax is the number of bad records up to which each one is logged. After that, a bad record is
	// logged only if their count has reached a power of two.
	badRecordsLoggedMax = 10
	// keptEventsMin is the number of events for which a worker's routes may always keep memory between batches.
	keptEventsMin = 32 << 10
)

var errKeyMisjudged = errors.New(
	"bug: the record's decoded key differs from the key that was found without decoding; run the job without --group")

// worker turns batches of one source into events and dead letters, and hands those to the buffers of their tables. Its
// cost for a batch depends only on the tables that the batch touches. It serves one goroutine at a time.
type worker struct {
	*converter
	job   *Job
	input *input
	// deliveries is parallel to the converter's routes.
	deliveries []*delivery
	// touched lists the deliveries that have something from the current batch.
	touched []*delivery
	// hasPeeked is set if the feeds' peekers have tried to find the current record's bucket without decoding the
	// record.
	hasPeeked bool
	// keptEvents is the sum of eventsMax over all deliveries.
	keptEvents int
}

// delivery is what a worker has for one table from the current batch.
type delivery struct {
	writer *writer
	// events are those of the table's route.
	events *lsm.Batch
	// truncates are those of the table's route.
	truncates   *[]Truncate
	deadLetters []deadletter.DeadLetter
	// withdrawn holds the dead letters to remove: those of lines that were read half written, and are now complete.
	withdrawn []deadletter.DeadLetter
	// isTouched is set while the delivery is listed in worker.touched.
	isTouched bool
	// eventsMax is the most events that the route has held, and so has kept memory for.
	eventsMax int
}

func newWorker(job *Job, in *input, writers []*writer) *worker {
	w := &worker{job: job, input: in}
	var tables []*catalog.Table
	for _, writer := range writers {
		tables = append(tables, writer.table)
	}
	w.converter = newConverter(in.plan, tables, w.emitter)
	w.history = in.history
	for i, writer := range writers {
		r := w.routes[i]
		w.deliveries = append(w.deliveries, &delivery{writer: writer, events: &r.batch, truncates: &r.truncates})
	}
	w.onTruncate = func(r *route) { w.touch(r) }
	w.useCopies(writers)
	hooks := w.hooks()
	hooks.Control = func() { job.controlMessages.Add(1) }
	w.decodeWith(w.apply, hooks)
	return w
}

func (w *worker) hooks() decode.Hooks {
	return decode.Hooks{
		Evolves:    w.plan.Evolves,
		FirstTable: func(table string) string { return w.input.captured.first(w.stream.Topic, table) },
	}
}

// handle buffers the events of a batch. If a record stops the job, it buffers the events before that record.
func (w *worker) handle(ctx context.Context, batch *source.Batch) error {
	stream := w.input.stream(batch, &w.job.streams)
	if batch.Amends != nil {
		return w.amend(ctx, stream, batch)
	}
	w.stream = stream.key.Stream
	w.origin.Stream = stream.number
	w.starts = stream.starts

	records := batch.Records
	end := batch.End
	converted, stopErr := w.convertAll(batch, stream.isSplit)
	if stopErr != nil {
		records = records[:converted]
		end = batch.Before(converted)
	}
	w.reader.EndBatch(&end)
	end.CapturedTable = w.input.captured.first(end.Topic, "")
	w.job.records.Add(int64(len(records)))
	w.input.gauges.note(records, end)

	point := readPoint{position: end, records: stream.dispatched.records + int64(len(records))}
	if len(records) > 0 {
		point.firstOffset = records[0].Offset
		point.firstMillis = records[0].Millis
	}
	if end.IsTable() {
		w.touch(w.routes[0]) // The buffer must learn where each snapshot's records end.
	}
	err := w.deliver(ctx, point)
	if err == nil {
		// This must come last. A table may commit up to this point as soon as the point is set.
		w.input.setDispatched(stream, point)
	}
	if stopErr != nil {
		return stopErr
	}
	if err != nil {
		return err
	}
	return w.job.resources.pool.MakeRoom(ctx)
}

// convertAll converts the records of a batch up to the first that stops the job, and returns that record's index.
func (w *worker) convertAll(batch *source.Batch, isSplit bool) (stoppedAt int, err error) {
	isSplit = isSplit && len(w.scanning) == 0 // A stateful query needs every record.
	peeksFirst := isSplit && len(w.feeds) <= peekingFeedsMax
	for i := range batch.Records {
		record := &batch.Records[i]
		w.hasPeeked = false
		if peeksFirst && w.isForOtherBuckets(record) {
			continue
		}
		isBad, err := w.convert(record)
		if !isBad || (isSplit && !peeksFirst && w.isForOtherBuckets(record)) {
			continue
		}
		if err != nil {
			return i, w.stopError(record.Offset, err)
		}
		w.setAside(deadletter.ID{
			Source: w.plan.Name, Stream: w.stream, TopicID: batch.End.TopicID, Offset: record.Offset,
		})
	}
	return len(batch.Records), nil
}

// emitter returns the function that adds a feed's events to its route, except for the events whose bucket another
// process writes, or whose bucket has read the record before.
func (w *worker) emitter(f *feed) func(*value.Event) error {
	r := f.route
	return func(event *value.Event) error {
		bucket, err := r.bucketOf(event)
		if err != nil {
			return err
		}
		if w.hasPeeked && f.peeker.isKnown && f.peeker.bucket != bucket.Bucket {
			return decode.Fatal{Err: errKeyMisjudged}
		}
		if w.starts[r.index].ranges.takes(bucket.Bucket, event.Origin.Offset) {
			w.touch(r)
			r.addTo(bucket, event)
		}
		return nil
	}
}

// touch returns the delivery of a route, and sees to it that deliver will hand it over.
func (w *worker) touch(r *route) *delivery {
	d := w.deliveries[r.index]
	if !d.isTouched {
		d.isTouched = true
		w.touched = append(w.touched, d)
	}
	return d
}

// deliver hands the batch's events and dead letters to the tables' buffers, and empties the routes even if that fails.
func (w *worker) deliver(ctx context.Context, end readPoint) (err error) {
	events := 0
	for _, d := range w.touched {
		if err == nil {
			err = d.writer.add(ctx, w.plan.Name, d, end)
		}
		count := d.events.Len()
		events += count
		w.keptEvents += max(0, count-d.eventsMax)
		d.events.Truncate(0)
		*d.truncates = nil
		*d = delivery{writer: d.writer, events: d.events, truncates: d.truncates, eventsMax: max(d.eventsMax, count)}
	}
	w.touched = w.touched[:0]
	// If each table has a burst in turn, every route would end up with memory for a whole batch, which the memory
	// budget does not count.
	if len(w.deliveries) > 1 && w.keptEvents > max(keptEventsMin, 4*events) {
		w.keptEvents = 0
		for _, d := range w.deliveries {
			*d.events = lsm.Batch{}
			d.eventsMax = 0
		}
	}
	return err
}

// stopError returns the job's error for the error of the record at an offset.
func (w *worker) stopError(offset int64, err error) error {
	placed := fmt.Errorf("%s: %w%s", w.stream.Place(offset), err, deadLetterHint(w.plan, err))
	if outgrown, isOutgrown := errors.AsType[*decode.Outgrown](err); isOutgrown {
		return &Outgrown{placed, w.plan, outgrown.Fields}
	}
	return placed
}

// setAside makes the current record a dead letter of each table for which it is bad.
func (w *worker) setAside(id deadletter.ID) {
	var reason error
	for _, r := range w.entered {
		if r.err == nil {
			continue
		}
		otherBuckets, isOurs := w.ownsBadRecord(r, id.Offset)
		if !isOurs {
			continue
		}
		reason = r.err
		// A value that the format skips even without 'ignore-parse-errors', such as MySQL's zero date, is counted and
		// logged, but gives no dead letter.
		if r.stage == deadletter.Ignored && !w.plan.Lenient {
			continue
		}
		deadLetter := deadletter.OfRecord(id, w.record, r.stage, r.err)
		if otherBuckets != nil {
			deadLetter.Detail.OtherBuckets = otherBuckets
			deadLetter.Detail.BucketCount = len(w.starts[r.index].ranges)
		}
		d := w.touch(r)
		d.deadLetters = append(d.deadLetters, deadLetter)
	}
	if reason != nil {
		w.input.gauges.badRecords.Add(1)
		w.job.logBadRecord(id, reason)
	}
}

func (j *Job) logBadRecord(id deadletter.ID, reason error) {
	count := j.badRecords.Add(1)
	if count <= badRecordsLoggedMax || bits.OnesCount64(uint64(count)) == 1 {
		j.options.Log.Warn("went on after a bad record", zap.String("source", id.Source),
			zap.String("at", id.Place(id.Offset)), zap.Int64("count", count), zap.Error(reason))
	}
}
