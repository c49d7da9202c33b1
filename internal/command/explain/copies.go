package explain

import (
	"context"
	"errors"
	"slices"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/exec/current"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/state"
	"merger/internal/value"
	"merger/sink"
)

// A change is an insert, an update or a delete of a source's row, and an event is a change to a row of the table. "The
// key" is the one primary key that merger explain was asked about, and a step is one entry in that key's timeline.
//
// If the table keeps a copy of a source's current rows, a message alone does not say which keys it affects: a delete
// may have only the source's key, and an update may lack the old row. So the search finds the source rows that have
// ever named the key, collects all their changes, and sends those through a temporary copy, just as a commit does.

// sourceRow identifies one row of one source.
type sourceRow struct{ source, name string }

// copiedChange is a change as it waits in a buffer for a current.Stage.
type copiedChange struct {
	input value.BucketID
	key   []byte
	event *value.Event
	// truncates is set if the change removes all older rows of its database table.
	truncates bool
	// whyNoEvent is what to show if the change gives the key no event. It is nil if the change does not name the key.
	whyNoEvent []partialupdate.Effect
}

func (s *search) bindCopies(ctx context.Context) error {
	noStates, err := sink.ReadStates(ctx, s.table.Table, nil)
	if err != nil {
		return err
	}
	s.copies = current.NewCopies(s.table)
	return runtime.BindCopies(s.copies, s.sources, s.table, nil, checkpoint.Progress{}, noStates)
}

// watch has a later reading of the source collect a row's changes.
func (s *search) watch(row sourceRow) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, isKnown := s.rows[row]; isKnown {
		return nil
	}
	s.rows[row] = false
	return s.count(stepBytes)
}

func (s *search) takeUncollectedRows() map[sourceRow]bool {
	uncollected := map[sourceRow]bool{}
	for row, isCollected := range s.rows {
		if !isCollected {
			uncollected[row] = true
			s.rows[row] = true
		}
	}
	return uncollected
}

func (f *finder) goesToCopy(change *decode.Change) bool {
	isCopied, isKnown := f.isCopied[change.Key]
	if !isKnown {
		isCopied = f.from.Keeping(f.table, change.Key).Mode == plan.AsCopy
		f.isCopied[change.Key] = isCopied
	}
	return isCopied
}

// collect makes a step of a change if its row is wanted.
func (f *finder) collect(change *decode.Change, apply func(*decode.Change) error) error {
	if change.KeyValues == nil || !f.wanted[sourceRow{f.from.Name, reread.RowName(change, change.KeyValues)}] {
		return nil
	}
	// The values that a change of the key leaves out are those of the row under its former key.
	if change.OldKeyValues != nil && change.Unchanged {
		if err := f.watch(sourceRow{f.from.Name, reread.RowName(change, change.OldKeyValues)}); err != nil {
			return err
		}
	}
	f.namesKey = true
	f.kind = change.Kind
	collected := len(f.applied)
	if err := apply(change); err != nil {
		return err
	}
	at := f.queryNaming(change)
	if at < 0 {
		return nil
	}
	why := noEffect("no change: the source row is like this already")
	if q := f.queries[at]; change.Kind != value.Delete && q.rejects(change.Row) {
		why = q.leftOut()
	} else if change.Kind == value.Delete {
		why = noEffect("no change: the source row gave this key nothing")
	}
	if len(f.applied) > collected {
		f.applied[collected].change.whyNoEvent = why
	} else {
		f.ignored = append(f.ignored, step{kind: change.Kind, effects: why, index: f.rereader.ChangeIndex()})
	}
	return nil
}

// rejects reports whether the query's WHERE drops a row of the source.
func (q query) rejects(row []value.Value) bool {
	passes, err := exec.NewSelector(q.plan.Filter, nil).Passes(row)
	return !passes && err == nil && !exec.ReadsUnchanged(q.plan.Filter, row)
}

func (q query) leftOut() []partialupdate.Effect {
	return noEffect("left out: the WHERE of the query at ", q.plan.Pos, " does not hold")
}

// takeCopied is runtime.RereadHooks.Copied. In the first reading of a source it gets only truncates.
func (f *finder) takeCopied(input value.BucketID, key []byte, event *value.Event) {
	change := &copiedChange{input: input, key: slices.Clone(key), event: reread.CloneEvent(event)}
	change.truncates = f.wanted == nil
	f.applied = append(f.applied, step{kind: event.Kind, change: change, index: f.rereader.ChangeIndex()})
}

var errSetAside = errors.New("the job has set the record aside; its dead letter says why")

// changesSetAside returns the records of the collected changes that are dead letters. The cause may lie in another key
// of the table, which the timeline does not follow.
func (s *search) changesSetAside(ctx context.Context) (map[deadletter.ID]error, error) {
	failed := map[deadletter.ID]error{}
	if len(s.rows) == 0 {
		return failed, nil
	}
	omitted, err := reread.LoadOmissions(ctx, s.table, s.progress, nil)
	for _, found := range s.steps {
		if found.change != nil && omitted[found.ID].IsWhole() {
			failed[found.ID] = errSetAside
		}
	}
	return failed, err
}

// simulation sends the changes among some sorted steps through a temporary copy. A change's Origin.Stream is the index
// of its step.
type simulation struct {
	*search
	steps []step
	// failed holds the records that are left out, each with its error.
	failed map[deadletter.ID]error
	states *state.Draft
	// results holds, by the index of a change's step, the steps that replace it.
	results map[int][]step
}

// resolveChanges returns the steps with each change replaced by its events for the key. It adds the records that the
// copy refuses to failed.
func (s *search) resolveChanges(ctx context.Context, steps []step, failed map[deadletter.ID]error) ([]step, error) {
	if !slices.ContainsFunc(steps, func(found step) bool { return found.change != nil }) {
		return slices.Clone(steps), nil
	}
	states, remove, err := state.NewTemporary(s.options.StateFolder)
	if err != nil {
		return nil, err
	}
	sim := &simulation{search: s, steps: steps, failed: failed, states: states, results: map[int][]step{}}
	if err := errors.Join(sim.run(ctx), remove()); err != nil {
		return nil, err
	}
	var resolved []step
	for i, found := range steps {
		change := found.change
		found.change = nil
		switch err := failed[found.ID]; {
		case change == nil:
		case err != nil:
			found.effects = noEffect("failed: ", err)
		case sim.results[i] != nil:
			resolved = append(resolved, sim.results[i]...)
			continue
		case change.whyNoEvent == nil:
			continue
		default:
			found.effects = change.whyNoEvent
		}
		resolved = append(resolved, found)
	}
	return resolved, nil
}

// run applies the changes in as few commits as possible. A commit remembers only its last truncate, and it must not mix
// the committed records with the others.
func (sim *simulation) run(ctx context.Context) error {
	start := 0
	for i, found := range sim.steps {
		isLast := i+1 == len(sim.steps) || sim.steps[i+1].committed != found.committed
		if !isLast && (found.change == nil || !found.change.truncates) {
			continue
		}
		if err := sim.commit(ctx, start, i+1); err != nil {
			return err
		}
		start = i + 1
	}
	return nil
}

// commit applies the changes of the steps from start up to end.
func (sim *simulation) commit(ctx context.Context, start, end int) error {
	newSorter := func() *lsm.Sorter {
		return &lsm.Sorter{BytesMax: sim.options.MemoryBytes / 8, Folder: sim.options.StateFolder}
	}
	run := &exec.StageRun{
		Base:      &paimon.State{Snapshot: &paimon.Snapshot{ID: int64(start)}},
		States:    sim.states,
		Input:     sim.buffer(start, end),
		Output:    newSorter(),
		NewSorter: newSorter,
		ForEach: func(ctx context.Context, count int, work func(context.Context, int) error) (err error) {
			for i := 0; i < count && err == nil; i++ {
				err = work(ctx, i)
			}
			return err
		},
	}
	defer run.Input.Release()
	defer run.Output.Release()
	stage := &current.Stage{
		Copies:          sim.copies,
		Stream:          func(number int) source.Stream { return sim.steps[number].Stream },
		NotesStale:      true,
		GivesEachChange: true,
		Tolerance:       sink.Tolerance{Covers: func(value.Origin) bool { return true }, RejectionsMax: int64(end)},
		Log:             sim.options.Log,
	}
	if err := stage.Run(ctx, run); err != nil {
		return err
	}
	for _, rejected := range stage.Rejected {
		sim.failed[sim.steps[rejected.Origin.Stream].ID] = rejected.Err
	}
	for _, stale := range stage.Stale {
		if sim.steps[stale.Origin.Stream].change.whyNoEvent != nil {
			effects := noEffect("ignored: the source row has had a newer change")
			sim.addResult(stale.Origin.Stream, step{effects: effects})
		}
	}
	return sim.takeEvents(&run.Output.Buffer)
}

func (sim *simulation) buffer(start, end int) *lsm.Buffer {
	var batch lsm.Batch
	for i := start; i < end; i++ {
		if change := sim.steps[i].change; change != nil && sim.failed[sim.steps[i].ID] == nil {
			change.event.Origin.Stream = i
			batch.Add(change.input, change.key, change.event)
		}
	}
	buffer := &lsm.Buffer{}
	buffer.Add(&batch)
	return buffer
}

// takeEvents makes a step of each event for the key.
func (sim *simulation) takeEvents(output *lsm.Buffer) error {
	for _, bucket := range output.Buckets() {
		events := output.Sorted(bucket, len(sim.table.Schema.Fields))
		for events.NextKey() != nil {
			for event := events.Next(); event != nil; event = events.Next() {
				if sim.key.Matches(event.Values) {
					sim.addResult(event.Origin.Stream, step{event: keep(event)})
				}
			}
		}
		if err := events.Err(); err != nil {
			return err
		}
	}
	return nil
}

// addResult adds a step for the change at an index. Only the event and the effects of result need be set.
func (sim *simulation) addResult(index int, result step) {
	added := sim.steps[index]
	added.change = nil
	added.event = result.event
	added.effects = result.effects
	if result.event != nil {
		added.kind = result.event.Kind
	}
	sim.results[index] = append(sim.results[index], added)
}
