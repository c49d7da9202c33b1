package runtime

import (
	"context"
	"errors"
	"fmt"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/source"
)

func (j *Job) input(plan *config.Source) *input {
	for _, in := range j.inputs {
		if in.plan == plan {
			return in
		}
	}
	panic("the source is not the job's")
}

// Ends returns where each stream of a source ends now, or nil if it is not a log.
func (j *Job) Ends(ctx context.Context, plan *config.Source) (map[source.Stream]int64, error) {
	log, is := j.input(plan).Source.(source.Log)
	if !is {
		return nil, nil
	}
	ends, err := log.Ends(ctx)
	return ends, blame(plan, err)
}

// Begin is source.Begin for one of the job's sources.
func (j *Job) Begin(ctx context.Context, plan *config.Source, to *source.Target) (positions []source.Position, group string, err error) {
	positions, group, err = source.Begin(ctx, j.input(plan).Source, to)
	return positions, group, blame(plan, err)
}

// Reset moves the positions that a table has for a source.
func (j *Job) Reset(ctx context.Context, table *catalog.Table, plan *config.Source, to source.Target) (checkpoint.Reset, error) {
	log, is := j.input(plan).Source.(source.Log)
	if !is {
		return checkpoint.Reset{}, fmt.Errorf("source %s reads files, whose positions cannot be moved; put what should be read in a new file", plan.Name)
	}
	t, err := OpenTable(ctx, table, j.options, 1)
	if err != nil {
		return checkpoint.Reset{}, err
	}
	reset, err := t.Reset(ctx, plan.Name, func(stored []source.Position) ([]source.Position, error) { return log.Move(ctx, stored, to) })
	return reset, errors.Join(blame(plan, err), t.Close())
}
