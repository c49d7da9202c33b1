package current

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.uber.org/zap"

	"merger/engine/lsm"
	"merger/engine/sourcerow"
	"merger/internal/catalog/deadletter"
	"merger/internal/exec"
	"merger/internal/exec/lookups"
	"merger/internal/source"
	"merger/internal/state"
	"merger/internal/value"
	"merger/sink"
	"merger/sink/fold"
)

// A copy holds the current rows of one source, and is stored with the table that the source fills. A change is an
// insert, an update or a delete of such a row, and an event is a row on its way to the table. A stream is a Kafka
// partition or a file.

// Stage is the step of a commit that applies the buffered changes to the table's copies, and gives the table their
// events. The package comment has its formula. Events that are in the buffer already pass through.
type Stage struct {
	Copies *Copies
	// Stream returns the stream that has a number in value.Origin.
	Stream func(number int) source.Stream
	// Replays is set if the changes are from dead letters, and so may be older than those that the copy has had.
	Replays bool
	// NotesStale is set if Run must fill Stale.
	NotesStale bool
	// OnlyProbes, if set, says which changes must not be applied. They are noted as stale only if WasBelieved holds.
	OnlyProbes func(value.Origin) bool
	// GivesEachChange is set if each change must give its own events, even if the row's next change undoes them.
	GivesEachChange bool
	// Tolerance says which changes are set aside, and do not fail the commit, if they turn out to be bad.
	Tolerance sink.Tolerance
	// SetsRowsAside is set if a row on which a stateful query fails is set aside, and does not fail the commit.
	SetsRowsAside bool
	// Lookups is flow.Options.Lookups.
	Lookups *lookups.Cache
	Log     *zap.Logger

	// takeOver is nil unless the stage runs as part of a TakeOver.
	takeOver *TakeOver

	// mu guards the next fields while the stage runs.
	mu sync.Mutex
	// Rejected holds the changes that the last call of Run has passed over because they are bad.
	Rejected []sink.EventError
	// Stale holds the changes that the last call of Run has ignored.
	Stale []StaleChange
	// failedRows holds the rows on which stateful queries have failed in the last call of Run, and failures counts
	// them.
	failedRows map[deadletter.ID]*failedRow
	failures   int64
	// refused holds why the table could not merge some result rows, by their origin. Run does not change it.
	refused map[value.Origin]error
}

// StaleChange is a change whose row has had a newer change.
type StaleChange struct {
	Origin value.Origin
	// Index numbers the changes of the record.
	Index int
	// IsNeeded is set if the newer change does not make up for this one, since the table remembers every version of a
	// row.
	IsNeeded bool
	// WasBelieved is set if a later message's old row, which this change would have given, has been retracted.
	WasBelieved bool
}

// Run implements exec.Stage.
func (s *Stage) Run(ctx context.Context, run *exec.StageRun) error {
	s.Rejected = nil
	s.Stale = nil
	s.failedRows = map[deadletter.ID]*failedRow{}
	s.failures = 0
	table := s.Copies.table
	run.Output.ComeAfter(run.Input)
	run.NewInputs = func() fold.Inputs { return newInputsReader(ctx, table, run.States) }
	queries, err := s.newQueryRun(ctx, run)
	if err != nil {
		return err
	}
	defer queries.release()
	err = run.ForEach(ctx, len(s.Copies.sources), func(ctx context.Context, i int) error {
		return s.runSource(ctx, queries, s.Copies.sources[i])
	})
	if err != nil {
		return err
	}
	return queries.finish()
}

// generationOf returns value.Lineage.Generation for the rows of a commit.
func generationOf(run *exec.StageRun) int64 {
	return sink.Generation(run.Base.Snapshot, run.States)
}

// reject sets a bad change aside, or returns the error that fails the commit.
func (s *Stage) reject(origin value.Origin, cause error) error {
	// Whoever reports an event's error names the table.
	if refusal, isRefusal := errors.AsType[*exec.RefusalError](cause); isRefusal {
		cause = refusal.Err
	}
	if !s.Tolerance.MayReject(origin) {
		return &sink.EventError{Origin: origin, Err: cause}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if int64(len(s.Rejected)) >= s.Tolerance.RejectionsMax {
		return errors.Join(sink.ErrTooManyRejections, cause)
	}
	s.Rejected = append(s.Rejected, sink.EventError{Origin: origin, Err: cause})
	return nil
}

func (s *Stage) noteStale(change *value.Event, isNeeded, wasBelieved bool) {
	if !s.NotesStale {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Stale = append(s.Stale, StaleChange{change.Origin, change.Lineage.Index, isNeeded, wasBelieved})
}

// sourceRun is one run of the Stage for one source.
type sourceRun struct {
	stage       *Stage
	run         *exec.StageRun
	source      *Source
	description *Description
	// layouts are those of the description.
	layouts []*layout
	// generation is value.Lineage.Generation for the rows of this commit.
	generation int64
	// streams holds, by the number of a stream, the part of a stamp that identifies the stream, or nil.
	streams []*stamp
	// hasKeyChanges is set if a row may now get the values that it has been waiting for since its key changed.
	hasKeyChanges bool
	giver         *giver
	// scanner is nil unless a stateful query reads the source.
	scanner *scanner
}

// runSource applies the buffered changes of one source.
func (s *Stage) runSource(ctx context.Context, queries *queryRun, copied *sourceCopy) error {
	s.Copies.mu.Lock()
	r := &sourceRun{stage: s, run: queries.run, source: copied.source, generation: queries.generation}
	keylessShapes := slices.Clone(copied.keylessShapes)
	s.Copies.mu.Unlock()
	r.scanner = newScanner(r.source, queries.openScans(copied.name))

	if copied.isObsolete.Load() {
		for _, prefix := range []string{rowsPrefix, inputsPrefix, handoversPrefix, waitingPrefix} {
			r.run.States.Drop(prefix + copied.name)
		}
	} else if err := r.updateCopy(ctx, copied); err != nil {
		return err
	}
	if r.scanner == nil {
		return nil
	}
	for _, shape := range keylessShapes {
		if err := r.scanKeyless(ctx, shape); err != nil {
			return err
		}
	}
	queries.noteTimes(r.scanner.times)
	return r.scanner.scans.Flush()
}

func (r *sourceRun) updateCopy(ctx context.Context, copied *sourceCopy) (err error) {
	run := r.run
	r.stage.Copies.mu.Lock()
	shapes := slices.Clone(copied.shapes)
	key := copied.key
	r.stage.Copies.mu.Unlock()

	r.description, err = Describe(run.States, copied.name)
	if err != nil {
		return err
	}
	if r.description == nil {
		r.description = &Description{}
	}
	if run.States.WasEmptied(rowsPrefix + copied.name) {
		copied.isPartial.Store(false)
	}
	if err := r.readTruncates(run.Input); err != nil {
		return err
	}
	wasUnused := r.description.IsUnused
	r.description.IsUnused = key == "" && !copied.isPartial.Load() && !copied.hasDirectChanges.Load()
	hasNewTruncates := slices.ContainsFunc(r.description.Truncates, truncate.isNew)
	if len(shapes) == 0 && !hasNewTruncates && r.description.IsUnused == wasUnused {
		return nil
	}
	if r.description.Key == "" && key != "" {
		r.description.IsPartial = copied.isPartial.Load()
		if r.description.IsPartial && run.Base.Snapshot != nil {
			r.description.BegunMillis = run.Base.Snapshot.TimeMillis
		}
	}
	isChanged := hasNewTruncates || r.description.IsUnused != wasUnused || run.States.WasEmptied(rowsPrefix+copied.name)
	if isChanged || !copied.described.holds(run.States.Description(rowsPrefix+copied.name), shapes) {
		copied.described, err = r.describe(key, shapes)
		if err != nil {
			return err
		}
	}
	table := r.stage.Copies.table
	r.layouts = r.description.bindLayouts(table)
	var evaluators []*evaluator
	for i, s := range shapes {
		evaluators = append(evaluators, newEvaluator(s, r.layouts[copied.described.layoutNumbers[i]], table))
	}
	if err := r.applyAll(ctx, evaluators); err != nil {
		return err
	}
	return r.warnOfOverdue(ctx)
}

// applyAll applies the changes of each shape in turn, and then the truncates.
func (r *sourceRun) applyAll(ctx context.Context, evaluators []*evaluator) error {
	table := r.stage.Copies.table
	// The sources of a table may run at once, and share one sorter's memory.
	newSorter := func() *lsm.Sorter {
		sorter := r.run.NewSorter()
		sorter.BytesMax /= int64(len(r.stage.Copies.sources))
		return sorter
	}
	inputs := newSorter()
	defer inputs.Release()
	output := r.run.Output
	// The changes are sorted by the source's key. A table that remembers every version needs them as they arrived.
	sortsByArrival := slices.ContainsFunc(evaluators, func(e *evaluator) bool { return e.shape.keeping.KeepsHistory })
	if sortsByArrival {
		output = newSorter()
		defer output.Release()
	}
	r.giver = newGiver(table, output, inputs)
	r.giver.sortsByArrival = sortsByArrival

	for _, e := range evaluators {
		r.giver.use(e.shape.source)
		if err := r.takeOver(ctx, e); err != nil {
			return err
		}
		changes := r.run.Input.Sorted(e.shape.input, e.layout.Width+extraCells)
		if changes.Keys == 0 {
			continue
		}
		r.hasKeyChanges = false
		err := r.inPass(ctx, e, func(p *pass) error { return p.applyChanges(ctx, changes) })
		if err == nil && r.hasKeyChanges {
			err = r.inPass(ctx, e, func(p *pass) error { return p.resolveWaiting(ctx) })
		}
		if err != nil {
			return err
		}
	}
	if slices.ContainsFunc(r.description.Truncates, truncate.isNew) {
		r.giver.use(r.source)
		if err := r.inPass(ctx, nil, func(p *pass) error { return p.applyTruncates(ctx) }); err != nil {
			return err
		}
	}

	if err := r.giver.output.Flush(); err != nil {
		return err
	}
	if sortsByArrival {
		if err := r.giver.sortByKey(&output.Buffer, r.run.Output); err != nil {
			return err
		}
	}
	return r.giver.inputs.store(ctx, r.run.States, inputsPrefix+r.source.Name)
}

// inPass has work read the copy and write one sorted run of it.
func (r *sourceRun) inPass(ctx context.Context, e *evaluator, work func(*pass) error) error {
	name := rowsPrefix + r.source.Name
	reader, err := r.run.States.NewReader(ctx, name)
	if err != nil {
		return err
	}
	p := &pass{
		sourceRun: r,
		reader:    reader,
		writer:    r.run.States.NewWriter(ctx, name),
		handovers: handovers{ctx: ctx, states: r.run.States, sourceName: r.source.Name},
		evaluator: e,
	}
	err = p.handovers.close(work(p))
	return finish(p.writer, errors.Join(err, reader.Close()))
}

// finish ends a writer after some work, whose error it is given. It keeps the changes only if there is no error.
func finish(writer *state.Writer, err error) error {
	if err != nil {
		writer.Abort()
		return err
	}
	return writer.Finish()
}

func (r *sourceRun) stampOf(change *value.Event) stamp {
	if change.Origin.Stream >= len(r.streams) {
		r.streams = append(r.streams, make([]*stamp, change.Origin.Stream+1-len(r.streams))...)
	}
	ofStream := r.streams[change.Origin.Stream]
	if ofStream == nil {
		stream := r.stage.Stream(change.Origin.Stream)
		ofStream = &stamp{Place: sourcerow.Place{Stream: exec.StreamID(stream)}}
		if stream.Path != "" {
			ofStream.name = hashName(stream.Path)
		} else if r.source.HasSeveralTopics {
			ofStream.name = hashName(stream.Topic)
		}
		r.streams[change.Origin.Stream] = ofStream
	}
	stamped := *ofStream
	stamped.Version = change.Lineage.Version
	stamped.offset = change.Origin.Offset
	stamped.index = change.Lineage.Index
	return stamped
}

func (r *sourceRun) arrivalOf(change *value.Event) value.Arrival {
	return value.Arrival{Generation: r.generation, Origin: change.Origin, Index: change.Lineage.Index}
}
