// Package explain is the work of merger explain: it finds every event of one key in a job's sources, folds the events
// one by one, and says what each has done to the key's row. It writes nothing to the table.
//
// A source consists of streams, each a Kafka partition or a file, and a stream consists of records. The job's queries
// turn a record into events: inserts, updates or deletes of the table's rows. To fold an event is to merge it into its
// key's row. If the table keeps a copy of a source's current rows, the events of that source come from the copy
// (copies.go). A table with joins or groups has its history read from its snapshots instead (snapshots.go).
package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/decode"
	"merger/internal/exec/current"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/value"
)

// stepBytes estimates the memory of a step without its event.
const stepBytes = 1 << 10

// step is one event of the key, or a record that has the key but gives no event, because it fails or is filtered out.
type step struct {
	deadletter.ID
	// snapshotID is 0 unless the step is a whole commit, which has no record of its own.
	snapshotID int64
	// millis is the record's timestamp.
	millis int64
	kind   value.Kind
	// committed is set if the offsets in the table's newest snapshot are past the record.
	committed bool
	effects   []partialupdate.Effect
	// event is nil if there is nothing to fold.
	event *keptEvent
	// change is set, until it has been replaced by its events, if the step is a change for a copy.
	change *copiedChange
	// truncate is set if the step is a truncate for which no copy is responsible.
	truncate *runtime.Truncate
	// index numbers the changes of the step's record.
	index int
	// sortMillis is the highest timestamp of the key's records in the stream so far. Sorting by it keeps each
	// stream in the order of its offsets.
	sortMillis int64
}

// Timeline is all that has happened to one key.
type Timeline struct {
	table *catalog.Table
	steps []step
	// snapshotID is that of the table's newest snapshot, or 0 if there is none.
	snapshotID int64
	// stored is the key's row in that snapshot, or nil.
	stored []value.Value
	// recomputed is the row that the committed steps give, or nil.
	recomputed []value.Value
	// causes says why the stored row may differ from the recomputed one.
	causes []string
	// queries describes the table's stateful queries. If there are any, the steps are commits.
	queries []string
}

// search gathers the steps of one key.
type search struct {
	Timeline
	options  runtime.Options
	key      *runtime.Key
	bucket   int32
	progress checkpoint.Progress
	sources  []*config.Source
	copies   *current.Copies

	// mu guards the steps and the next two fields, since the partitions of a source are read in parallel.
	mu sync.Mutex
	// rows holds the source rows that may feed the key. A value is true if the row's changes have been collected.
	rows  map[sourceRow]bool
	bytes int64
}

// Trace finds all of a key's events that the job's sources still hold, and folds them.
func Trace(ctx context.Context, options runtime.Options, job *config.Job, key *runtime.Key) (*Timeline, error) {
	table := key.Table()
	state, err := table.LoadLatest(ctx)
	if err != nil {
		return nil, err
	}
	s := &search{
		Timeline: Timeline{table: table},
		options:  options,
		key:      key,
		bucket:   table.NewRouter().Route(key.Row()).Bucket,
		sources:  reread.SourcesOf(job, table),
		rows:     map[sourceRow]bool{},
	}
	if state.Snapshot != nil {
		s.snapshotID = state.Snapshot.ID
	}
	s.progress, err = checkpoint.ProgressAt(ctx, table.Table, state.Snapshot)
	if err != nil {
		return nil, err
	}
	s.stored, err = key.FindIn(ctx, table.Table, state)
	if err != nil {
		return nil, err
	}
	if len(job.QueriesInto(table)) > 0 {
		return &s.Timeline, s.traceSnapshots(ctx, job, state)
	}
	if err := s.bindCopies(ctx); err != nil {
		return nil, err
	}
	for _, from := range s.sources {
		if err := s.readSource(ctx, from); err != nil {
			return nil, runtime.SourceError(from.Name, err)
		}
	}
	partial, err := reread.PartialCopies(ctx, job, table, state.Snapshot)
	if err != nil {
		return nil, err
	}
	s.causes = slices.Concat(s.causes, partial, reread.CausesOfDifference(job, table, s.progress))
	for _, name := range slices.Sorted(maps.Keys(s.progress.Sources)) {
		if !slices.ContainsFunc(job.Sources, func(from *config.Source) bool { return from.Name == name }) {
			s.causes = append(s.causes, "it has also read the source "+name+", which this job lacks")
		}
	}
	if err := s.completeMoves(ctx, state.Snapshot); err != nil {
		return nil, err
	}
	s.sortSteps()
	return &s.Timeline, s.foldAll(ctx)
}

// readSource adds the steps that one source holds now. The first reading finds the key's events, and the source rows
// that feed the key through a copy. Each further reading collects the changes of the rows that the last has found.
func (s *search) readSource(ctx context.Context, from *config.Source) error {
	var wanted map[sourceRow]bool
	for {
		if err := s.read(ctx, from, wanted); err != nil {
			return err
		}
		wanted = s.takeUncollectedRows()
		if len(wanted) == 0 {
			return nil
		}
	}
}

// read reads a source once. Wanted is nil for the first reading.
func (s *search) read(ctx context.Context, from *config.Source, wanted map[sourceRow]bool) error {
	opened, err := reread.Open(s.options, from, 1)
	if err != nil {
		return err
	}
	defer opened.Close()
	starts, err := s.findStarts(ctx, from, opened, wanted == nil)
	if err != nil {
		return err
	}
	history := from.RereadHistory(s.progress.Sources[from.Name].Furthest())
	finders := sync.Pool{New: func() any { return s.newFinder(from, history, wanted) }}
	return opened.Read(ctx, starts, func(batch *source.Batch) error {
		f := finders.Get().(*finder)
		defer finders.Put(f)
		for i := range batch.Records {
			if err := f.searchRecord(batch.End, &batch.Records[i]); err != nil {
				return fmt.Errorf("%s: %w", batch.End.Place(batch.Records[i].Offset), err)
			}
		}
		return nil
	})
}

// findStarts returns where the table began to read a source. Where retention has removed those records, it returns
// the earliest offset that is left, and says so if warns is set.
func (s *search) findStarts(
	ctx context.Context, from *config.Source, opened source.Source, warns bool,
) ([]source.Position, error) {
	stored, known := s.progress.Sources[from.Name]
	log, isLog := opened.(source.OffsetLog)
	if !known || !isLog {
		return opened.Resolve(ctx, nil, true)
	}
	var starts []source.Position
	for _, position := range stored.Positions {
		if from.Source.Reads(position.Stream) {
			starts = append(starts, position.AtStart())
		}
	}
	available, err := reread.Available(ctx, log, starts)
	if err != nil {
		return nil, err
	}
	for _, first := range available {
		isStart := func(start source.Position) bool {
			return start.SameStream(first) && start.Offset == first.Offset && start.TopicID == first.TopicID
		}
		if !warns || slices.ContainsFunc(starts, isStart) {
			continue
		}
		s.options.Log.Warn("the key's history lacks any records that retention has removed",
			zap.Stringer("stream", first.Stream), zap.Int64("below", first.Offset))
		cause := fmt.Sprintf("%s no longer holds its records below offset %d", first.Stream, first.Offset)
		s.causes = append(s.causes, cause)
	}
	return opened.Resolve(ctx, available, false)
}

func (s *search) add(found step) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	hasPassed := func(p source.Position) bool {
		return p.Continues(found.Stream) && p.TopicID == found.TopicID && found.Offset < p.Offset
	}
	found.committed = slices.ContainsFunc(s.progress.Sources[found.Source].Of(s.bucket).Positions, hasPassed)
	s.steps = append(s.steps, found)

	return s.count(found.bytes())
}

// count adds to the memory in use, and fails if there is too much. The caller must hold s.mu, or be alone.
func (s *search) count(bytes int64) error {
	s.bytes += bytes
	if s.bytes > s.options.MemoryBytes/2 {
		return decode.Fatal{Err: errors.New("the key has more events than fit in half of --memory; raise it")}
	}
	return nil
}

// bytes estimates the step's memory. The values are held once as bytes, and once more as the text of its effects.
func (s *step) bytes() int64 {
	switch {
	case s.event != nil:
		return stepBytes + 2*int64(len(s.event.Cells))
	case s.change != nil:
		return stepBytes + 3*int64(len(s.change.event.AppendCells(nil)))
	}
	return stepBytes
}

// sortSteps puts the committed steps first. The order in which the job read different streams is not recorded, so
// timestamps approximate that order.
func (t *Timeline) sortSteps() {
	slices.SortStableFunc(t.steps, func(a, b step) int {
		return cmp.Or(a.Compare(b.ID), cmp.Compare(a.index, b.index))
	})
	for i := range t.steps {
		s := &t.steps[i]
		s.sortMillis = s.millis
		if i > 0 && t.steps[i-1].Source == s.Source && t.steps[i-1].Stream == s.Stream {
			s.sortMillis = max(s.millis, t.steps[i-1].sortMillis)
		}
	}
	slices.SortStableFunc(t.steps, func(a, b step) int {
		if a.committed != b.committed {
			if a.committed {
				return -1
			}
			return 1
		}
		return cmp.Compare(a.sortMillis, b.sortMillis)
	})
}

// noEffect returns the effects of a step that changes nothing, with the concatenation of reasonParts as the reason.
func noEffect(reasonParts ...any) []partialupdate.Effect {
	return []partialupdate.Effect{{Why: fmt.Sprint(reasonParts...)}}
}
