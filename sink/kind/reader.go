package kind

import (
	"context"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Reader reads the rows of one snapshot, without the deleted ones, from the table's files.
type Reader interface {
	// Width returns the number of values in a row: the table's columns, and then any that this kind of table adds, such
	// as _ROW_ID.
	Width() int
	// Scan calls visit with each row. It fills at least the columns that are marked in wanted, whose length is Width.
	// It may skip rows for which the filter is false, but need not. The filter may be nil.
	//
	// A row is valid only during the call of visit, and must not be changed.
	Scan(ctx context.Context, wanted []bool, filter *expr.Expr, visit func(row []value.Value) error) error
	// Find returns the row of a key, or nil.
	Find(ctx context.Context, key Key) ([]value.Value, error)
	// Compare pairs the reader's rows with those of another reader, whose table has the same definition.
	Compare(ctx context.Context, right Reader, comparison Comparison) error
}

// Comparison says how Reader.Compare pairs rows. A table with a primary key pairs the rows of each key. Any other table
// pairs equal rows.
type Comparison struct {
	// Columns marks the columns that must be equal for two rows to count as equal.
	Columns []bool
	// Buckets accepts the buckets to compare.
	Buckets func(paimon.BucketID) bool
	// MemoryBytes bounds the memory for sorting rows.
	MemoryBytes int64
	// SpillFolder takes the rows that do not fit in memory.
	SpillFolder string
	// Visit is called with each pair. A row that has no partner is paired with nil.
	Visit func(left, right []value.Value) error
}

// Key is one key of a table that has a primary key or a 'merger.key'.
type Key struct {
	// Bucket is where the key's row is stored.
	Bucket paimon.BucketID
	// Columns are the places, in a row, of the columns that tell the keys of one bucket apart.
	Columns []int
	// Bytes encodes the values of those columns, as value.AppendKey does.
	Bytes []byte
}

// NewKey returns the key of a row. Only the row's key columns are read.
func NewKey(table *catalog.Table, row []value.Value) Key {
	return Key{
		Bucket:  table.NewRouter().Route(row),
		Columns: table.EventKey,
		Bytes:   value.AppendKey(nil, table.Schema.Fields, table.EventKey, row),
	}
}
