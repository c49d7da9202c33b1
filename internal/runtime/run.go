package runtime

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/runtime/memory"
	"merger/schema"
)

// A job reads records from its sources, turns them into events (rows bound for a table), buffers the events, and
// commits them. It does so in passes. A pass ends early if a table must be opened again or must read again from other
// positions (offsets), as after a schema change. The next pass keeps the buffered events of the other tables. A run is
// one start of the job, with all its passes.

// caughtUpInterval is how often a job that has been restarted looks whether it has read all waiting records. It then
// commits without waiting for the checkpoint interval.
const caughtUpInterval = 50 * time.Millisecond

// Outgrown is the error for a record that has new fields, or fields of wider types. The tables that its source feeds
// must be altered to hold those fields before the record is read again.
type Outgrown struct {
	error
	Source *config.Source
	Fields schema.Fields
}

// Run runs the job until its sources end, ctx is done, or a bad record stops it. In each case it commits what it has
// read before it returns. Run may be called once.
func (j *Job) Run(ctx context.Context) (err error) {
	isForOthers := func(table *catalog.Table) bool { return !j.options.isAssigned(table) }
	tables := slices.DeleteFunc(slices.Clone(j.plan.Tables), isForOthers)
	j.resources, err = openResources(j.options, tables)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(tables, j.plan.KeepsState) {
		j.resources.pool = memory.NewPool(j.options.Budget().EventsBesideStages())
	}
	j.resources.sinks.DraftBytes /= 2 // Keyless tables get half the memory, and buffered events the rest.
	for _, table := range tables {
		j.allWriters = append(j.allWriters, newWriter(j, table))
	}
	err = j.runPhases(ctx)
	j.writers = j.allWriters
	j.logTotals()
	for _, w := range j.writers {
		err = errors.Join(err, w.close())
	}
	return errors.Join(err, j.resources.close())
}

func (j *Job) logTotals() {
	for _, w := range j.writers {
		w.logUnsequenced()
	}
	if !slices.ContainsFunc(j.writers, (*writer).hasStarted) {
		return
	}
	log := j.options.Log
	log.Info("stopped reading",
		zap.Int64("records", j.records.Load()), zap.Int64("control_messages", j.controlMessages.Load()))
	if count := j.badRecords.Load(); count > 0 {
		log.Warn("went on after bad records", zap.Int64("count", count))
	}
}

func (j *Job) runPasses(ctx context.Context) error {
	for {
		err := j.attachTables(ctx)
		if err == nil {
			err = j.runPass(ctx)
			if !needsNewPass(err) {
				return err
			}
		}
		if needsNewPass(err) && ctx.Err() == nil {
			err = j.prepareNewPass(ctx, err)
			if err == nil {
				continue
			}
		}
		// If the job has been told to stop, the next start will apply the schema change.
		if ctx.Err() != nil && (needsNewPass(err) || errors.Is(err, context.Canceled)) {
			err = nil
		}
		return j.commitLeftovers(ctx, err)
	}
}

// runPass reads until the sources end or something stops it. Unless a new pass is to follow, it then commits.
func (j *Job) runPass(ctx context.Context) error {
	stopReports := j.startReports(ctx)
	defer stopReports()
	stopAnnouncing := j.startAnnouncing(ctx)
	defer stopAnnouncing()

	err := j.readAndWrite(ctx)
	if outgrown, isOutgrown := errors.AsType[*Outgrown](err); isOutgrown {
		// These tables are about to be altered, which drops their buffered events. Committing first saves reading those
		// records again.
		flushErr := eachWriter(j.input(outgrown.Source.Name).writers, func(w *writer) error { return w.flush(ctx) })
		return gravest(flushErr, err)
	}
	if needsNewPass(err) || j.isSuperseded(err) {
		return err
	}
	isComplete := err == nil && ctx.Err() == nil
	return gravest(err, eachWriter(j.writers, func(w *writer) error { return w.finish(ctx, isComplete) }))
}

// isSuperseded reports whether an error says that a newer run has taken over the whole job. That run is reading the
// same records whose events this run has buffered. Another commit by this run would move a table's positions, and so
// force the newer run to drop its buffer and read again.
func (j *Job) isSuperseded(err error) bool {
	return j.options.Assignment == nil && errors.Is(err, checkpoint.ErrFenced)
}

// commitLeftovers commits the events that tables have kept for a new pass, when an error or a signal prevents that
// pass. It returns the error that ends the job.
func (j *Job) commitLeftovers(ctx context.Context, cause error) error {
	if j.isSuperseded(cause) {
		return cause
	}
	err := eachWriter(j.writers, func(w *writer) error {
		if w.buffer == nil || w.buffer.isEmpty() {
			return nil
		}
		return w.flush(ctx)
	})
	if needsNewPass(err) {
		return cause
	}
	return errors.Join(cause, err)
}

// readAndWrite runs the readers and the writers. The first error stops all reading.
func (j *Job) readAndWrite(ctx context.Context) error {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	readingEnded := make(chan struct{})
	caughtUp := make(chan struct{})
	var writing sync.WaitGroup
	if slices.ContainsFunc(j.writers, func(w *writer) bool { return w.commitsWhenCaughtUp }) {
		recordsBefore := j.records.Load()
		writing.Go(func() { j.watchLag(recordsBefore, caughtUp, readingEnded) })
	}
	var writeErr error
	writing.Go(func() {
		writeErr = eachWriter(j.writers, func(w *writer) error {
			err := w.run(ctx, caughtUp, readingEnded)
			if err != nil {
				stopReading()
			}
			return err
		})
	})

	readErrs := make([]error, len(j.inputs))
	var readers sync.WaitGroup
	for i, in := range j.inputs {
		readers.Go(func() {
			readErrs[i] = unlessStopped(reading, in.read(reading, j))
			if readErrs[i] != nil {
				stopReading()
			}
		})
	}
	readers.Wait()
	close(readingEnded)
	writing.Wait()
	return gravest(writeErr, gravest(readErrs...))
}

// watchLag closes caughtUp once the pass has read some records and no more are waiting.
func (j *Job) watchLag(recordsBefore int64, caughtUp chan<- struct{}, readingEnded <-chan struct{}) {
	ticker := time.NewTicker(caughtUpInterval)
	defer ticker.Stop()
	// A source that is still connecting shows no lag, so the lag must be zero at two ticks in a row.
	looksWithoutLag := 0
	for looksWithoutLag < 2 {
		select {
		case <-readingEnded:
			return
		case <-ticker.C:
		}
		looksWithoutLag++
		records, lag := j.Status()
		if records == recordsBefore || lag > 0 {
			looksWithoutLag = 0
		}
	}
	close(caughtUp)
}

// prepareNewPass plans the job's SQL again if a schema has changed, and closes the tables that were opened with an
// outdated definition.
func (j *Job) prepareNewPass(ctx context.Context, cause error) error {
	_, isOutgrown := errors.AsType[*Outgrown](cause)
	if isOutgrown || errors.Is(cause, checkpoint.ErrAltered) {
		if j.Rebind == nil {
			return cause
		}
		plan, err := j.Rebind(ctx, j.plan, cause)
		if err != nil {
			return err
		}
		j.plan = plan
	}
	tables := map[string]*catalog.Table{}
	for _, table := range j.plan.Tables {
		tables[table.Location()] = table
	}
	for _, w := range j.allWriters {
		if err := w.prepareNewPass(tables[w.table.Location()]); err != nil {
			return err
		}
		// The new plan may read a table source with other columns, or from a history that has broken.
		if slices.ContainsFunc(w.inputs, (*input).isTable) {
			w.dropBuffer()
		}
	}
	return j.openSources()
}

// eachWriter calls work for all writers at once, and returns their errors as the function gravest combines them.
func eachWriter(writers []*writer, work func(*writer) error) error {
	errs := make([]error, len(writers))
	var working sync.WaitGroup
	for i, w := range writers {
		working.Go(func() { errs[i] = work(w) })
	}
	working.Wait()
	return gravest(errs...)
}

// newPassRank is 0 for an error that ends the job. Among the errors that a new pass can overcome, an error ranks higher
// if its remedy also remedies the lower ones: altering tables includes opening them again, which includes reading again
// from their stored positions.
func newPassRank(err error) int {
	switch {
	case errors.As(err, new(*Outgrown)):
		return 3
	case errors.Is(err, checkpoint.ErrAltered):
		return 2
	case errors.Is(err, checkpoint.ErrMoved):
		return 1
	}
	return 0
}

func needsNewPass(err error) bool { return newPassRank(err) > 0 }

// gravest joins the errors that end the job. If there are none, it returns the error of the highest newPassRank.
func gravest(errs ...error) error {
	var final []error
	var passing error
	for _, err := range errs {
		if !needsNewPass(err) {
			final = append(final, err)
		} else if newPassRank(err) > newPassRank(passing) {
			passing = err
		}
	}
	if err := errors.Join(final...); err != nil {
		return err
	}
	return passing
}

// unlessStopped drops an error that only says that ctx was cancelled.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
