package table

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"merger/engine/dataevolution"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/sink/keyless"
)

// Row is some values of one row.
type Row struct {
	// ID is the row's _ROW_ID. Only the SQL procedures sys.materialize_deletion_vectors and sys.reassign_row_id change
	// a row's id.
	ID     int64
	Values []any
}

// Shard is one part of a snapshot, for a program that divides the table among processes. A shard is made of whole row
// ranges (the spans of consecutive row ids that share data files), so some shards of a small table are empty. The zero
// Shard is the whole snapshot.
type Shard struct {
	// Index is the shard's number, from 0 to Count-1.
	Index int
	// Count is the number of shards.
	Count int
}

// rowRanges returns the shard's part of the row ranges of a snapshot.
func (s Shard) rowRanges(view *keyless.View) ([]*dataevolution.RowRange, error) {
	if s != (Shard{}) && (s.Index < 0 || s.Index >= s.Count) {
		return nil, fmt.Errorf("there is no shard %d of %d; they are numbered from 0", s.Index, s.Count)
	}
	return dataevolution.Shard(view.RowRanges(), s.Index, max(1, s.Count)), nil
}

// Query says what Scan reads. The zero Query reads everything.
type Query struct {
	// Columns names the values of each Row, in order. Nil means all columns.
	Columns []string
	// Where is an SQL condition, or "" for all rows. It may use _ROW_ID.
	Where string
	Shard Shard
}

var errStopped = errors.New("the caller has left the loop")

// Scan yields rows, ordered by partition and row id. After an error it yields nothing more.
func (t *Table) Scan(ctx context.Context, q Query) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		if err := t.scan(ctx, q, yield); err != nil && !errors.Is(err, errStopped) {
			yield(Row{}, err)
		}
	}
}

func (t *Table) scan(ctx context.Context, q Query, yield func(Row, error) bool) error {
	if q.Columns == nil {
		q.Columns = t.fields().Names()
	}
	columns, err := t.resolve(q.Columns)
	if err != nil {
		return err
	}
	filter, err := t.condition(q.Where)
	if err != nil {
		return err
	}
	view, err := keyless.Load(ctx, t.definition.Table, t.state)
	if err != nil {
		return err
	}
	ranges, err := q.Shard.rowRanges(view)
	if err != nil {
		return err
	}
	var env expr.Env
	return view.Scan(ctx, ranges, t.wanted(columns, filter), filter, func(row []value.Value) error {
		env.Row = row
		matches := filter == nil || filter.Eval(&env).True()
		if !matches || env.Err != nil {
			return env.Err
		}
		if goesOn := yield(t.export(row, columns), nil); !goesOn {
			return errStopped
		}
		return nil
	})
}

// wanted marks, in a stored row, the row id, some columns, and the columns that a filter reads. The filter may be nil.
func (t *Table) wanted(columns []int, filter *expr.Expr) []bool {
	wanted := plan.ColumnsRead(len(t.fields())+len(paimon.RowTrackingFields), filter)
	wanted[t.rowIDColumn()] = true
	for _, column := range columns {
		wanted[column] = true
	}
	return wanted
}

// export copies some columns of a stored row into a Row.
func (t *Table) export(stored []value.Value, columns []int) Row {
	fields := t.fields()
	row := Row{ID: stored[t.rowIDColumn()].N, Values: make([]any, len(columns))}
	for i, column := range columns {
		row.Values[i] = toGo(&fields[column].Type, stored[column])
	}
	return row
}
