// Package paimon reads and writes the files of Apache Paimon tables: those with a primary key and deletion vectors,
// and those without a key.
//
// It knows the bytes, and leaves decisions to its callers: what to write is the sink's business, and when it becomes
// visible is the checkpoint's. A Table and the states it loads are immutable, so goroutines may share them.
package paimon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/google/uuid"

	"merger/internal/storage"
	"merger/schema"
)

// Table is a table's folder, seen through one version of its schema.
type Table struct {
	Store   storage.Store
	Folder  string
	Schema  *schema.Table
	Options Options
	Kind    Kind
	Layout  Layout

	// SortKey holds the positions of the columns that order a bucket's rows.
	SortKey      []int
	partitionKey []int
	bucketKey    []int
	olderSchemas sync.Map
}

// Folder returns where a warehouse keeps a table.
func Folder(database, table string) string { return path.Join(database+".db", table) }

// NewTable returns the table with the given definition, whether or not it is stored.
func NewTable(store storage.Store, folder string, definition *schema.Table) (*Table, error) {
	options, err := ParseOptions(definition)
	if err != nil {
		return nil, err
	}
	kind := KindOf(definition)
	return &Table{
		Store: store, Folder: folder, Schema: definition, Options: options, Kind: kind, Layout: layouts[kind],
		SortKey:      definition.Fields.Indexes(definition.SortKey()),
		partitionKey: definition.Fields.Indexes(definition.PartitionKeys),
		bucketKey:    definition.Fields.Indexes(options.BucketKey),
	}, nil
}

// SchemasFrom returns the versions of the definition from one up to the table's.
func (t *Table) SchemasFrom(ctx context.Context, id int64) (versions []*schema.Table, err error) {
	for ; id <= t.Schema.ID; id++ {
		version, err := t.SchemaAt(ctx, id)
		if err != nil {
			return nil, err
		}
		versions = append(versions, version)
	}
	return versions, nil
}

// Open returns a stored table under its newest schema, or fs.ErrNotExist.
func Open(ctx context.Context, store storage.Store, folder string) (*Table, error) {
	schemas, err := ReadSchemas(ctx, store, folder)
	if err != nil {
		return nil, err
	}
	if len(schemas) == 0 {
		return nil, fmt.Errorf("no table at %s: %w", store.Location(folder), fs.ErrNotExist)
	}
	return NewTable(store, folder, schemas[len(schemas)-1])
}

// HasKey reports whether the table has a primary key. One without is an append table.
func (t *Table) HasKey() bool { return len(t.Schema.PrimaryKey) > 0 }

// IsShared reports whether other engines may write the table, which has no hidden state then.
func (t *Table) IsShared() bool { return !t.HasKey() && t.Schema.Options[KeyOption] == "" }

// Location names the table's folder for people.
func (t *Table) Location() string { return t.Store.Location(t.Folder) }

func (t *Table) path(parts ...string) string { return path.Join(t.Folder, path.Join(parts...)) }

func (t *Table) read(ctx context.Context, parts ...string) ([]byte, error) {
	return storage.ReadFile(ctx, t.Store, t.path(parts...))
}

// ErrDamaged is in the error for a file that is there, but is short or cannot be understood.
var ErrDamaged = errors.New("is damaged")

// damaged reports a file that is there but cannot be understood.
func (t *Table) damaged(cause error, parts ...string) error {
	return Damaged(t.Store.Location(t.path(parts...)), cause)
}

// Damaged is the same for a file at a location. It returns nil if there is no cause.
func Damaged(location string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%s %w; restore it from a backup: %w", location, ErrDamaged, cause)
}

// listedReadsMax is how often a file is asked for that a listing shows and a read does not find.
const listedReadsMax = 3

// errListedButMissing is not fs.ErrNotExist, which callers would take for the work of expiry.
func (t *Table) errListedButMissing(name string) error {
	return fmt.Errorf("%s is listed, but the store says that it is missing; check the store, and start again",
		t.Store.Location(t.path(name)))
}

// newName returns a file name that has never been used.
func newName(prefix string) string { return prefix + "-" + uuid.NewString() + "-0" }

// numbersIn returns, in order, the numbers of those names that are prefix-N.
func numbersIn(names []string, prefix string) []int64 {
	var ids []int64
	for _, name := range names {
		if digits, found := strings.CutPrefix(name, prefix+"-"); found {
			if id, err := strconv.ParseInt(digits, 10, 64); err == nil {
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)
	return ids
}

func numbered(prefix string, id int64) string { return fmt.Sprintf("%s/%[1]s-%d", prefix, id) }
