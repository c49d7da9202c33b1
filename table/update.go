package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"merger/engine/dataevolution"
	"merger/internal/catalog"
	"merger/internal/exec"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/sink/keyless"
)

// UpdateWhere sets columns to SQL expressions, in the rows that meet an SQL condition. The keys of set are the columns'
// names. The condition "" means all rows.
func (t *Table) UpdateWhere(ctx context.Context, where string, set map[string]string) (*Change, error) {
	names := slices.Sorted(maps.Keys(set))
	columns, columnsErr := t.assignable(names)
	condition, conditionErr := t.condition(where)
	if err := errors.Join(columnsErr, conditionErr); err != nil {
		return nil, err
	}
	clause := plan.Clause{Condition: condition}
	for i, column := range columns {
		newValue, err := t.bind(names[i], set[names[i]], func(scope *expr.Scope, parsed sql.Expr) *expr.Expr {
			return scope.Assign(parsed.Position(), scope.Bind(parsed), t.fields()[column])
		})
		if err != nil {
			return nil, err
		}
		clause.Sets = append(clause.Sets, expr.Part{Column: column, Field: -1})
		clause.Outputs = append(clause.Outputs, plan.Output{Column: column, Expr: newValue})
	}
	return t.draft(ctx, func(d *keyless.Draft) (int64, error) {
		counts, err := exec.UpdateInPlace(ctx, d, clause)
		return counts.Updated, err
	})
}

// UpdateRows sets some columns of the given rows. Each Row has a row id, and one value for each of the columns. It
// fails if a row id is unknown, deleted or given twice.
func (t *Table) UpdateRows(ctx context.Context, columns []string, rows []Row) (*Change, error) {
	setter, err := t.newSetter(columns)
	if err != nil {
		return nil, err
	}
	rows = slices.SortedFunc(slices.Values(rows), func(a, b Row) int { return cmp.Compare(a.ID, b.ID) })
	search := func(id int64) (at int, found bool) {
		return slices.BinarySearchFunc(rows, id, func(row Row, id int64) int { return cmp.Compare(row.ID, id) })
	}
	hasNoUpdate := func(rowRange *dataevolution.RowRange) bool {
		first, _ := search(rowRange.First)
		end, _ := search(rowRange.End)
		return first == end
	}
	// Row ranges (the spans of row ids that share data files) are updated in parallel, so the marks are atomic.
	updated := make([]atomic.Bool, len(rows))
	update := func(stored, values [][]value.Value) error {
		for i := range stored {
			at, found := search(stored[i][t.rowIDColumn()].N)
			if !found {
				continue
			}
			updated[at].Store(true)
			if err := setter.set(values[i], rows[at]); err != nil {
				return err
			}
		}
		return nil
	}
	return t.draft(ctx, func(d *keyless.Draft) (int64, error) {
		ranges := slices.DeleteFunc(slices.Clone(d.RowRanges()), hasNoUpdate)
		if err := d.Recompute(ctx, ranges, t.wanted(nil, nil), setter.sorted, update); err != nil {
			return 0, err
		}
		for i, row := range rows {
			if i > 0 && row.ID == rows[i-1].ID {
				return 0, fmt.Errorf("row %d is given twice", row.ID)
			}
			if !updated[i].Load() {
				return 0, fmt.Errorf("snapshot %d of %s has no row %d; it may have been deleted or renumbered",
					t.Snapshot(), t.definition.Name, row.ID)
			}
		}
		return int64(len(rows)), nil
	})
}

// UpdateShard computes new values of the columns in writes, for every row of a shard.
//
// It calls compute with batches of rows, one call at a time. Those rows have the values of the columns in reads.
// Compute must return the same rows in the same order, with the values of the columns in writes. Anything else is an
// error.
func (t *Table) UpdateShard(
	ctx context.Context, shard Shard, reads, writes []string, compute func([]Row) ([]Row, error),
) (*Change, error) {
	readColumns, readsErr := t.resolve(reads)
	setter, writesErr := t.newSetter(writes)
	if err := errors.Join(readsErr, writesErr); err != nil {
		return nil, err
	}
	var count int64
	update := func(stored, values [][]value.Value) error {
		count += int64(len(stored))
		given := make([]Row, len(stored))
		for i := range stored {
			given[i] = t.export(stored[i], readColumns)
		}
		computed, err := compute(given)
		if err != nil {
			return err
		}
		return setter.setComputed(stored, values, computed)
	}
	return t.draft(ctx, func(d *keyless.Draft) (int64, error) {
		ranges, err := shard.rowRanges(d.View)
		if err != nil {
			return 0, err
		}
		isAllDeleted := func(rowRange *dataevolution.RowRange) bool { return rowRange.DeletedRows == rowRange.Len() }
		ranges = slices.DeleteFunc(ranges, isAllDeleted)
		d.Serial = true
		err = d.Recompute(ctx, ranges, t.wanted(readColumns, nil), setter.sorted, update)
		return count, err
	})
}

// draft calls fill, which writes the files of an update and returns the number of updated rows. It commits nothing. If
// fill fails, no file is left.
func (t *Table) draft(ctx context.Context, fill func(*keyless.Draft) (rows int64, err error)) (*Change, error) {
	if !t.definition.Supports(catalog.EditByRowID) {
		return nil, fmt.Errorf("%s has a 'merger.key', so its rows change only by key; use a job, or INSERT and "+
			"UPDATE in merger sql", t.definition.Name)
	}
	d, err := t.writer.Begin(ctx, t.state)
	if err != nil {
		return nil, err
	}
	rows, err := fill(d)
	if err != nil {
		d.Discard(ctx)
		return nil, err
	}
	return &Change{location: t.definition.Location(), rows: rows, drafted: &d.Change}, nil
}

// assignable is like resolve, but also checks that an update may set the columns.
func (t *Table) assignable(names []string) ([]int, error) {
	if len(names) == 0 {
		return nil, errors.New("the update sets no column")
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return nil, fmt.Errorf("the column %s is set twice", name)
		}
		if slices.Contains(t.definition.Schema.PartitionKeys, name) {
			return nil, fmt.Errorf("the partition column %s cannot be updated", name)
		}
	}
	return t.resolve(names)
}

// setter converts the values of a program's Row into a row of the file that holds the updated columns. The program
// lists its columns in any order, and the file has them in the table's order.
type setter struct {
	table *Table
	// sorted lists the columns in the table's order.
	sorted []int
	// places holds, for each of the program's columns, its index in sorted.
	places []int
	// fit holds, for each of the program's columns, the expression that fits a value to the column's type.
	fit []*expr.Expr
}

func (t *Table) newSetter(names []string) (*setter, error) {
	columns, err := t.assignable(names)
	if err != nil {
		return nil, err
	}
	s := &setter{table: t, sorted: slices.Sorted(slices.Values(columns))}
	for _, column := range columns {
		field := t.fields()[column]
		s.places = append(s.places, slices.Index(s.sorted, column))
		s.fit = append(s.fit, session.Assign(sql.Pos{File: field.Name}, expr.Column(0, field.Type), field))
	}
	return s, nil
}

func (s *setter) set(into []value.Value, row Row) error {
	if len(row.Values) != len(s.places) {
		return fmt.Errorf("row %d has %d values for %d columns", row.ID, len(row.Values), len(s.places))
	}
	for i, place := range s.places {
		field := &s.table.fields()[s.sorted[place]]
		converted, err := fromGo(&field.Type, row.Values[i])
		if err == nil {
			env := expr.Env{Row: []value.Value{converted}}
			into[place] = s.fit[i].Eval(&env)
			err = env.Err
		}
		if err != nil {
			return fmt.Errorf("row %d, column %s: %w", row.ID, field.Name, err)
		}
	}
	return nil
}

// setComputed checks that the program has returned one Row for each stored row, in order, and sets their values.
func (s *setter) setComputed(stored, values [][]value.Value, computed []Row) error {
	rowIDColumn := s.table.rowIDColumn()
	if len(computed) != len(stored) {
		return fmt.Errorf("the shard's function has returned %d rows for the %d that it was given, which start "+
			"at row %d; return one for each", len(computed), len(stored), stored[0][rowIDColumn].N)
	}
	for i, row := range computed {
		if id := stored[i][rowIDColumn].N; row.ID != id {
			return fmt.Errorf("the shard's function has returned row %d in the place of row %d; keep their ids and "+
				"their order", row.ID, id)
		}
		if err := s.set(values[i], row); err != nil {
			return err
		}
	}
	return nil
}
