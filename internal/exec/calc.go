package exec

import (
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
)

// calc is the filter-and-project operator, which Flink calls Calc too. Streaming jobs, queries and every statement that
// writes evaluate their WHERE and their SELECT or SET list with a calc.
//
// A calc serves one goroutine, and allocates nothing for a row unless an expression does.
type calc struct {
	// filter is nil if every row passes.
	filter *expr.Expr
	// copies are the outputs that only copy an input column. They are filled without a function call.
	copies []columnCopy
	// computed are all other outputs.
	computed []plan.Output
	env      expr.Env
}

// columnCopy copies one column of the input row to one column of the output row.
type columnCopy struct{ from, to int }

func newCalc(filter *expr.Expr, outputs []plan.Output) calc {
	c := calc{filter: filter}
	for _, output := range outputs {
		if from, isCopy := output.AsColumn(); isCopy {
			c.copies = append(c.copies, columnCopy{from, output.Column})
		} else {
			c.computed = append(c.computed, output)
		}
	}
	return c
}

// apply reports whether the input row passes the filter, and if so fills the output row.
func (c *calc) apply(input, output []value.Value) (passes bool, err error) {
	if c.filter != nil {
		passes, err = c.passes(input)
		if !passes {
			return false, err
		}
	}
	return true, c.project(input, output)
}

// passes reports whether the filter is TRUE for a row. If there is an error, the result is false.
func (c *calc) passes(input []value.Value) (bool, error) {
	if c.filter == nil {
		return true, nil
	}
	c.env.Row = input
	isTrue := c.filter.Eval(&c.env).True()
	err := c.takeError()
	return isTrue && err == nil, err
}

// project fills the output row's columns that have an expression, and leaves its other columns alone. The values may
// point into the input row.
func (c *calc) project(input, output []value.Value) error {
	for _, column := range c.copies {
		output[column.to] = input[column.from]
	}
	c.env.Row = input
	for _, computed := range c.computed {
		output[computed.Column] = computed.Eval(&c.env)
	}
	return c.takeError()
}

// takeError returns the first failure of an expression, and readies the calc for the next row.
func (c *calc) takeError() error {
	err := c.env.Err
	c.env.Err = nil
	return err
}
