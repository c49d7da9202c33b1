// Package paimon reads and writes the files of Apache Paimon tables.
//
// A table is a folder. Each commit creates a numbered snapshot file, which leads to the table's rows:
//
//	schema/schema-N            version N of the table's definition
//	snapshot/snapshot-N        commit N; it names manifest lists and an index manifest
//	manifest/manifest-list-*   a list of manifests
//	manifest/manifest-*        a list of data files that were added or removed
//	manifest/index-manifest-*  a list of index files
//	index/*                    deletion vectors (bitmaps of the deleted rows of data files) and global indexes
//	[COLUMN=VALUE/]bucket-N/*  the data and changelog files of one bucket of one partition
//	tag/*, consumer/*          named snapshots, and the positions of readers that follow the commits
//
// A bucket is one shard of a partition. A global index maps a column's values to rows. A changelog file lists one
// commit's changes to rows. Old snapshots expire, which deletes them and their files, but tags and consumers protect
// the files that they need.
//
// This package knows the formats, and leaves the decisions to its callers: the package sink decides what to write, and
// the package checkpoint decides when to commit it. A Table, and each State (the files of one snapshot) that it loads,
// are immutable, so goroutines may share them.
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

// Table is a table's folder, seen through one version of the table's definition.
type Table struct {
	Store   storage.Store
	Folder  string
	Schema  *schema.Table
	Options Options
	Kind    Kind
	Layout  Layout
	// MovesRows is set if the primary key omits a partition column, so that a key's row can move between partitions.
	MovesRows bool

	// SortKey holds the positions, in Schema.Fields, of the columns by which a bucket's rows are sorted.
	SortKey []int
	// partitionKey holds the positions of the partition columns.
	partitionKey []int
	// bucketKey holds the positions of the columns whose hash picks a row's bucket.
	bucketKey []int
	// olderSchemas caches the other versions of the definition. It maps a schema id to a *schema.Table.
	olderSchemas sync.Map
}

// Folder returns a table's folder, relative to the warehouse, the root folder of all databases.
func Folder(database, table string) string { return path.Join(database+".db", table) }

// NewTable returns a table with the given definition. It reads nothing, so the table need not exist yet.
func NewTable(store storage.Store, folder string, definition *schema.Table) (*Table, error) {
	options, err := ParseOptions(definition)
	if err != nil {
		return nil, err
	}
	kind := KindOf(definition)
	return &Table{
		Store: store, Folder: folder, Schema: definition, Options: options, Kind: kind, Layout: layouts[kind],
		MovesRows:    movesRows(definition),
		SortKey:      definition.Fields.Indexes(definition.SortKey()),
		partitionKey: definition.Fields.Indexes(definition.PartitionKeys),
		bucketKey:    definition.Fields.Indexes(options.BucketKey),
	}, nil
}

// SchemasFrom returns the versions of the definition from the given id up to t.Schema, oldest first.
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

// Open returns a stored table with its newest definition. If there is no such table, the error wraps fs.ErrNotExist.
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

// Location returns the absolute path or URL of the table's folder.
func (t *Table) Location() string { return t.Store.Location(t.Folder) }

// path returns the name in the store of a file inside the table's folder.
func (t *Table) path(parts ...string) string { return path.Join(t.Folder, path.Join(parts...)) }

func (t *Table) read(ctx context.Context, parts ...string) ([]byte, error) {
	return storage.ReadFile(ctx, t.Store, t.path(parts...))
}

// ErrDamaged is wrapped by the error for a file that exists, but is truncated or cannot be parsed.
var ErrDamaged = errors.New("is damaged")

// damaged is damagedError for a file inside the table's folder.
func (t *Table) damaged(cause error, parts ...string) error {
	return damagedError(t.Store.Location(t.path(parts...)), cause)
}

// damagedError returns an error that wraps ErrDamaged and cause. If cause is nil, it returns nil.
func damagedError(location string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%s %w; restore it from a backup: %w", location, ErrDamaged, cause)
}

// newName returns a file name that has never been used.
func newName(prefix string) string { return prefix + "-" + uuid.NewString() + "-0" }

// numbersIn picks the names of the form "prefix-N", and returns their numbers in ascending order.
func numbersIn(names []string, prefix string) []int64 {
	var numbers []int64
	for _, name := range names {
		digits, found := strings.CutPrefix(name, prefix+"-")
		if !found {
			continue
		}
		if number, err := strconv.ParseInt(digits, 10, 64); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// numbered returns the path of a numbered file within the table, such as "snapshot/snapshot-7".
func numbered(prefix string, id int64) string { return fmt.Sprintf("%s/%[1]s-%d", prefix, id) }
