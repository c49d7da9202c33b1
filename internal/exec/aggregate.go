package exec

import (
	"context"
	"fmt"
	"strings"

	"merger/engine/aggregate"
	"merger/internal/plan"
	"merger/internal/value"
)

// runAggregate calls visit with exactly one row, even if the input is empty. COUNT is then 0, and the other functions
// are NULL.
func runAggregate(ctx context.Context, node *plan.Aggregate, read Reader, visit Visitor) error {
	accumulators := make([]accumulator, len(node.Calls))
	for i, call := range node.Calls {
		accumulators[i] = newAccumulator(call)
	}
	err := Run(ctx, node.Input, read, func(row []value.Value) error {
		for i := range accumulators {
			if err := accumulators[i].take(row); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	totals := make([]value.Value, len(accumulators))
	for i := range accumulators {
		totals[i] = accumulators[i].total
	}
	return visit(totals)
}

// accumulator computes one aggregate call. SUM, MIN and MAX use the same code as a table that aggregates the rows of
// each key, so a query and such a table agree on their results.
type accumulator struct {
	plan.AggregateCall
	// combine is nil for COUNT.
	combine func(total, input value.Value) (value.Value, error)
	total   value.Value
}

func newAccumulator(call plan.AggregateCall) accumulator {
	if call.Function == "COUNT" {
		return accumulator{AggregateCall: call, total: value.Int(0)}
	}
	return accumulator{AggregateCall: call, combine: aggregate.ForQuery(strings.ToLower(call.Function), &call.Type)}
}

// take adds the call's argument in a row to the total, unless the argument is NULL.
func (a *accumulator) take(row []value.Value) error {
	input := row[a.Column]
	switch {
	case !input.Valid:
		return nil
	case a.combine == nil:
		a.total.N++
		return nil
	case !a.total.Valid:
		a.total = input.Clone()
		return nil
	}
	total, err := a.combine(a.total, input)
	if err != nil {
		return fmt.Errorf("overflow: a SUM does not fit %s once %s is added; "+
			"CAST its argument to DECIMAL(38, 0) or DOUBLE", a.Type, value.AppendPlain(nil, &a.Type, input))
	}
	if total != a.total {
		a.total = total.Clone() // A new minimum or maximum shares memory with the row, which is reused.
	}
	return nil
}
