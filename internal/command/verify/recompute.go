package verify

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/exec/current"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/value"
	"merger/sink"
)

// A stream is one Kafka partition or one file. Its records give events: inserts, updates and deletes of a table's rows.
// A dead letter is a bad record that the job has stored aside instead of applying it.

// spillsPerCommit is how many times the full event buffer is spilled to a temporary file before the events are
// committed. It bounds the disk space that those files take.
const spillsPerCommit = 40

// recomputation fills a temporary scratch table from the records that the table under verification has read, except for
// that table's dead letters.
type recomputation struct {
	options  runtime.Options
	table    *catalog.Table
	progress checkpoint.Progress
	omitted  reread.Omissions
	scratch  *runtime.TableWriter
	// copies are the scratch table's copies of its sources' current rows. They begin empty, so the recomputation takes
	// no old row from a message, even if the real table once has.
	copies     *current.Copies
	truncation *runtime.Truncation
	plans      []*config.Source
	// streams has an entry for each stream number.
	streams []deadletter.ID

	// mu guards the remaining fields and the scratch table. A reader that fills the buffer spills or commits it, and
	// the other readers wait.
	mu     sync.Mutex
	events *lsm.Buffer
	spills int
	// truncates are those that wait with the events.
	truncates []runtime.Truncate
	// badRecords counts the records that cannot be applied now, although the job has stored no dead letter for them.
	badRecords int64
}

// rewoundSource is a source that is ready to deliver once more the records that the table has read.
type rewoundSource struct {
	source.Source
	plan   *config.Source
	starts []source.Position
	// firstStreamNumber is the number of the source's first stream. The streams of all sources are numbered
	// consecutively, so that an event's Origin identifies its record.
	firstStreamNumber int
}

// run reads all sources in parallel, and commits their events to the scratch table.
func (r *recomputation) run(ctx context.Context, job *config.Job, scratch *catalog.Table) (err error) {
	sources, err := r.rewind(ctx, job)
	for _, s := range sources {
		defer s.Close()
	}
	if err != nil {
		return err
	}
	starts := map[string][]source.Position{}
	for _, s := range sources {
		starts[s.plan.Name] = s.starts
	}
	r.omitted, err = reread.LoadOmissions(ctx, r.table, r.progress, reread.FindMovedFiles(starts))
	if err != nil {
		return err
	}
	r.scratch, err = runtime.OpenTable(ctx, scratch, r.options)
	if err != nil {
		return err
	}
	r.events = &lsm.Buffer{}
	defer func() {
		r.events.Release()
		err = errors.Join(err, r.scratch.Close())
	}()

	if err := r.prepare(ctx); err != nil {
		return err
	}
	readers, reading := errgroup.WithContext(ctx)
	for _, s := range sources {
		readers.Go(func() error { return runtime.SourceError(s.plan.Name, r.read(reading, s)) })
	}
	if err := readers.Wait(); err != nil {
		return err
	}
	// An interrupted source may end without an error.
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.commit(ctx)
}

// rewind opens the job's sources that the table has read. The caller closes them, also after an error.
func (r *recomputation) rewind(ctx context.Context, job *config.Job) (sources []*rewoundSource, err error) {
	for _, plan := range reread.SourcesOf(job, r.table) {
		read, known := r.progress.Sources[plan.Name]
		if !known {
			continue
		}
		opened, err := reread.Open(r.options, plan, len(job.Sources))
		if err != nil {
			return sources, runtime.SourceError(plan.Name, err)
		}
		s := &rewoundSource{Source: opened, plan: plan, firstStreamNumber: len(r.streams)}
		sources = append(sources, s)
		s.starts, err = opened.Rewind(ctx, read.Furthest())
		if err != nil {
			return sources, runtime.SourceError(plan.Name, err)
		}
		r.plans = append(r.plans, plan)
		for _, start := range s.starts {
			r.streams = append(r.streams, reread.RecordID(plan, start, 0))
		}
	}
	return sources, nil
}

// prepare sets up what the scratch table remembers of keyed sources.
func (r *recomputation) prepare(ctx context.Context) error {
	states, err := r.scratch.States(ctx)
	if err != nil {
		return err
	}
	r.truncation, err = runtime.LoadTruncation(r.table, r.plans, r.scratch.Progress(), r.options.Log)
	if err != nil {
		return err
	}
	r.copies = current.NewCopies(r.table)
	return runtime.BindCopies(r.copies, r.plans, r.table, r.scratch.State(), r.scratch.Progress(), states)
}

func (r *recomputation) read(ctx context.Context, s *rewoundSource) error {
	streamNumbers := map[source.Stream]int{}
	for i, start := range s.starts {
		streamNumbers[start.Stream] = s.firstStreamNumber + i
	}
	history := s.plan.RereadHistory(r.progress.Sources[s.plan.Name].Furthest())
	readers := sync.Pool{New: func() any { return r.newBatchReader(s.plan, history) }}
	return s.Read(ctx, s.starts, func(batch *source.Batch) error {
		streamNumber, wasRead := streamNumbers[batch.End.Stream]
		if !wasRead {
			return nil
		}
		reader := readers.Get().(*batchReader)
		defer readers.Put(reader)
		badRecords, err := reader.read(batch, streamNumber)
		if err != nil {
			return err
		}
		return r.add(ctx, reader, badRecords)
	})
}

// add moves the events of a batch into the buffer, and spills or commits the buffer if it is full.
func (r *recomputation) add(ctx context.Context, from *batchReader, badRecords int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.badRecords += badRecords
	r.events.Add(&from.events)
	r.truncates = append(r.truncates, from.rereader.TakeTruncates()...)
	if r.events.Bytes() < r.options.MemoryBytes/4 {
		return nil
	}
	if r.spills == spillsPerCommit {
		return r.commit(ctx)
	}
	r.spills++
	spill := r.events.Detach()
	return spill(r.options.StateFolder)
}

func (r *recomputation) commit(ctx context.Context) error {
	err := r.write(ctx)
	r.events.Release()
	r.events = &lsm.Buffer{}
	r.spills = 0
	r.truncates = nil
	if err != nil {
		return err
	}
	_, err = r.scratch.Expire(ctx, paimon.Retention{Min: 1, Max: 1})
	return err
}

// write applies the buffered events and truncates to the scratch table, and counts the records that it cannot take.
func (r *recomputation) write(ctx context.Context) error {
	release, err := r.truncation.Apply(ctx, r.scratch.Sink, r.truncates, r.events)
	defer release()
	if err != nil {
		return err
	}
	tolerance := r.options.Tolerance(func(origin value.Origin) bool { return !origin.IsOfResult() })
	commit := runtime.TableCommit{
		Rows: &current.Stage{
			Copies:    r.copies,
			Stream:    func(number int) source.Stream { return r.streams[number].Stream },
			Tolerance: tolerance,
			Log:       r.options.Log,
			// A row that fails is absent from the real table too, or has only failed between two of its commits.
			SetsRowsAside: true,
		},
		SourceOf: func(origin value.Origin) string { return r.streams[origin.Stream].Source },
	}
	var unmerged int
	err = commit.Run(ctx, r.scratch.Sink, sink.Batch{
		Events:    r.events,
		Tolerance: tolerance,
		DeadLetters: func(rejected []sink.Rejection) ([]deadletter.OutboxEntry, error) {
			sameRecord := func(a, b sink.Rejection) bool { return a.Origin == b.Origin }
			unmerged = len(slices.CompactFunc(slices.Clone(rejected), sameRecord))
			return nil, nil
		},
	})
	r.badRecords += int64(unmerged + len(commit.LeftOut))
	return err
}
