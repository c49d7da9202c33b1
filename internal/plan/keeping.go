package plan

import (
	"merger/internal/expr"
	"merger/internal/value"
)

// A keyed source is a stream of changes to the rows of a database table whose key is known. A feed is one SELECT from
// that source into a table, and turns source rows into events: rows on their way to the table.

// Mode says where the old row of an update or a delete comes from.
type Mode uint8

const (
	// AsEvents believes the old row in each message. It is for a source without a key, and for a table that has a row
	// for each version of a source row.
	AsEvents Mode = iota
	// AsMirror takes the table's own row as the old row, since the table's key is the source's key.
	AsMirror
	// AsCopy keeps a copy of the source's current rows with the table.
	AsCopy
)

// Keeping says what a table remembers of one source.
type Keeping struct {
	Mode Mode
	// OneToOne is set if each feed gives each source row a key of the table that no other source row gets, and that
	// stays the same when the row is updated.
	OneToOne bool

	// The other fields are for the mode AsCopy.

	// Reason completes the sentence "A copy is kept because …".
	Reason string
	// Columns lists the columns of the source's row that the feeds read, in ascending order.
	Columns []int
	// IsRevocable is set if the copy also holds the events that each row has given, and takes them back exactly. If it
	// is not set, the copy only completes the changes, and the table merges their events by Paimon's rules.
	IsRevocable bool
	// KeepsHistory is set if some column of the table remembers every version of a source row, so that no version may
	// be skipped.
	KeepsHistory bool
	// Feeds has an entry for each feed from the source into the table, in the order of the script.
	Feeds []FeedKeeping
}

// FeedKeeping is the part of a Keeping that concerns one feed.
type FeedKeeping struct {
	// Role is the role of the feed's events. It is value.Plain unless the Keeping is revocable.
	Role value.Role
	// KeepsInputs is set if the feed's events are also kept by the table's key. When a source row goes, the table can
	// then compute a column such as a maximum again from the remaining rows.
	KeepsInputs bool
	// OwnsColumns is set if the table's key is one to one with the source's, and no other feed of the job fills the
	// feed's columns. The table's row then holds exactly what one source row has given.
	OwnsColumns bool
	// Scope is the part of the feed's filter that reads only the source's key and metadata, or nil. It chooses
	// changes rather than rows: a change that it rejects is ignored, and does not retract the row's earlier version.
	Scope *expr.Expr
}

// Delivery says how the result of a query with operators reaches its table.
type Delivery struct {
	// Role is the role of the result's events. If it is value.Plain, a new row is an insert, and a row that goes is a
	// delete. Otherwise the result is stored, so that the table can take back exactly what each row has given.
	Role value.Role
	// Key lists the result's columns that hold the table's key, if the result may retract, has one row for each key,
	// and shares that key with no other row. Otherwise it is nil.
	Key []int
	// KeepsInputs is as in FeedKeeping.
	KeepsInputs bool
	// NeedsOrder is set if the table may merge several inserts of one commit, which a join has sorted by its own key.
	// They must then be put back into the order of their arrival.
	NeedsOrder bool
}
