package flow

import (
	"slices"

	"merger/internal/exec"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
)

// calc filters and projects the rows of changes. A change that makes no difference to its output goes no further.
type calc struct {
	selector *exec.Selector
	failures failures
	// idPrefix tells the parts of a UNION ALL apart. It is nil if there is only one part.
	idPrefix []byte
	next     Receiver

	// These are reused for each change.
	oldRow, newRow []value.Value
	id             []byte
	output         Change
}

// newCalc returns the receiver that computes a branch. Node is the same branch as a tree.
func (f *Flow) newCalc(node plan.Node, branch plan.Branch, idPrefix []byte, next Receiver) *calc {
	return &calc{
		selector: exec.NewSelector(branch.Filter, plan.Outputs(branch.Columns)),
		failures: newFailures(&f.options, nameOf(node), branch),
		idPrefix: idPrefix,
		next:     next,
		oldRow:   make([]value.Value, len(branch.Columns)),
		newRow:   make([]value.Value, len(branch.Columns)),
	}
}

// passingAll returns the branch that gives a node's rows as they are.
func passingAll(node plan.Node) plan.Branch {
	return plan.Branch{Input: node, Columns: plan.ColumnsOf(node.Fields())}
}

// isVolatile reports whether a branch may give another result for the same row at another time.
func isVolatile(branch plan.Branch) bool {
	dependsOnTime := func(e *expr.Expr) bool { return e != nil && e.Volatile }
	return dependsOnTime(branch.Filter) || slices.ContainsFunc(branch.Columns, dependsOnTime)
}

func (c *calc) Receive(change *Change) (err error) {
	output := &c.output
	output.Old, err = c.compute(change.ID, change.Old, c.oldRow, true)
	if err != nil {
		return err
	}
	output.New, err = c.compute(change.ID, change.New, c.newRow, false)
	if err != nil || isSameRow(output.Old, output.New) {
		return err
	}
	output.ID = change.ID
	if c.idPrefix != nil {
		c.id = append(append(c.id[:0], c.idPrefix...), change.ID...)
		output.ID = c.id
	}
	return c.next.Receive(output)
}

// compute fills and returns the output row for an input row. It returns nil if there is no input row, if the filter
// drops it, or if it has been set aside.
func (c *calc) compute(id []byte, input, output []value.Value, isOld bool) ([]value.Value, error) {
	if input == nil {
		return nil, nil
	}
	passes, err := c.selector.Apply(input, output)
	switch {
	case err != nil:
		return nil, c.failures.report(id, input, isOld, err)
	case !passes:
		return nil, nil
	}
	return output, nil
}

func (c *calc) Flush() error { return c.next.Flush() }

// isSameRow reports whether two rows are equal, or both nil.
func isSameRow(a, b []value.Value) bool { return (a == nil) == (b == nil) && slices.Equal(a, b) }
