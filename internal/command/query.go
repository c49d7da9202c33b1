package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"merger/config"
	"merger/internal/command/output"
	"merger/internal/expr"
	"merger/internal/value"
	"merger/schema"
)

var errEnough = errors.New("the limit has been reached")

// visitor takes a row that is good only during the call.
type visitor = func([]value.Value) error

func (r *Runner) query(ctx context.Context, q *config.Query) error {
	out := output.NewPrinter(r.Out, r.Format, q.Fields)
	if err := r.eachRow(ctx, q, out.Print); err != nil {
		return err
	}
	return out.Finish()
}

// eachRow calls visit with each row of a query's result.
func (r *Runner) eachRow(ctx context.Context, q *config.Query, visit visitor) error {
	seen := int64(0)
	limited := func(row []value.Value) error {
		seen++
		if q.Limit >= 0 && seen-q.Offset > q.Limit {
			return errEnough
		} else if seen <= q.Offset {
			return nil
		}
		return visit(row[:len(q.Fields)])
	}
	run := r.scanBranches
	if q.Aggregates != nil {
		run = r.aggregate
	} else if q.Order != nil {
		run = r.sorted
	}
	if err := run(ctx, q, limited); !errors.Is(err, errEnough) {
		return err
	}
	return nil
}

func (r *Runner) scanBranches(ctx context.Context, q *config.Query, visit visitor) error {
	for _, b := range q.Branches {
		var env expr.Env
		row := make([]value.Value, len(b.Columns))
		err := r.scan(ctx, b, func(input []value.Value) error {
			env.Row = input
			if b.Filter != nil && !b.Filter.Eval(&env).True() {
				return env.Err
			}
			for i, e := range b.Columns {
				row[i] = e.Eval(&env)
			}
			if env.Err != nil {
				return env.Err
			}
			return visit(row)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// sorted holds the rows in memory. Under a limit it keeps only those that can still be among the first.
func (r *Runner) sorted(ctx context.Context, q *config.Query, visit visitor) error {
	const slack = 1024
	var rows [][]value.Value
	columns := q.Branches[0].Columns
	sort := func() {
		slices.SortStableFunc(rows, func(a, b []value.Value) int {
			for _, o := range q.Order {
				x, y := a[o.Column], b[o.Column]
				order := value.Compare(&columns[o.Column].Type, x, y)
				reversed := o.Descending
				if !x.Valid || !y.Valid {
					reversed = !o.NullsFirst
				}
				if order != 0 && reversed {
					return -order
				} else if order != 0 {
					return order
				}
			}
			return 0
		})
	}
	err := r.scanBranches(ctx, q, func(row []value.Value) error {
		rows = append(rows, value.CloneAll(row))
		if q.Limit >= 0 && int64(len(rows)-slack)/2-q.Offset > q.Limit {
			sort()
			rows = rows[:q.Offset+q.Limit]
		}
		return nil
	})
	sort()
	for i := 0; err == nil && i < len(rows); i++ {
		err = visit(rows[i])
	}
	return err
}

func (r *Runner) aggregate(ctx context.Context, q *config.Query, visit visitor) error {
	env := expr.Env{Row: make([]value.Value, len(q.Aggregates))}
	for i, a := range q.Aggregates {
		env.Row[i].Valid = a.Function == "COUNT"
	}
	err := r.scanBranches(ctx, q, func(row []value.Value) error {
		for i, v := range row {
			if v.Valid && !accumulate(&q.Aggregates[i], &env.Row[i], v) {
				t := q.Aggregates[i].Type
				return fmt.Errorf("%s: overflow: a SUM does not fit %s once %s is added; "+
					"CAST its argument to DECIMAL(38, 0) or DOUBLE", q.Pos, t, value.AppendPlain(nil, &t, v))
			}
		}
		return nil
	})
	row := make([]value.Value, len(q.Results))
	for i, e := range q.Results {
		row[i] = e.Eval(&env)
	}
	if err := errors.Join(err, env.Err); err != nil {
		return err
	}
	return visit(row)
}

// accumulate reports false on overflow.
func accumulate(a *config.Aggregate, total *value.Value, v value.Value) bool {
	switch {
	case a.Function == "COUNT":
		total.N++
	case a.Function == "SUM" && a.Type.Kind == schema.Double:
		before := *total
		*total = value.Float(before.Float() + v.Float())
		return !value.Overflowed(*total, before, v)
	case a.Function == "SUM":
		*total = value.AddDecimals(*total, v, value.MaxDigits)
		return total.Valid && (total.S == "" || a.Type.Kind == schema.Decimal)
	case !total.Valid, a.Function == "MAX" && value.Compare(&a.Type, v, *total) > 0, a.Function == "MIN" && value.Compare(&a.Type, v, *total) < 0:
		*total = v.Clone()
	}
	return true
}
