package rebuild

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/catalog/deadletter"
	"merger/internal/exec/current"
	"merger/internal/runtime"
	"merger/internal/state"
	"merger/sink"
)

// If only types have changed, a table may not need a rebuild: the stored state of its joins and groups often has the
// bytes that it would have under the wider types. It is then only given to the job's new plan. That needs no old
// records, and leaves alone what other jobs have written.

// widen changes some of a table's durable states, and says how well they fit the job afterwards.
func (t *target) widen(ctx context.Context, states *state.Draft) (current.Fit, error) {
	if t.progress.Outbox() != "" {
		hasFailedRows := false
		deadLetters, latest, err := runtime.LoadDeadLetters(ctx, t.stored)
		if err == nil {
			err = runtime.ScanDeadLetters(ctx, deadLetters, latest, func(deadLetter deadletter.DeadLetter) {
				hasFailedRows = hasFailedRows || deadLetter.Stage == deadletter.Row
			})
		}
		if hasFailedRows || err != nil {
			return current.Unfit, err
		}
	}
	copies, err := t.newCopies()
	if err != nil {
		return current.Unfit, err
	}
	fit, err := copies.Widen(states)
	if err != nil {
		return current.Unfit, err
	}
	// What the table stores of its sources' rows must fit too.
	err = runtime.CheckQueries(t.sources[0].Job(), t.table, t.progress, states)
	if errors.As(err, new(*current.ChangedQueryError)) {
		return current.Unfit, nil
	}
	return fit, err
}

// checkWidening is checkPossible for a table whose job has got other types. It sets target.onlyWidens.
func (r *Rebuilder) checkWidening(ctx context.Context, t *target) error {
	trial := state.NewStore(t.stored.Store, t.stored.Folder, nil).NewDraft(t.states.Manifest())
	fit, err := t.widen(ctx, trial)
	if err != nil {
		return err
	}
	if fit != current.Exact {
		err = r.checkPossible(ctx, t)
	}
	t.onlyWidens = fit == current.Exact || (fit == current.Close && errors.As(err, new(refusal)))
	if t.onlyWidens {
		return nil
	}
	return err
}

// commitWidening fences the older runs, which would otherwise start the former queries afresh, and renames the states.
func (r *Rebuilder) commitWidening(ctx context.Context, t *target, table *sink.Sink) error {
	ownSources := func(progress checkpoint.Progress) ([]string, error) {
		isOther := func(name string) bool { return !t.hasSource(name) }
		return slices.DeleteFunc(slices.Collect(maps.Keys(progress.Sources)), isOther), nil
	}
	if err := claimInPlace(ctx, table, t.digests, ownSources); err != nil {
		return err
	}
	t.progress = table.Progress()
	err := table.Write(ctx, sink.Batch{
		Checkpoint: checkpoint.Checkpoint{Maintains: true},
		Derive: func(ctx context.Context, from sink.Derivation) (sink.Derived, error) {
			fit, err := t.widen(ctx, from.States)
			if fit == current.Unfit && err == nil {
				err = fmt.Errorf("the state of %s has changed meanwhile; start again", t.table.Name)
			}
			return sink.Derived{Events: &lsm.Buffer{}}, err
		},
	})
	if err == nil {
		table.Log.Info("kept the state of the queries under wider types")
	}
	return err
}
