package state

import (
	"context"
	"slices"

	"merger/internal/state/manifest"
)

// A sorted run is one or more sstables in key order. A state is a list of runs, and the newest run that has a key
// decides that key's value.

// Writer adds one sorted run to a state of a Draft. Keys must be given in strictly ascending order. One goroutine uses
// a Writer, and must call Finish or Abort.
type Writer struct {
	draft *Draft
	name  string
	run   runWriter
}

// NewWriter returns a writer of changes to a state. Finish creates the state if it does not exist.
func (d *Draft) NewWriter(ctx context.Context, name string) *Writer {
	state, _ := d.lookUp(name, usesEntries)
	return &Writer{draft: d, name: name, run: runWriter{ctx: ctx, store: d.store, isOldest: len(state.Runs) == 0}}
}

// Put sets a key's value. It copies both.
func (w *Writer) Put(key, value []byte) error { return w.run.add(key, value, false) }

// Delete removes a key.
func (w *Writer) Delete(key []byte) error { return w.run.add(key, nil, true) }

// Finish makes the changes visible to the Readers that are opened afterwards. It also returns the first error of Put
// and Delete, and then discards the changes.
func (w *Writer) Finish() error {
	run, err := w.run.finish()
	if len(run) == 0 {
		return err
	}
	w.draft.change(w.name, func(state *manifest.State) {
		state.Runs = slices.Concat([]manifest.Run{run}, state.Runs)
		w.draft.written = append(w.draft.written, run...)
	})
	return w.compactOwnRuns()
}

// compactOwnRuns merges some of the state's runs if the draft itself has written many, as a temporary draft does.
func (w *Writer) compactOwnRuns() error {
	const ownRunsMax = 8
	state, _ := w.draft.lookUp(w.name, usesEntries)
	own := state.Runs[:w.draft.countOwnRuns(w.name)]
	if len(own) <= ownRunsMax {
		return nil
	}
	first, end := pickRuns(own, len(own) == len(state.Runs))
	if first == end {
		return nil
	}
	merged := newMerge(state.Runs, first, end)
	if err := merged.run(w.run.ctx, w.draft.store, func() {}); err != nil {
		return err
	}
	w.draft.change(w.name, func(state *manifest.State) {
		state.Runs, _ = merged.appliedTo(state.Runs)
		w.draft.written = append(w.draft.written, merged.written...)
	})
	return nil
}

// Abort discards the changes. After Finish it does nothing.
func (w *Writer) Abort() { w.run.abort() }
