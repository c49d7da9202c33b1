package runtime

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"merger/config"
	"merger/internal/source"
	"merger/internal/source/connector"
)

// A stream is a Kafka partition or a file, and a position says how far a table has read a stream. Workers turn each
// batch of a stream's records into events: rows bound for a table. A pass is one stretch of reading, which ends when
// the job stops or must open a table again. Each table may begin a pass at different positions.

// input is an open source and the tables that it feeds, for the length of one pass.
type input struct {
	source.Source
	plan *config.Source
	// locations holds the location of each table that the source feeds.
	locations map[string]bool
	// writers lacks the tables of which this process writes no bucket, where several processes share the job.
	writers  []*writer
	captured capturedTables
	// history is what the workers know of the records before those that they read.
	history *connector.History
	gauges  gauges
	// settled receives when a writer has updated its settled positions: those before which no record has events that
	// wait for a commit.
	settled chan struct{}

	// resolving holds an element while a table calls resolve, and so guards resolutions.
	resolving   chan struct{}
	resolutions []resolution

	// mu guards the fields below, and the dispatched field of each stream.
	mu      sync.Mutex
	streams map[source.Stream]*streamState
	// idleWorkers are kept for the next batches. A sync.Pool would drop them at garbage collections, and a worker for
	// hundreds of tables is costly to build.
	idleWorkers []*worker
}

// resolution is one call of Source.Resolve and its answer.
type resolution struct {
	stored   []source.Position
	fresh    bool
	resolved []source.Position
	err      error
}

// streamState is what the workers know of one stream. A source hands out one batch of a stream at a time.
type streamState struct {
	key streamKey
	// number stands for the key in events.
	number int
	// starts says where each of the input's writers began to read the stream in this pass.
	starts []streamStart
	// isSplit is set if the buckets of some table do not all take the same records: other processes write some of the
	// buckets, or the buckets have read to different offsets.
	isSplit bool
	// dispatched is the point up to which every table has been given its events. It lets a table move its position
	// although no batch has touched that table.
	dispatched readPoint
}

// streamStart is where one table began to read a stream.
type streamStart struct {
	// offset is the first offset that the table takes.
	offset int64
	// bytes is the byte position in a file.
	bytes int64
	// ranges says which of the offsets from there on each bucket takes.
	ranges offsetRanges
	// inherited is the furthest offset that any bucket reached under merger's first release. Below that offset the rule
	// of that release holds: only one bucket stores a bad record as a dead letter. See checkpoint.Routing.
	inherited int64
}

// readPoint is how far a stream has been read in a pass.
type readPoint struct {
	position source.Position
	// records counts the stream's records in this pass, up to the position.
	records int64
	// firstOffset is the offset of the first record in the batch that ends at the position.
	firstOffset int64
	// firstMillis is the timestamp of that record, or 0 if the batch has no record.
	firstMillis int64
}

func newInput(plan *config.Source, opened source.Source) *input {
	in := &input{
		Source:    opened,
		plan:      plan,
		locations: map[string]bool{},
		settled:   make(chan struct{}, 1),
		resolving: make(chan struct{}, 1),
		streams:   map[source.Stream]*streamState{},
	}
	for _, table := range plan.Tables() {
		in.locations[table.Location()] = true
	}
	return in
}

// isTable reports whether the source is a Paimon table. The input then feeds only one table.
func (in *input) isTable() bool { return in.plan.Table() != nil }

func (in *input) feeds(location string) bool { return in.locations[location] }

// resolve calls Source.Resolve, which checks stored positions and adds those of new streams, once for each distinct set
// of positions. Most tables of a job stand at the same positions, and each call asks the brokers or hashes the files.
// The caller must not change the result.
func (in *input) resolve(ctx context.Context, stored []source.Position, fresh bool) ([]source.Position, error) {
	in.resolving <- struct{}{}
	defer func() { <-in.resolving }()
	for _, known := range in.resolutions {
		if known.fresh == fresh && slices.Equal(known.stored, stored) {
			return known.resolved, known.err
		}
	}
	resolved, err := in.Resolve(ctx, stored, fresh)
	err = SourceError(in.plan.Name, err)
	in.resolutions = append(in.resolutions, resolution{stored, fresh, resolved, err})
	return resolved, err
}

// read hands the source's batches to workers, until the source ends, a worker fails or ctx is done.
func (in *input) read(ctx context.Context, job *Job) error {
	if len(in.writers) == 0 {
		return nil
	}
	in.resolutions = nil
	starts := in.lowestStarts()
	in.captured.restore(starts)
	var all []source.Position
	for _, w := range in.writers {
		all = append(all, w.buffer.reachedIn(in.plan.Name)...)
	}
	in.history = in.plan.ResumeHistory(starts, all)
	in.history.Survey(ctx, in.Source, starts)
	err := in.Read(ctx, starts, func(batch *source.Batch) error {
		w := in.takeWorker(job)
		defer in.returnWorker(w)
		return w.handle(ctx, batch)
	})
	return SourceError(in.plan.Name, err)
}

func (in *input) takeWorker(job *Job) *worker {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.idleWorkers) == 0 {
		return newWorker(job, in, in.writers)
	}
	last := len(in.idleWorkers) - 1
	w := in.idleWorkers[last]
	in.idleWorkers = in.idleWorkers[:last]
	return w
}

func (in *input) returnWorker(w *worker) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.idleWorkers = append(in.idleWorkers, w)
}

// lowestStarts returns, for each stream, the position of the table that is furthest behind.
func (in *input) lowestStarts() []source.Position {
	lowest := map[source.Stream]source.Position{}
	for _, w := range in.writers {
		for _, position := range w.buffer.reachedIn(in.plan.Name) {
			known, found := lowest[position.Stream]
			// A rotated file is read before the file that has taken its name. A table that commits seldom, because it
			// gets no events, may have stored no position in the rotated file, and then only the other tables know its
			// former name.
			formerly := cmp.Or(known.Formerly, position.Formerly)
			if !found || position.Order(known) < 0 {
				known = position
			}
			known.Formerly = formerly
			lowest[position.Stream] = known
		}
	}
	return slices.Collect(maps.Values(lowest))
}

// stream returns the state of the stream that a batch belongs to, and creates that state for the stream's first batch.
func (in *input) stream(batch *source.Batch, numbers *streamNumbers) *streamState {
	in.mu.Lock()
	defer in.mu.Unlock()
	if s := in.streams[batch.End.Stream]; s != nil {
		return s
	}
	key := streamKey{in.plan.Name, batch.End.Stream}
	s := &streamState{key: key, number: numbers.number(key)}
	for _, w := range in.writers {
		start := w.startOf(key)
		s.starts = append(s.starts, start)
		s.isSplit = s.isSplit || start.ranges != nil
	}
	in.streams[key.Stream] = s
	return s
}

// startOf returns where the table begins to read a stream of which this pass has not yet read anything.
func (w *writer) startOf(key streamKey) streamStart {
	position, isKnown := w.buffer.reachedAt(key)
	start := streamStart{offset: position.Offset, bytes: position.Bytes, inherited: w.inherited[key]}
	// Tables that have seen different files at a path know the present file as different streams. A file stream that
	// this table does not know is another table's, so this table takes none of its records.
	if !isKnown && key.Path != "" {
		start.offset = math.MaxInt64
	}
	ranges, isStored := w.ranges[key]
	if !isStored {
		ranges = w.newStreamRanges
	}
	start.ranges = ranges
	return start
}

// setDispatched says that every table has been given its events from a stream, up to a point.
func (in *input) setDispatched(stream *streamState, point readPoint) {
	in.mu.Lock()
	defer in.mu.Unlock()
	stream.dispatched = point
}

// dispatchedPoints returns how far each stream has been dispatched. It leaves out the streams that have not been read.
func (in *input) dispatchedPoints() []readPoint {
	in.mu.Lock()
	defer in.mu.Unlock()
	points := make([]readPoint, 0, len(in.streams))
	for _, stream := range in.streams {
		if stream.dispatched != (readPoint{}) {
			points = append(points, stream.dispatched)
		}
	}
	return points
}
