package exec

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
)

// Selector evaluates the WHERE and the outputs of one SELECT on the rows of a source. It serves one goroutine.
//
// A row may hold the placeholder value.Unchanged instead of a large value that an update has not touched, as for
// PostgreSQL's TOAST columns. Only ReadsUnchanged and ProjectAroundUnchanged understand that placeholder.
type Selector struct {
	query   calc
	outputs []plan.Output
}

// NewSelector returns a Selector. The filter is nil if every row passes.
func NewSelector(filter *expr.Expr, outputs []plan.Output) *Selector {
	return &Selector{query: newCalc(filter, outputs), outputs: outputs}
}

// Apply reports whether the input row passes the filter, and if so fills the output row as Project does.
func (s *Selector) Apply(input, output []value.Value) (passes bool, err error) {
	return s.query.apply(input, output)
}

// Passes reports whether the filter is TRUE for a row. If there is an error, the result is false.
func (s *Selector) Passes(input []value.Value) (bool, error) { return s.query.passes(input) }

// Project fills the output row's columns that have an output, and leaves its other columns alone. The values may point
// into the input row.
func (s *Selector) Project(input, output []value.Value) error { return s.query.project(input, output) }

// ProjectAroundUnchanged is Project for an input row that may hold value.Unchanged. An output that reads such a
// placeholder is not evaluated, and becomes value.Unchanged too. AnyUnchanged reports whether there is such an output.
func (s *Selector) ProjectAroundUnchanged(input, output []value.Value) (anyUnchanged bool, err error) {
	env := &s.query.env
	env.Row = input
	for _, planned := range s.outputs {
		if ReadsUnchanged(planned.Expr, input) {
			output[planned.Column] = value.Unchanged
			anyUnchanged = true
		} else {
			output[planned.Column] = planned.Eval(env)
		}
	}
	return anyUnchanged, s.query.takeError()
}

// ReadsUnchanged reports whether an expression reads a column in which a row holds value.Unchanged. The expression and
// the row may be nil.
func ReadsUnchanged(e *expr.Expr, row []value.Value) bool {
	if e == nil || row == nil {
		return false
	}
	return slices.ContainsFunc(e.Reads, func(column int) bool { return row[column] == value.Unchanged })
}
