package exec

import (
	"context"

	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/state"
	"merger/internal/value"
	"merger/sink"
	"merger/sink/fold"
)

// Stage is one step on the way from the events of one commit to a table's rows. An event is an incoming row, or another
// change to the row of one key. A stage reads its input sorted by key, joins that input with stored rows in one pass,
// and gives events for the next stage.
//
// The last stage of every table is the fold, which merges each key's events into the key's row. Package sink runs it:
//
//	row'(key) = merge(… merge(merge(row(key), event 1), event 2) …, event n)
//
// If another writer commits first, the commit may run the stages again. So a stage must have no effect but its output
// and its changes to StageRun.States, and must leave its input as it is.
type Stage interface {
	Run(ctx context.Context, run *StageRun) error
}

// StageRun is what one run of a Stage reads and writes.
type StageRun struct {
	// Base is the table's files at the snapshot that the commit builds on.
	Base *paimon.State
	// States is the table's durable states at that snapshot, with the changes of the stages before.
	States *state.Draft
	// Input is what the stage before has given, or the batch's own events for the first stage. The first stage of a
	// statement such as UPDATE gets nil, since the statement has read no events.
	Input *lsm.Buffer
	// Output takes the stage's events, in any order. They replace the input, unless the stage calls
	// Output.ComeAfter(Input).
	Output *lsm.Sorter
	// NewSorter returns a sorter for the stage's own use. The stage must release it.
	NewSorter func() *lsm.Sorter
	// ForEach calls work for each number from 0 to count-1, on as many goroutines as there are spare cores.
	ForEach func(ctx context.Context, count int, work func(context.Context, int) error) error
	// NewInputs may be set by the stage, and becomes sink.Derived.NewInputs.
	NewInputs func() fold.Inputs

	// held holds the buffers that Hold has been given.
	held []*lsm.Buffer
}

// Hold takes over a buffer that Output comes after, and releases it once the commit no longer needs it.
func (r *StageRun) Hold(buffer *lsm.Buffer) { r.held = append(r.held, buffer) }

// Commit runs a batch's events through some stages and then through the table's fold, and commits the result. Without
// stages, the fold reads the batch's own buffer, so no events are copied or sorted again.
func Commit(ctx context.Context, table *sink.Sink, batch sink.Batch, stages ...Stage) error {
	if len(stages) == 0 {
		return table.Write(ctx, batch)
	}
	chain := &stageChain{stages: stages, input: batch.Events, newSorter: table.NewSorter, forEach: table.ForEach}
	defer chain.release()
	batch.Events = nil
	batch.Derive = chain.run
	return table.Write(ctx, batch)
}

// stageChain runs one or more stages in order. Each stage's output is sorted into a buffer of its own, which spills to
// disk if memory runs short.
type stageChain struct {
	stages []Stage
	// input is the batch's own events, which the caller of Commit releases.
	input     *lsm.Buffer
	newSorter func() *lsm.Sorter
	forEach   func(context.Context, int, func(context.Context, int) error) error
	// held holds the outputs of earlier stages that are still needed: one that a running stage reads, and those that a
	// later output includes.
	held []*lsm.Buffer
}

// run returns the last stage's events. The caller must release them before the next run.
func (c *stageChain) run(ctx context.Context, from sink.Derivation) (sink.Derived, error) {
	c.release()
	run := &StageRun{Base: from.Base, States: from.States, Input: c.input, NewSorter: c.newSorter, ForEach: c.forEach}
	for _, stage := range c.stages {
		if run.Output != nil {
			run.Input = &run.Output.Buffer
			c.held = append(c.held, run.Input)
		}
		run.Output = c.newSorter()
		err := stage.Run(ctx, run)
		needsEarlier := run.Output.ComesAfter(run.Input) || len(run.held) > 0
		c.held = append(c.held, run.held...)
		run.held = nil
		if err != nil {
			run.Output.Release()
			return sink.Derived{}, err
		}
		if !needsEarlier {
			c.release()
		}
	}
	return sink.Derived{Events: &run.Output.Buffer, NewInputs: run.NewInputs}, nil
}

func (c *stageChain) release() {
	for _, buffer := range c.held {
		buffer.Release()
	}
	c.held = nil
}

// foldInput adds events to a sorter in the form that a table's fold reads: by bucket, and in a bucket by key. It serves
// one goroutine, and must be flushed at the end.
type foldInput struct {
	table  *catalog.Table
	router *paimon.Router
	lane   *lsm.SorterWriter
	key    []byte
}

func newFoldInput(table *catalog.Table, sorter *lsm.Sorter) *foldInput {
	return &foldInput{table: table, router: table.NewRouter(), lane: sorter.NewWriter()}
}

// add copies an event whose key columns are set.
func (f *foldInput) add(event *value.Event) error {
	f.key = value.AppendKey(f.key[:0], f.table.Schema.Fields, f.table.EventKey, event.Values)
	return f.lane.Add(f.router.Route(event.Values), f.key, event)
}

func (f *foldInput) flush() error { return f.lane.Flush() }
