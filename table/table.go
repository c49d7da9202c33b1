// Package table reads a data-evolution table, and changes its columns, from a Go program.
//
// A [Table] shows one snapshot. An update writes files beside it and returns a [Change], which no reader sees until it is
// committed. Other processes, and other engines, may write the table meanwhile: [Table.Commit] fails with [ErrConflict] if
// they have changed what the update wrote or read. Tables are created, filled and maintained with merger's SQL.
//
// Values have these Go types, and nil for NULL:
//
//	BOOLEAN               bool
//	integers              int64
//	FLOAT, DOUBLE         float64
//	DECIMAL               string, such as "12.30"
//	text; bytes           string; []byte
//	DATE, timestamps      time.Time, in UTC
//	TIME                  time.Duration since midnight
//	ARRAY; MAP; ROW       []any; map[any]any, with bytes as string keys; map[string]any
//
// An update also takes any other integer, float, slice or map type, and a time.Time of any location, whose own calendar
// gives a DATE. A value that its column cannot hold is an error. SQL expressions are evaluated in UTC.
package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"merger/engine/dataevolution"
	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/runtime/scheduler"
	"merger/internal/sql"
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
	"merger/sink"
	"merger/sink/keyless"
)

// Options may all be left out.
type Options struct {
	// Snapshot is the one to show, or 0 for the newest. The processes that share a backfill must agree on it.
	Snapshot int64
	// Store holds the options of an s3:// warehouse, as CREATE CATALOG takes them.
	Store map[string]string
	// MemoryBytes bounds the buffers of an update. The default is 1 GiB.
	MemoryBytes int64
}

// Table is a table at one snapshot, under its newest definition. It serves one goroutine, and need not be closed.
type Table struct {
	plan   *catalog.Table
	sink   *sink.Sink
	writer *keyless.Writer
	state  *paimon.State
}

// Open opens the table of a name, such as "photos" or "media.photos", in a warehouse: a path, file://… or s3://….
func Open(ctx context.Context, warehouse, name string, o Options) (*Table, error) {
	r := option.NewReader(o.Store)
	store, err := storage.Open(warehouse, r)
	if err = cmp.Or(r.Err(), err); err != nil {
		return nil, fmt.Errorf("the warehouse cannot be used: %w", err)
	}
	if !strings.Contains(name, ".") {
		name = catalog.DefaultDatabase + "." + name
	}
	database, short, _ := strings.Cut(name, ".")
	place := catalog.TableAt(store, database, short)
	t := &Table{}
	stored, err := paimon.Open(ctx, place.Store, place.Folder)
	if err == nil {
		t.plan, err = catalog.NewTable(name, place, stored.Schema)
	}
	if err != nil {
		return nil, err
	} else if !t.plan.Supports(catalog.RowIDProcedures) {
		return nil, fmt.Errorf("%s is no data-evolution table; read and change it with merger sql", name)
	}
	// The Sink need not be closed: it opens no local state, and starts no compaction.
	resources := &sink.Resources{
		Log:         zap.NewNop(),
		Scheduler:   scheduler.New(),
		SpillFolder: os.TempDir(),
		DraftBytes:  cmp.Or(o.MemoryBytes, 1<<30),
	}
	t.sink, err = sink.Open(ctx, t.plan, resources, sink.Options{})
	if err != nil {
		return nil, err
	}
	t.writer, err = t.sink.RowRanges()
	if err != nil {
		return nil, err
	}
	t.state = t.sink.State()
	if o.Snapshot != 0 {
		t.state, err = t.plan.LoadAt(ctx, paimon.Version{ID: o.Snapshot})
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

// Snapshot returns the id of the snapshot that the table shows, or 0 if it has never been written.
func (t *Table) Snapshot() int64 {
	next, _ := t.state.Snapshot.Next()
	return next - 1
}

// Columns returns the table's columns.
func (t *Table) Columns() schema.Fields { return slices.Clone(t.plan.Schema.Fields) }

// Row is some values of one row.
type Row struct {
	// ID is the row's _ROW_ID. It stays the same until deletes are materialised or ids reassigned.
	ID     int64
	Values []any
}

// Shard is one of Count parts of a snapshot, numbered from 0. Each is whole row ranges, so a small table leaves some empty.
// The zero Shard is all of it.
type Shard struct{ Index, Count int }

func (s Shard) of(view *keyless.View) ([]*dataevolution.Group, error) {
	if s != (Shard{}) && (s.Index < 0 || s.Index >= s.Count) {
		return nil, fmt.Errorf("there is no shard %d of %d; they are numbered from 0", s.Index, s.Count)
	}
	return dataevolution.Shard(view.Groups(), s.Index, max(1, s.Count)), nil
}

// Query says what Scan reads.
type Query struct {
	// Columns are the values of each row, in this order. Nil is all of them.
	Columns []string
	// Where is a SQL condition, which may name _ROW_ID, or "".
	Where string
	Shard Shard
}

var errStopped = errors.New("the caller has left the loop")

// Scan yields rows by partition and id. An error is the last thing that it yields.
func (t *Table) Scan(ctx context.Context, q Query) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		if err := t.scan(ctx, q, yield); err != nil && !errors.Is(err, errStopped) {
			yield(Row{}, err)
		}
	}
}

func (t *Table) scan(ctx context.Context, q Query, yield func(Row, error) bool) error {
	if q.Columns == nil {
		q.Columns = t.plan.Schema.Fields.Names()
	}
	columns, columnsErr := t.resolve(q.Columns)
	filter, filterErr := t.condition(q.Where)
	view, err := keyless.Load(ctx, t.plan.Table, t.state)
	if err = cmp.Or(columnsErr, filterErr, err); err != nil {
		return err
	}
	groups, err := q.Shard.of(view)
	if err != nil {
		return err
	}
	var env expr.Env
	return view.Scan(ctx, groups, t.wanted(columns, filter), filter, func(row []value.Value) error {
		env.Row = row
		if (filter == nil || filter.Eval(&env).True()) && env.Err == nil && !yield(t.export(row, columns), nil) {
			return errStopped
		}
		return env.Err
	})
}

func (t *Table) resolve(names []string) ([]int, error) {
	fields := t.plan.Schema.Fields
	columns := fields.Indexes(names)
	if at := slices.Index(columns, -1); at >= 0 {
		return nil, fmt.Errorf("%s has no column %s; %s", t.plan.Name, names[at], suggest.Hint(names[at], fields.Names()))
	}
	return columns, nil
}

// wanted marks some columns, those of a filter, and the row id.
func (t *Table) wanted(columns []int, filter *expr.Expr) []bool {
	count := len(t.plan.Schema.Fields)
	marks := keyless.Wanted(count+len(keyless.Tracking), filter)
	for _, column := range append([]int{count}, columns...) {
		marks[column] = true
	}
	return marks
}

func (t *Table) export(row []value.Value, columns []int) Row {
	fields := t.plan.Schema.Fields
	out := Row{row[len(fields)].N, make([]any, len(columns))}
	for i, column := range columns {
		out.Values[i] = toGo(&fields[column].Type, row[column])
	}
	return out
}

var session = expr.Session{Zone: time.UTC}

// bind parses an expression, whose place in an error is called what, and has with bind it to the table's columns.
func (t *Table) bind(what, text string, with func(*expr.Scope, sql.Expr) *expr.Expr) (e *expr.Expr, err error) {
	defer sql.Catch(&err)
	parsed, err := sql.ParseExpr(what, text)
	if err != nil {
		return nil, err
	}
	scope := &expr.Scope{Session: session}
	for i, f := range slices.Concat(t.plan.Schema.Fields, keyless.Tracking) {
		scope.Columns = append(scope.Columns, expr.Named{Name: f.Name, Expr: expr.Column(i, f.Type)})
	}
	return with(scope, parsed), nil
}

func (t *Table) condition(text string) (*expr.Expr, error) {
	if text == "" {
		return nil, nil
	}
	return t.bind("where", text, (*expr.Scope).Condition)
}
