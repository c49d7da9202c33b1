package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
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

func (t *Table) stage(ctx context.Context, work func(*keyless.Draft) (rows int64, err error)) (*Change, error) {
	if !t.plan.Supports(catalog.EditByRowID) {
		return nil, fmt.Errorf("%s has a 'merger.key', so its rows change only by key; use a job, or INSERT and UPDATE in merger sql", t.plan.Name)
	}
	d, err := t.writer.Begin(ctx, t.state)
	if err != nil {
		return nil, err
	}
	rows, err := work(d)
	if err != nil {
		d.Discard(ctx)
		return nil, err
	}
	return &Change{t.plan.Location(), rows, &d.Change}, nil
}

// assignable resolves the columns that an update sets.
func (t *Table) assignable(names []string) ([]int, error) {
	if len(names) == 0 {
		return nil, errors.New("the update sets no column")
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return nil, fmt.Errorf("the column %s is set twice", name)
		} else if slices.Contains(t.plan.Schema.PartitionKeys, name) {
			return nil, fmt.Errorf("the partition column %s cannot be updated", name)
		}
	}
	return t.resolve(names)
}

// UpdateWhere sets columns to SQL expressions, in the rows that meet a SQL condition, or in all if that is "".
func (t *Table) UpdateWhere(ctx context.Context, where string, set map[string]string) (*Change, error) {
	names := slices.Sorted(maps.Keys(set))
	fields := t.plan.Schema.Fields
	columns, columnsErr := t.assignable(names)
	condition, err := t.condition(where)
	if err = errors.Join(columnsErr, err); err != nil {
		return nil, err
	}
	clause := plan.Clause{Condition: condition}
	for i, column := range columns {
		clause.Sets = append(clause.Sets, expr.Part{Column: column, Field: -1})
		newValue, err := t.bind(names[i], set[names[i]], func(scope *expr.Scope, e sql.Expr) *expr.Expr {
			return scope.Assign(e.Position(), scope.Bind(e), fields[column])
		})
		if err != nil {
			return nil, err
		}
		clause.Outputs = append(clause.Outputs, plan.Output{Column: column, Expr: newValue})
	}
	return t.stage(ctx, func(d *keyless.Draft) (int64, error) {
		counts, err := exec.UpdateInPlace(ctx, d, clause)
		return counts.Updated, err
	})
}

// setter stores a program's values in the order of a column file.
type setter struct {
	*Table
	// sorted lists the columns in the table's order. Each of the program's has its place there, and what makes it storable.
	sorted, places []int
	store          []*expr.Expr
}

func (t *Table) newSetter(names []string) (*setter, error) {
	columns, err := t.assignable(names)
	s := &setter{Table: t, sorted: slices.Sorted(slices.Values(columns))}
	for _, column := range columns {
		f := t.plan.Schema.Fields[column]
		s.places = append(s.places, slices.Index(s.sorted, column))
		s.store = append(s.store, session.Assign(sql.Pos{File: f.Name}, expr.Column(0, f.Type), f))
	}
	return s, err
}

func (s *setter) set(into []value.Value, row Row) error {
	if len(row.Values) != len(s.places) {
		return fmt.Errorf("row %d has %d values for %d columns", row.ID, len(row.Values), len(s.places))
	}
	for i, place := range s.places {
		f := &s.plan.Schema.Fields[s.sorted[place]]
		v, err := fromGo(&f.Type, row.Values[i])
		env := expr.Env{Row: []value.Value{v}, Err: err}
		into[place] = s.store[i].Eval(&env)
		if env.Err != nil {
			return fmt.Errorf("row %d, column %s: %w", row.ID, f.Name, env.Err)
		}
	}
	return nil
}

// UpdateRows gives some columns of the rows with these ids their values. It fails if an id is unknown, deleted or repeated.
func (t *Table) UpdateRows(ctx context.Context, columns []string, rows []Row) (*Change, error) {
	s, err := t.newSetter(columns)
	if err != nil {
		return nil, err
	}
	rows = slices.SortedFunc(slices.Values(rows), func(a, b Row) int { return int(a.ID - b.ID) })
	from := func(id int64) int { return sort.Search(len(rows), func(i int) bool { return rows[i].ID >= id }) }
	found := make([]atomic.Bool, len(rows))
	idAt := len(t.plan.Schema.Fields)
	return t.stage(ctx, func(d *keyless.Draft) (int64, error) {
		groups := slices.DeleteFunc(slices.Clone(d.Groups()), func(g *dataevolution.Group) bool { return from(g.First) == from(g.End) })
		err := d.Recompute(ctx, groups, t.wanted(nil, nil), s.sorted, func(stored, values [][]value.Value) (err error) {
			for i := 0; i < len(stored) && err == nil; i++ {
				if at := from(stored[i][idAt].N); at < len(rows) && rows[at].ID == stored[i][idAt].N {
					found[at].Store(true)
					err = s.set(values[i], rows[at])
				}
			}
			return err
		})
		for i := 0; i < len(rows) && err == nil; i++ {
			if i > 0 && rows[i].ID == rows[i-1].ID {
				err = fmt.Errorf("row %d is given twice", rows[i].ID)
			} else if !found[i].Load() {
				err = fmt.Errorf("snapshot %d of %s has no row %d; it may have been deleted or renumbered", t.Snapshot(), t.plan.Name, rows[i].ID)
			}
		}
		return int64(len(rows)), err
	})
}

// UpdateShard computes some columns for every row of a shard. Compute is called, one call at a time, with batches of rows
// that have the columns reads. It must return the same rows in the same order, with the columns writes; anything else is refused.
func (t *Table) UpdateShard(ctx context.Context, shard Shard, reads, writes []string, compute func([]Row) ([]Row, error)) (*Change, error) {
	read, readErr := t.resolve(reads)
	s, err := t.newSetter(writes)
	if err = errors.Join(readErr, err); err != nil {
		return nil, err
	}
	return t.stage(ctx, func(d *keyless.Draft) (count int64, err error) {
		groups, err := shard.of(d.View)
		d.Serial = true
		if err != nil {
			return 0, err
		}
		groups = slices.DeleteFunc(groups, func(g *dataevolution.Group) bool { return g.Masked == g.Len() })
		err = d.Recompute(ctx, groups, t.wanted(read, nil), s.sorted, func(stored, values [][]value.Value) error {
			count += int64(len(stored))
			return s.compute(stored, values, read, compute)
		})
		return count, err
	})
}

func (s *setter) compute(stored, values [][]value.Value, read []int, compute func([]Row) ([]Row, error)) error {
	given := make([]Row, len(stored))
	idAt := len(s.plan.Schema.Fields)
	for i, row := range stored {
		given[i] = s.export(row, read)
	}
	computed, err := compute(given)
	if err == nil && len(computed) != len(stored) {
		return fmt.Errorf("the shard's function has returned %d rows for the %d from row %d on; return one for each", len(computed), len(stored), stored[0][idAt].N)
	}
	for i := 0; i < len(computed) && err == nil; i++ {
		if id := stored[i][idAt].N; computed[i].ID != id {
			return fmt.Errorf("the shard's function has returned row %d in the place of row %d; keep their ids and their order", computed[i].ID, id)
		}
		err = s.set(values[i], computed[i])
	}
	return err
}
