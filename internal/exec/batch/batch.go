// Package batch runs a query once: a SELECT whose rows are printed, or the source of an INSERT or a MERGE INTO that is
// not part of a job.
//
// Joins, groups and ranks are those of a job: package flow runs them, in a single run in which every row is new. This
// package adds what a job does not have, which is ORDER BY and LIMIT.
//
// Concurrency: a query runs on the goroutine that calls Run.
package batch

import (
	"context"
	"errors"

	"merger/engine/accumulate"
	"merger/engine/lsm"
	"merger/internal/exec"
	"merger/internal/exec/flow"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/state"
	"merger/internal/value"
)

// Reader is how an Executor reads tables and files. It calls visit with each row of a scan's relation, in which at
// least the scan's wanted columns are filled. It may skip rows for which the filter cannot be TRUE, as when a file's
// statistics rule that out. The filter may be nil.
type Reader func(ctx context.Context, scan *plan.Scan, filter *expr.Expr, visit exec.Visitor) error

// Executor runs queries.
type Executor struct {
	Read Reader
	// SorterBytes is the memory for the rows that the operators of a query sort. Its ORDER BY may take as much again.
	SorterBytes int64
	// Folder takes the temporary files for rows that do not fit. The default is the system's temporary folder.
	Folder string
}

// Run calls visit with each row of a tree that has passed through plan.PruneColumns, and has no Insert or Edit.
//
// Rows are pushed from the scans upwards. So a row of a filter, a projection or a limit is visited during the Reader's
// own call for that row, and such a tree can run over a Reader that never ends.
func (e *Executor) Run(ctx context.Context, node plan.Node, visit exec.Visitor) error {
	switch node := node.(type) {
	case *plan.Sort:
		return e.runSort(ctx, node, -1, visit)
	case *plan.Limit:
		return e.runLimit(ctx, node, visit)
	case *plan.Aggregate:
		return e.runAggregate(ctx, node, visit)
	case plan.Operator:
		return e.runFlow(ctx, node, visit)
	}
	for _, branch := range plan.Branches(node) {
		if err := e.runBranch(ctx, branch, visit); err != nil {
			return err
		}
	}
	return nil
}

func (e *Executor) runBranch(ctx context.Context, branch plan.Branch, visit exec.Visitor) error {
	selector := exec.NewSelector(branch.Filter, plan.Outputs(branch.Columns))
	output := make([]value.Value, len(branch.Columns))
	process := func(input []value.Value) error {
		passes, err := selector.Apply(input, output)
		if !passes || err != nil {
			return err
		}
		return visit(output)
	}
	switch input := branch.Input.(type) {
	case nil:
		return process(nil)
	case *plan.Scan:
		return e.Read(ctx, input, branch.Filter, process)
	default:
		return e.Run(ctx, input, process)
	}
}

// runLimit stops its input as soon as it has enough rows.
func (e *Executor) runLimit(ctx context.Context, limit *plan.Limit, visit exec.Visitor) error {
	enough := errors.New("the limit has been reached")
	var seen int64
	limited := func(row []value.Value) error {
		seen++
		if seen > limit.Offset && limit.Count != 0 {
			if err := visit(row); err != nil {
				return err
			}
		}
		if limit.Count >= 0 && seen-limit.Offset >= limit.Count {
			return enough
		}
		return nil
	}
	var err error
	if sort, isSort := limit.Input.(*plan.Sort); isSort && limit.Count >= 0 {
		// If offset + count overflows, the sum is negative, and runSort then keeps all rows.
		err = e.runSort(ctx, sort, limit.Offset+limit.Count, limited)
	} else {
		err = e.Run(ctx, limit.Input, limited)
	}
	if errors.Is(err, enough) {
		return nil
	}
	return err
}

// runAggregate spares a plain COUNT or SUM over a large table the row ids and the changes of a flow.
func (e *Executor) runAggregate(ctx context.Context, node *plan.Aggregate, visit exec.Visitor) error {
	summary := accumulate.New(node, false).NewSummary()
	if summary == nil {
		return e.runFlow(ctx, node, visit)
	}
	err := e.Run(ctx, node.Input, func(row []value.Value) error {
		summary.Add(row)
		return nil
	})
	if err != nil {
		return err
	}
	results, err := summary.Results()
	if err != nil {
		return err
	}
	return visit(results)
}

func (e *Executor) newSorter() *lsm.Sorter {
	return &lsm.Sorter{BytesMax: e.SorterBytes, Folder: e.Folder}
}

// runFlow runs an operator, and all that is below it.
func (e *Executor) runFlow(ctx context.Context, operator plan.Node, visit exec.Visitor) (err error) {
	states, removeStates, err := state.NewTemporary(e.Folder)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, removeStates()) }()
	run := flow.New(flow.Options{States: states, IsOnlyRun: true, NewSorter: e.newSorter})
	defer run.Release()
	run.Add(operator, true, func() flow.Receiver { return newRows(visit) })
	for _, scan := range run.Scans() {
		if err := e.feed(ctx, scan); err != nil {
			return err
		}
	}
	return run.Finish(ctx)
}

// feed reads the rows of a scan into its flow. A row's id is its number.
func (e *Executor) feed(ctx context.Context, scan flow.Scan) error {
	receiver := scan.Open()
	var change flow.Change
	var number int64
	err := e.Read(ctx, scan.Scan, scan.Filter, func(row []value.Value) error {
		change.ID = value.AppendSortableInt(change.ID[:0], number)
		change.New = row
		number++
		return receiver.Receive(&change)
	})
	if err != nil {
		return err
	}
	return receiver.Flush()
}

// newRows receives the result of a flow's only run, which takes no row back.
type newRows exec.Visitor

func (visit newRows) Receive(change *flow.Change) error { return visit(change.New) }

func (newRows) Flush() error { return nil }
