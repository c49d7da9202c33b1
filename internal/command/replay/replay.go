// Package replay is the work of merger replay: it retries a table's dead letters, which are the bad records (Kafka
// records, or lines of files) that a job has stored aside instead of applying them. It applies those that now succeed,
// and removes them in the same commit. It does not take the sources over from the job, so the job can keep running.
//
// A replay works in rounds. Each round loads as many dead letters as fit in memory (load.go), turns them into events,
// which are inserts, updates and deletes of the table's rows (decode.go), places the events (placement.go), and
// commits. To place events is to give them the effect that they would have had when their record was first read.
//
// If the table keeps a copy of a source's current rows, the source's changes go to that copy instead (copies.go), which
// knows whether a row has had a newer change.
//
// Each snapshot of the table holds its progress: the offsets that it has read, and counts of the SQL statements and the
// rounds that have changed it. A round commits only if no other round has committed since it began, so two replays
// cannot apply the same dead letter.
package replay

import (
	"context"
	"errors"
	"io/fs"
	"reflect"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/exec"
	"merger/internal/exec/current"
	"merger/internal/runtime"
	"merger/internal/value"
	"merger/sink"
)

// reloadsMax bounds how often a round starts again because another process has changed the dead letters meanwhile.
const reloadsMax = 50

var errDeadLettersChanged = errors.New("the dead letters changed while they were read")

// Order says where a replayed record stands among the other records of its key.
type Order uint8

const (
	// InPlace applies a record as if it had succeeded when it was first read.
	InPlace Order = iota
	// AsNewest applies a record as if it had only now arrived.
	AsNewest
)

// Counts says what has become of a table's dead letters.
type Counts struct {
	Applied int64
	Failed  int64
	// Skipped counts the dead letters that stay for one of five reasons. The job has applied the parsable part of the
	// record, under 'ignore-parse-errors'. Or several processes share the job, and one has yet to read the record. Or
	// the record's events cannot be placed. Or the job does not read the record's source. Or the dead letter is a row
	// of a join or a group, which the job itself tries again when the row's inputs change.
	Skipped int64
}

// Run replays the dead letters of one table of a job.
func Run(
	ctx context.Context, options runtime.Options, job *config.Job, table *catalog.Table, order Order,
) (total Counts, err error) {
	writer, err := runtime.OpenTable(ctx, table, options)
	if err != nil {
		return total, err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	if writer.Progress().Outbox() == "" {
		return total, nil
	}

	budgetBytesMax := options.MemoryBytes / 4
	budgetBytes := budgetBytesMax
	var after deadletter.ID
	for reloads := 0; ; {
		r := &round{options: options, job: job, table: table, writer: writer.Sink, order: order}
		err := r.run(ctx, after, budgetBytes)
		switch {
		case errors.Is(err, errHistoryTooLarge):
			// Fewer dead letters have fewer keys, and so less history.
			budgetBytes = min(budgetBytes, r.loadedBytes) / 2
			continue
		case errors.Is(err, errDeadLettersChanged) && reloads < reloadsMax:
			reloads++
			continue
		case err != nil:
			return total, err
		}
		r.warnOfUnplaced()
		total.Applied += r.counts.Applied
		total.Failed += r.counts.Failed
		total.Skipped += r.counts.Skipped
		if !r.hasMore {
			return total, writer.Finish(ctx)
		}
		after = r.entries[len(r.entries)-1].ID
		reloads = 0
		budgetBytes = min(2*budgetBytes+1, budgetBytesMax)
	}
}

// round is one commit of a replay.
type round struct {
	options runtime.Options
	job     *config.Job
	table   *catalog.Table
	writer  *sink.Sink
	order   Order

	// entries is in the order of the dead letters' ids. An event's Origin.Stream is the index of its entry.
	entries     []entry
	loadedBytes int64
	// hasMore is set if later dead letters did not fit in memory.
	hasMore bool
	// history is nil until a key needs it.
	history *history
	counts  Counts

	// decoders holds a decoder for each source of the job that feeds the table.
	decoders map[string]*decoder
	copies   *current.Copies
	redo     runtime.TableCommit
	// placedAt is the progress up to which the sources have been read again, or nil if they need not be.
	placedAt *checkpoint.Progress
	heirs
}

// entry is one dead letter, and what the round has found out about it.
type entry struct {
	deadletter.DeadLetter
	// skipped is set if the dead letter is not tried.
	skipped bool
	// failedAgain is the new dead letter if the record still cannot be decoded, or a query still fails on it. Otherwise
	// it is nil.
	failedAgain *deadletter.DeadLetter
	// events holds the events that the record gives under the current job.
	events []*value.Event
	// notPlaced says why the events cannot be placed. It is nil if they can.
	notPlaced error
	// isWithheld is set if notPlaced holds for the rest of the round.
	isWithheld bool

	// changes holds the record's changes for a copy. bypasses holds the indexes of those that give events instead.
	changes  lsm.Batch
	bypasses map[int]bool
	// bequests holds, by their indexes, the changes for a copy that have values which a later change may leave out.
	bequests map[int]*bequest
	// truncates are those for which no copy is responsible.
	truncates []runtime.Truncate
}

// dropAll makes the entry give the table nothing.
func (e *entry) dropAll() {
	e.events = nil
	e.changes = lsm.Batch{}
	e.bequests = nil
	e.truncates = nil
}

// withhold keeps the dead letter, because it cannot be placed.
func (e *entry) withhold(why error) {
	e.dropAll()
	e.notPlaced = why
	e.isWithheld = true
}

// run replays the dead letters whose ids are greater than after, as far as they fit in budgetBytes.
func (r *round) run(ctx context.Context, after deadletter.ID, budgetBytes int64) error {
	if err := r.writer.Refresh(ctx); err != nil {
		return err
	}
	number := r.writer.Progress().Replays + 1
	if err := r.writer.DeliverDeadLetters(ctx); err != nil {
		return err
	}
	err := r.load(ctx, after, budgetBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.Join(errDeadLettersChanged, err)
	}
	if err != nil {
		return err
	}
	// findEvents compares each dead letter with the table's committed offsets, so those must be loaded after the dead
	// letters.
	if err := r.writer.Refresh(ctx); err != nil {
		return err
	}
	if err := r.findEvents(ctx); err != nil {
		return err
	}
	err = r.commit(ctx, number)
	if errors.Is(err, checkpoint.ErrChanged) {
		return errDeadLettersChanged // Another replay has taken the round's number.
	}
	return err
}

// commit applies the entries' events, and updates their dead letters.
func (r *round) commit(ctx context.Context, number int64) error {
	tolerance := r.options.Tolerance(func(origin value.Origin) bool { return !origin.IsOfResult() })
	r.redo = runtime.TableCommit{
		Before: []exec.Stage{stageFunc(r.addChanges)},
		Rows: &current.Stage{
			Copies:     r.copies,
			Stream:     r.streamOf,
			Replays:    r.order == InPlace,
			NotesStale: r.order == InPlace,
			OnlyProbes: func(origin value.Origin) bool { return predatesCopy(r.entryAt(origin), r.copies) },
			Tolerance:  tolerance,
			Log:        r.options.Log,

			SetsRowsAside: runtime.SetsRowsAside(r.job, r.table),
		},
		After:    []exec.Stage{stageFunc(r.addEvents)},
		SourceOf: func(origin value.Origin) string { return r.entryAt(origin).Source },
	}
	return r.redo.Run(ctx, r.writer, sink.Batch{
		Checkpoint: checkpoint.Checkpoint{Replay: number},
		Outdated:   func() bool { return r.placedAt != nil && hasNewHistory(r.writer.Progress(), *r.placedAt) },
		Tolerance:  tolerance,
		DeadLetters: func(rejected []sink.Rejection) ([]deadletter.OutboxEntry, error) {
			return append(r.deadLetterUpdates(rejected), runtime.FailedRowChanges(r.redo.Rows)...), nil
		},
	})
}

// stageFunc is an exec.Stage that is a function.
type stageFunc func(context.Context, *exec.StageRun) error

func (f stageFunc) Run(ctx context.Context, run *exec.StageRun) error { return f(ctx, run) }

// addEvents is the commit's last stage. It adds the entries' own events to those that the copies have given.
func (r *round) addEvents(ctx context.Context, run *exec.StageRun) error {
	if err := r.reviewStale(ctx); err != nil {
		return err
	}
	run.Output.ComeAfter(run.Input)
	if err := r.applyTruncates(ctx, run.Output); err != nil {
		return err
	}
	events := r.allEvents()
	if r.order == InPlace && !r.table.Rules.IsOrderFree() && len(events) > 0 {
		r.placedAt = new(r.writer.Progress())
		var err error
		events, err = r.place(ctx)
		if err != nil {
			return err
		}
	}
	if err := r.withholdHalfPlaced(); err != nil {
		return err
	}
	collector := runtime.NewCollector(r.table)
	for _, event := range events {
		collector.Add(event)
		collector.Drain(&run.Output.Buffer)
	}
	return nil
}

// applyTruncates handles the truncates for which no copy is responsible. In place, it drops the events that such a
// truncate has made void. Otherwise it adds the removals for the truncates among the dead letters to output.
func (r *round) applyTruncates(ctx context.Context, output *lsm.Sorter) error {
	sources := reread.SourcesOf(r.job, r.table)
	truncation, err := runtime.LoadTruncation(r.table, sources, r.writer.Progress(), r.options.Log)
	if err != nil {
		return err
	}
	var truncates []runtime.Truncate
	for i := range r.entries {
		e := &r.entries[i]
		truncates = append(truncates, e.truncates...)
		if r.order == InPlace {
			isVoid := func(event *value.Event) bool { return truncation.Log.RemovesLate(event, e.Stream) }
			e.events = slices.DeleteFunc(e.events, isVoid)
		}
	}
	return truncation.Remove(ctx, r.writer, truncates, output)
}

// hasNewHistory reports whether a table has read records, or been changed by SQL statements, since some earlier
// progress.
func hasNewHistory(now, earlier checkpoint.Progress) bool {
	return !reflect.DeepEqual(now.Sources, earlier.Sources) ||
		runtime.StatementCount(now) != runtime.StatementCount(earlier)
}

func (r *round) allEvents() (events []*value.Event) {
	for i := range r.entries {
		events = append(events, r.entries[i].events...)
	}
	return events
}

// deadLetterUpdates removes the dead letters that were applied, and rewrites those that now fail in another way.
// It also sets the round's counts.
func (r *round) deadLetterUpdates(rejected []sink.Rejection) (updates []deadletter.OutboxEntry) {
	unmerged := map[deadletter.ID]*deadletter.DeadLetter{}
	identify := func(origin value.Origin) deadletter.ID { return r.entryAt(origin).ID }
	for _, deadLetter := range runtime.DeadLettersOf(r.table, rejected, identify) {
		unmerged[deadLetter.ID] = &deadLetter
	}
	r.counts = Counts{}
	for i := range r.entries {
		e := &r.entries[i]
		if e.skipped {
			r.counts.Skipped++
			continue
		}
		removal := deadletter.OutboxEntry{DeadLetter: e.DeadLetter, Removed: true}
		successor := e.successor(unmerged[e.ID])
		switch {
		case successor == nil:
			r.counts.Applied++
			updates = append(updates, removal)
			continue
		case errors.Is(e.notPlaced, errUnplaced):
			r.counts.Skipped++
		default:
			r.counts.Failed++
		}
		if !reflect.DeepEqual(*successor, e.DeadLetter) {
			updates = append(updates, removal, deadletter.OutboxEntry{DeadLetter: *successor})
		}
	}
	return updates
}

// successor returns the dead letter that replaces the entry's, or nil if the record has been applied. The argument
// unmerged is the new dead letter for those of the entry's events that could not be merged into their rows, or nil.
func (e *entry) successor(unmerged *deadletter.DeadLetter) *deadletter.DeadLetter {
	switch {
	case e.failedAgain != nil:
		return e.failedAgain
	case e.notPlaced != nil:
		return new(e.FailedAgain(e.Stage, e.notPlaced))
	case unmerged != nil:
		unmerged.Millis = e.Millis
		unmerged.Detail.SetAsideMillis = e.Detail.SetAsideMillis
		unmerged.Detail.Edits = e.Detail.Edits
	}
	return unmerged
}

// warnOfUnplaced logs how many dead letters could not be placed, and the first of them. The table of dead letters has
// the reason for each of them.
func (r *round) warnOfUnplaced() {
	var unplaced []*entry
	for i := range r.entries {
		if errors.Is(r.entries[i].notPlaced, errUnplaced) {
			unplaced = append(unplaced, &r.entries[i])
		}
	}
	if len(unplaced) == 0 {
		return
	}
	first := unplaced[0]
	r.options.Log.Warn("kept dead letters", zap.String("table", r.table.Name), zap.Int("count", len(unplaced)),
		zap.String("first", first.Place(first.Offset)), zap.Error(first.notPlaced))
}
