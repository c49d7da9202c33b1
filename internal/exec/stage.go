package exec

import (
	"context"

	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink"
)

// Stage is one step on the way from the events of one commit to a table's rows. An event is an incoming row, or another
// change to the row of one key. A stage reads its input sorted by key, joins that input with stored rows in one pass,
// and gives events for the next stage.
//
// The last stage of every table is the fold, which merges each key's events into the key's row. Package sink runs it:
//
//	row'(key) = merge(… merge(merge(row(key), event 1), event 2) …, event n)
//
// If another writer commits first, the commit runs the stages again, on the table's new state. So a stage must have no
// effect but its output, and must leave its input as it is.
type Stage interface {
	// Run adds the stage's events to output, in any order. State is the table's state that the commit builds on. Input
	// is what the stage before has given, or the batch's own events for the first stage. The first stage of a statement
	// such as UPDATE gets nil, since the statement has read no events.
	Run(ctx context.Context, state *paimon.State, input *lsm.Buffer, output *lsm.Sorter) error
}

// Commit runs a batch's events through some stages and then through the table's fold, and commits the result. Without
// stages, the fold reads the batch's own buffer, so no events are copied or sorted again.
func Commit(ctx context.Context, table *sink.Sink, batch sink.Batch, stages ...Stage) error {
	if len(stages) > 0 {
		input := batch.Events
		batch.Events = nil
		batch.Derive = func(ctx context.Context, state *paimon.State) (*lsm.Buffer, error) {
			return runChain(ctx, stages, state, input, table.NewSorter)
		}
	}
	return table.Write(ctx, batch)
}

// runChain runs one or more stages in order, and returns the last stage's events. The caller must release them.
//
// Each stage's output is sorted into a buffer of its own, which spills to disk if memory runs short. A buffer is
// released as soon as the next stage has read it, so at most two are alive at a time.
func runChain(
	ctx context.Context, stages []Stage, state *paimon.State, input *lsm.Buffer, newSorter func() *lsm.Sorter,
) (*lsm.Buffer, error) {
	events := input
	for _, stage := range stages {
		output := newSorter()
		err := stage.Run(ctx, state, events, output)
		if events != input {
			events.Release()
		}
		if err != nil {
			output.Release()
			return nil, err
		}
		events = &output.Buffer
	}
	return events, nil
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
