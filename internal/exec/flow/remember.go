package flow

import (
	"context"
	"errors"

	"merger/internal/exec"
	"merger/internal/plan"
	"merger/internal/value"
)

// remembering filters and projects rows that may be taken back, if the expressions read the clock or random numbers.
// The old output then cannot be computed again, so it is stored:
//
//	rows   id → 1, output row
//	       id → 0, the text of the error, if the row has been set aside
type remembering struct {
	*step
	branch plan.Branch
	input  *exchange
}

func newRemembering(s *step, branch plan.Branch) *remembering {
	return &remembering{step: s, branch: branch, input: s.newExchange(noKey)}
}

func (r *remembering) open(int) Receiver { return r.input.open() }

func (r *remembering) run(ctx context.Context, output Receiver) error {
	return r.updateStates(ctx, []string{"rows"}, func(states []*openState) error {
		stored := states[0]
		selector := exec.NewSelector(r.branch.Filter, plan.Outputs(r.branch.Columns))
		failures := newFailures(r.Options, r.name, r.branch)
		inputRow := make([]value.Value, len(r.branch.Input.Fields()))
		oldRow := make([]value.Value, len(r.branch.Columns))
		newRow := make([]value.Value, len(r.branch.Columns))
		var encoded []byte

		changes := r.input.read(ctx)
		for changes.next() {
			input := &changes.current
			change := Change{ID: input.id()}
			before, err := stored.Get(change.ID)
			switch {
			case len(before) == 0:
			case before[0] == 1:
				change.Old = decodeRow(before[1:], oldRow)
			case input.oldCells != nil:
				cause := errors.New(string(before[1:]))
				err = failures.report(change.ID, decodeRow(input.oldCells, inputRow), true, cause)
			}
			if err != nil {
				return err
			}

			encoded = encoded[:0]
			if input.newCells != nil {
				passes, cause := selector.Apply(decodeRow(input.newCells, inputRow), newRow)
				if cause != nil {
					err = failures.report(change.ID, inputRow, false, cause)
					encoded = append(append(encoded, 0), cause.Error()...)
				} else if passes {
					change.New = newRow
					encoded = value.AppendCells(append(encoded, 1), newRow)
				}
			}
			if err := errors.Join(err, stored.putOrDelete(change.ID, encoded, before != nil)); err != nil {
				return err
			}
			if isSameRow(change.Old, change.New) {
				continue
			}
			if err := output.Receive(&change); err != nil {
				return err
			}
		}
		return changes.err()
	})
}
