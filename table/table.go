// Package table lets a Go program read a data-evolution table, and update its columns. In such a Paimon table, every
// row has an id, and an update writes files with only the changed columns.
//
// A [Table] shows one snapshot. An update writes new files and returns a [Change], which no reader sees until it is
// committed. Other processes, and other engines, may write the table meanwhile. [Table.Commit] fails with [ErrConflict]
// if they have changed what the update has written or read. Use merger's SQL to create, fill and maintain tables.
//
// Values have these Go types. NULL is nil.
//
//	BOOLEAN               bool
//	integers              int64
//	FLOAT, DOUBLE         float64
//	DECIMAL               string, such as "12.30"
//	text                  string
//	bytes                 []byte
//	DATE, timestamps      time.Time, in UTC
//	TIME                  time.Duration since midnight
//	ARRAY                 []any
//	MAP                   map[any]any; a key of bytes is a string
//	ROW                   map[string]any
//
// An update also accepts any other integer, float, slice or map type. It accepts a time.Time in any location, and takes
// a DATE from the calendar of that location. A value that its column cannot hold is an error. SQL expressions are
// evaluated in UTC.
//
// Only one goroutine at a time may use a Table.
package table

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/runtime/scheduler"
	"merger/internal/sql"
	"merger/internal/storage"
	"merger/schema"
	"merger/sink"
	"merger/sink/keyless"
)

const defaultMemoryBytes = 1 << 30

// Options say how a table is opened. Every field may be left out.
type Options struct {
	// Snapshot is the id of the snapshot to show, or 0 for the latest. Processes that each update one Shard of a table
	// must all open the same snapshot.
	Snapshot int64
	// Store holds the options of an s3:// warehouse, as CREATE CATALOG takes them.
	Store map[string]string
	// MemoryBytes bounds the buffers of an update. The default is 1 GiB.
	MemoryBytes int64
}

// Table is a table at one snapshot, with the columns of its latest definition. It need not be closed.
type Table struct {
	definition *catalog.Table
	// sink need not be closed, since this package opens no cache on the local disk and starts no compaction.
	sink   *sink.Sink
	writer *keyless.Writer
	// state is the snapshot that the Table shows.
	state *paimon.State
}

// Open opens a table. The warehouse is a path, or a URL that starts with file:// or s3://. The name may include a
// database, as in "media.photos".
func Open(ctx context.Context, warehouse, name string, o Options) (*Table, error) {
	definition, err := loadDefinition(ctx, warehouse, name, o.Store)
	if err != nil {
		return nil, err
	}
	if !definition.Supports(catalog.RowIDProcedures) {
		return nil, fmt.Errorf("%s is no data-evolution table; read and change it with merger sql", definition.Name)
	}
	resources := &sink.Resources{
		Log:         zap.NewNop(),
		Scheduler:   scheduler.New(),
		SpillFolder: os.TempDir(),
		DraftBytes:  cmp.Or(o.MemoryBytes, defaultMemoryBytes),
	}
	t := &Table{definition: definition}
	t.sink, err = sink.Open(ctx, definition, resources, sink.Options{})
	if err != nil {
		return nil, err
	}
	t.writer, err = t.sink.RowRanges()
	if err != nil {
		return nil, err
	}
	t.state = t.sink.State()
	if o.Snapshot != 0 {
		t.state, err = definition.LoadAt(ctx, paimon.Version{ID: o.Snapshot})
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

func loadDefinition(
	ctx context.Context, warehouse, name string, storeOptions map[string]string,
) (*catalog.Table, error) {
	options := option.NewReader(storeOptions)
	store, openErr := storage.Open(warehouse, options)
	if err := cmp.Or(options.Err(), openErr); err != nil {
		return nil, fmt.Errorf("the warehouse cannot be used: %w", err)
	}
	if !strings.Contains(name, ".") {
		name = catalog.DefaultDatabase + "." + name
	}
	database, shortName, _ := strings.Cut(name, ".")
	place := catalog.TableAt(store, database, shortName)
	stored, err := paimon.Open(ctx, place.Store, place.Folder)
	if err != nil {
		return nil, err
	}
	return catalog.NewTable(name, place, stored.Schema)
}

// Snapshot returns the id of the snapshot that the Table shows, or 0 if the table has never been written.
func (t *Table) Snapshot() int64 {
	nextID, _ := t.state.Snapshot.Next()
	return nextID - 1
}

// Columns returns the table's columns.
func (t *Table) Columns() schema.Fields { return slices.Clone(t.fields()) }

func (t *Table) fields() schema.Fields { return t.definition.Schema.Fields }

// rowIDColumn returns the place of _ROW_ID in a stored row.
func (t *Table) rowIDColumn() int { return len(t.fields()) }

// resolve returns the places of some columns in a stored row.
func (t *Table) resolve(names []string) ([]int, error) {
	columns := t.fields().Indexes(names)
	if at := slices.Index(columns, -1); at >= 0 {
		hint := suggest.Hint(names[at], t.fields().Names())
		return nil, fmt.Errorf("%s has no column %s; %s", t.definition.Name, names[at], hint)
	}
	return columns, nil
}

var session = expr.Session{Zone: time.UTC}

// bind parses the text of an SQL expression, and has binder bind it to the table's columns. In an error, the label
// stands where a file name would.
func (t *Table) bind(label, text string, binder func(*expr.Scope, sql.Expr) *expr.Expr) (_ *expr.Expr, err error) {
	defer sql.Catch(&err)
	parsed, err := sql.ParseExpr(label, text)
	if err != nil {
		return nil, err
	}
	scope := &expr.Scope{Session: session}
	for i, field := range slices.Concat(t.fields(), paimon.RowTrackingFields) {
		scope.Columns = append(scope.Columns, expr.Named{Name: field.Name, Expr: expr.Column(i, field.Type)})
	}
	return binder(scope, parsed), nil
}

// condition binds an SQL condition. It returns nil for "".
func (t *Table) condition(text string) (*expr.Expr, error) {
	if text == "" {
		return nil, nil
	}
	return t.bind("where", text, (*expr.Scope).Condition)
}
