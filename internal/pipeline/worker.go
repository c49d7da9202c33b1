package pipeline

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"go.uber.org/zap"

	"merger/internal/connector"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// ignoredLoggedMax is how many ignored faults are all logged. After that, only each doubling of their number is.
const ignoredLoggedMax = 10

// worker turns batches of one source into events. It serves one goroutine at a time.
type worker struct {
	job    *Job
	input  *input
	reader *connector.Reader
	// lanes is parallel to the input's writers.
	lanes []*lane
	feeds []*feed

	stream source.Stream
	record *source.Record
	origin value.Origin
}

// lane is a worker's way into one table.
type lane struct {
	*Collector
	// start is where the table stood in the current stream. What lies before it is skipped.
	start source.Position
	// mark is the number of events before the current record.
	mark int
}

func (j *Job) newWorker(in *input) *worker {
	w := &worker{job: j, input: in}
	for _, writer := range in.writers {
		w.lanes = append(w.lanes, &lane{Collector: NewCollector(writer.plan)})
	}
	for _, plan := range in.plan.Feeds {
		at := slices.IndexFunc(in.writers, func(writer *writer) bool { return writer.plan == plan.Table })
		w.feeds = append(w.feeds, newFeed(plan, in.plan.Connector, w.lanes[at]))
	}
	w.reader = in.plan.NewReader(w.emit, w.ignore)
	return w
}

func (w *worker) ignore(err error) {
	if count := w.job.ignored.Add(1); count <= ignoredLoggedMax || bits.OnesCount64(uint64(count)) == 1 {
		w.job.options.Log.Warn("ignored a parse error", zap.String("source", w.input.plan.Name),
			zap.String("at", w.stream.Place(w.record.Offset)), zap.Int64("count", count), zap.Error(err))
	}
}

// handle buffers a batch, or all of it that comes before a bad record.
func (w *worker) handle(batch *source.Batch) (bad error) {
	key, end := streamKey{w.input, batch.End.Stream}, batch.End
	w.stream, w.origin.Stream = key.Stream, w.job.streams.number(key)
	for i, l := range w.lanes {
		l.start = w.input.writers[i].starts[key]
		l.batch.Truncate(0)
	}
	count := len(batch.Records)
	for i := range batch.Records {
		w.record, w.origin.Offset = &batch.Records[i], batch.Records[i].Offset
		for _, l := range w.lanes {
			l.mark = l.batch.Len()
		}
		if err := w.reader.Read(&w.stream, w.record); err != nil {
			for _, l := range w.lanes {
				l.batch.Truncate(l.mark)
			}
			bad, end, count = fmt.Errorf("%s: %w", key.Place(w.origin.Offset), err), batch.Before(i), i
			break
		}
	}
	w.job.records.Add(int64(count))
	var refused error
	for i, l := range w.lanes {
		if comparePositions(end, l.start) > 0 {
			refused = errors.Join(refused, w.input.writers[i].add(&l.batch, key, end))
		}
	}
	if bad != nil {
		return bad
	}
	return refused
}

// emit sends a change through every feed. All retractions of an update go first, so that one feed's cannot undo
// another's new row.
func (w *worker) emit(c *decode.Change) error {
	for _, f := range w.feeds {
		if f.hasAfter = false; w.origin.Offset < f.lane.start.Offset {
			continue
		}
		if err := f.prepare(c, w.origin, w.record.Millis); err != nil {
			return err
		}
	}
	for _, f := range w.feeds {
		if f.hasAfter {
			if err := f.add(&f.after); err != nil {
				return err
			}
		}
	}
	return nil
}
