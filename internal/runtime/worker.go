package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"go.uber.org/zap"

	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
)

// faultsLoggedMax is how many faults are all logged. After that, only each doubling of their number is.
const faultsLoggedMax = 10

// worker turns records of one source into events. It serves one goroutine at a time.
type worker struct {
	job    *Job
	input  *input
	reader *connector.Reader
	// lanes has one for each of the worker's tables.
	lanes []*lane
	feeds []*feed
	// setsAside is set if a fault costs only its record, and only in the table that has met it.
	setsAside bool

	stream source.Stream
	record *source.Record
	origin value.Origin
	// ignored is the first fault that the format has passed over in the record, and decoded says whether it gave a change.
	ignored error
	decoded bool
	// log is the furthest point of the database's log in the stream.
	log source.LogPoint
}

// lane is a worker's way into one table.
type lane struct {
	*Collector
	// start is where the table stood in the current stream. What lies before it is skipped.
	start source.Position
	// windows say what each bucket takes of the rest.
	windows windows
	// mark is the number of events before the current record, and fault what has become of that, at which stage.
	mark    int
	fault   error
	stage   deadletter.Stage
	letters []deadletter.Letter
	// withdrawn are the letters of half-written lines that have been finished.
	withdrawn []deadletter.Letter
	// inherited is the offset in the current stream below which a bad record has a single owner.
	inherited int64
	// intercept, if set, is shown each event, and reports whether it is kept out of the batch.
	intercept func(*value.Event) bool
}

func (j *Job) newWorker(in *input, tables []*catalog.Table) *worker {
	w := &worker{job: j, input: in, setsAside: in.plan.DeadLetters}
	for _, table := range tables {
		w.lanes = append(w.lanes, &lane{Collector: NewCollector(table)})
	}
	for _, plan := range in.plan.Feeds {
		if at := slices.Index(tables, plan.Table); at >= 0 {
			f := newFeed(plan, in.plan.Connector, w.lanes[at])
			f.peeker, w.feeds = newPeeker(plan, in.plan.Connector, f.lane), append(w.feeds, f)
		}
	}
	w.reader = in.plan.NewReader(w.emit, decode.Hooks{
		Ignored: func(err error) { w.ignored = cmp.Or(w.ignored, err) }, Control: func() { j.controls.Add(1) }, Evolves: in.plan.Evolves,
		FirstTable: func(table string) string { return in.captured.first(w.stream.Topic, table) },
	})
	return w
}

// read adds a record's events to the lanes. If it returns an error it adds none. Otherwise it reports whether a lane
// has a fault.
func (w *worker) read(record *source.Record) (troubled bool, err error) {
	w.record = record
	w.origin.Offset = record.Offset
	w.ignored = nil
	w.decoded = false
	for _, l := range w.lanes {
		l.mark = l.batch.Len()
		l.fault = nil
	}
	err = w.reader.Read(&w.stream, record)
	for _, l := range w.lanes {
		switch {
		case err != nil:
			l.fault = err
			l.stage = deadletter.Decode
		case l.fault != nil:
			l.stage = deadletter.Query
		case w.ignored == nil:
			continue
		case w.decoded:
			l.fault = w.ignored
			l.stage = deadletter.Ignored
		default:
			l.fault = w.ignored
			l.stage = deadletter.Decode
		}
		troubled = true
		if l.stage != deadletter.Ignored {
			l.batch.Truncate(l.mark)
		}
	}
	if err != nil && w.setsAside && isRecordsFault(err) {
		err = nil
	}
	return troubled, err
}

func isRecordsFault(err error) bool {
	return !errors.As(err, new(decode.Fatal)) && !errors.As(err, new(*decode.Outgrown))
}

// handle buffers a batch, or all of it that comes before a record that stops the job.
func (w *worker) handle(batch *source.Batch) (bad error) {
	if batch.Amends != nil {
		return w.amend(batch)
	}
	key := streamKey{w.input, batch.End.Stream}
	end := batch.End
	w.stream = key.Stream
	w.origin.Stream = w.job.streams.number(key)
	chooses := false
	for i, l := range w.lanes {
		l.start = w.input.writers[i].starts[key]
		l.windows = w.input.writers[i].windowsOf(key)
		l.letters = nil
		l.inherited = w.input.writers[i].inherited[key]
		// Tables that have seen different files at a path know the present one as different streams.
		if key.Path != "" && l.start.Stream != key.Stream {
			l.start.Offset = math.MaxInt64
		}
		chooses = chooses || l.windows != nil
		l.batch.Truncate(0)
	}
	if furthest, known := w.input.logs.Load(key.Stream); known {
		w.log = furthest.(source.LogPoint)
	} else {
		w.log = end.Log
	}
	count := len(batch.Records)
	for i := range batch.Records {
		record := &batch.Records[i]
		if chooses && w.skips(record) {
			continue
		}
		if troubled, err := w.read(record); err != nil {
			bad = w.stoppedAt(key, record.Offset, err)
			end = batch.Before(i)
			count = i
			break
		} else if troubled {
			w.setAside(deadletter.ID{Source: w.input.plan.Name, Stream: key.Stream, TopicID: end.TopicID, Offset: record.Offset})
		}
	}
	w.job.records.Add(int64(count))
	if w.log.Order != 0 {
		end.Log = w.log
		w.input.logs.Store(key.Stream, w.log)
	}
	end.CapturedTable = w.input.captured.first(key.Topic, "")
	oldestMillis := w.input.gauges.note(batch.Records[:count], end)
	var refused error
	for i, l := range w.lanes {
		if end.Order(l.start) > 0 {
			refused = errors.Join(refused, w.input.writers[i].intake.add(l, key, end, count, oldestMillis))
		}
	}
	if bad != nil {
		return bad
	}
	return refused
}

// stoppedAt returns the job's error for a record's.
func (w *worker) stoppedAt(key streamKey, offset int64, err error) error {
	placed := fmt.Errorf("%s: %w%s", key.Place(offset), err, w.input.wayOut(err))
	if grown, is := errors.AsType[*decode.Outgrown](err); is {
		return &Outgrown{placed, w.input.plan, grown.Fields}
	}
	return placed
}

// wayOut completes the error of a record that has stopped the job.
func (in *input) wayOut(err error) string {
	if in.plan.DeadLetters || !isRecordsFault(err) {
		return ""
	}
	return "\n  hint: to set such records aside and go on, SET 'merger.on-error' = 'dead-letter'"
}

func (w *worker) setAside(id deadletter.ID) {
	var fault error
	for _, l := range w.lanes {
		if l.fault == nil {
			continue
		}
		others, concerned := w.otherBuckets(l, id.Offset)
		if !concerned {
			continue
		}
		fault = l.fault
		// What a format passes over by itself, such as MySQL's zero date, is only counted.
		if l.stage == deadletter.Ignored && !w.input.plan.Lenient {
			continue
		}
		letter := deadletter.OfRecord(id, w.record, l.stage, l.fault)
		if others != nil {
			letter.Detail.OtherBuckets = others
			letter.Detail.BucketCount = len(l.windows)
		}
		l.letters = append(l.letters, letter)
	}
	if fault != nil {
		w.input.gauges.faults.Add(1)
		w.job.logFault(id, fault)
	}
}

func (j *Job) logFault(id deadletter.ID, fault error) {
	if count := j.faults.Add(1); count <= faultsLoggedMax || bits.OnesCount64(uint64(count)) == 1 {
		j.options.Log.Warn("went on after a bad record", zap.String("source", id.Source), zap.String("at", id.Place(id.Offset)),
			zap.Int64("count", count), zap.Error(fault))
	}
}

// emit sends a change through every feed. All retractions of an update go first, so that one feed's cannot undo
// another's new row.
func (w *worker) emit(c *decode.Change) error {
	w.decoded = true
	if c.Log.Order != 0 {
		if err := w.followLog(c.Log); err != nil {
			return err
		}
	}
	for _, f := range w.feeds {
		f.hasAfter = false
		if w.origin.Offset < f.lane.start.Offset || f.lane.fault != nil {
			continue
		}
		f.lane.fault = f.prepare(c, w.origin, w.record.Millis)
		if w.stopsAt(f.lane.fault) {
			return f.lane.fault
		}
	}
	for _, f := range w.feeds {
		if !f.hasAfter || f.lane.fault != nil {
			continue
		}
		f.lane.fault = f.add(&f.after)
		if w.stopsAt(f.lane.fault) {
			return f.lane.fault
		}
	}
	return nil
}

func (w *worker) stopsAt(fault error) bool {
	return fault != nil && (!w.setsAside || !isRecordsFault(fault))
}

func (w *worker) followLog(next source.LogPoint) error {
	var sound bool
	w.log, sound = w.log.Follow(next)
	if sound {
		return nil
	}
	return decode.Fatal{Err: fmt.Errorf("the database's log position has gone back from %d to %d for a newer change, as after a failover, "+
		"so the table would take the changes that follow for stale; have the job add %[1]d more to the position, "+
		"and then run merger offsets JOB.sql --source %[3]s --reset available", w.log.Order, next.Order, w.input.plan.Name)}
}
