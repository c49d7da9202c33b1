package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
)

// Visitor receives rows one by one. A row is valid only during the call, and must not be changed.
type Visitor = func(row []value.Value) error

// Reader is how the executor reads tables and files. It calls visit with each row of a scan's relation, in which at
// least the scan's wanted columns are filled. It may skip rows for which the filter cannot be TRUE, as when a file's
// statistics rule that out. The filter may be nil.
type Reader func(ctx context.Context, scan *plan.Scan, filter *expr.Expr, visit Visitor) error

// Run calls visit with each row of a tree that has passed through plan.Simplify, and has no Insert or Edit.
//
// Rows are pushed from the scans upwards, on the caller's goroutine. So a row of a filter, a projection or a limit is
// visited during the Reader's own call for that row, and such a tree can run over a Reader that never ends.
func Run(ctx context.Context, node plan.Node, read Reader, visit Visitor) error {
	switch node := node.(type) {
	case *plan.Aggregate:
		return runAggregate(ctx, node, read, visit)
	case *plan.Sort:
		return runSort(ctx, node, -1, read, visit)
	case *plan.Limit:
		return runLimit(ctx, node, read, visit)
	case *plan.Scan, *plan.Values, *plan.Filter, *plan.Project, *plan.UnionAll:
		for _, branch := range plan.Branches(node) {
			if err := runBranch(ctx, branch, read, visit); err != nil {
				return err
			}
		}
		return nil
	}
	return fmt.Errorf("bug: a %T gives no rows", node)
}

func runBranch(ctx context.Context, branch plan.Branch, read Reader, visit Visitor) error {
	operator := newCalc(branch.Filter, plan.Outputs(branch.Columns))
	output := make([]value.Value, len(branch.Columns))
	process := func(input []value.Value) error {
		passes, err := operator.apply(input, output)
		if !passes || err != nil {
			return err
		}
		return visit(output)
	}
	switch input := branch.Input.(type) {
	case nil:
		return process(nil)
	case *plan.Scan:
		return read(ctx, input, branch.Filter, process)
	default:
		return Run(ctx, input, read, process)
	}
}

// runLimit stops its input as soon as it has enough rows.
func runLimit(ctx context.Context, limit *plan.Limit, read Reader, visit Visitor) error {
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
		err = runSort(ctx, sort, limit.Offset+limit.Count, read, limited)
	} else {
		err = Run(ctx, limit.Input, read, limited)
	}
	if errors.Is(err, enough) {
		return nil
	}
	return err
}

// runSort sorts in memory. If keep is not negative, only the first keep rows are needed. The others are then dropped
// whenever about twice that many rows are held, so that the memory depends on keep and not on the input.
func runSort(ctx context.Context, sort *plan.Sort, keep int64, read Reader, visit Visitor) error {
	// spareRows keeps a small limit from causing a sort after every few rows.
	const spareRows = 1024
	compare := rowOrder(sort)
	var rows [][]value.Value
	err := Run(ctx, sort.Input, read, func(row []value.Value) error {
		rows = append(rows, value.CloneAll(row))
		if keep >= 0 && int64(len(rows)-spareRows)/2 > keep {
			slices.SortStableFunc(rows, compare)
			rows = rows[:keep]
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.SortStableFunc(rows, compare)
	for _, row := range rows {
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

// rowOrder returns the comparison function for a sort's keys.
func rowOrder(sort *plan.Sort) func(a, b []value.Value) int {
	fields := sort.Fields()
	return func(a, b []value.Value) int {
		for _, key := range sort.Keys {
			x, y := a[key.Column], b[key.Column]
			// value.Compare puts NULL before every other value.
			order := value.Compare(&fields[key.Column].Type, x, y)
			if order == 0 {
				continue
			}
			reversed := key.Descending
			if !x.Valid || !y.Valid {
				reversed = !key.NullsFirst
			}
			if reversed {
				return -order
			}
			return order
		}
		return 0
	}
}
