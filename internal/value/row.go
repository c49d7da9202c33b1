package value

// Kind says what an event does to the stored row of its key. An event is a row on its way to a table.
type Kind uint8

const (
	// The first four kinds are Flink's RowKind, with the numbers that Paimon stores in data files.

	// Insert is +I, a new row.
	Insert Kind = iota
	// UpdateBefore is -U, the old row of an update.
	UpdateBefore
	// UpdateAfter is +U, the new row of an update.
	UpdateAfter
	// Delete is -D, a deleted row.
	Delete

	// The other kinds are merger's own. They bypass the table's merge engine, and are never written to a data file.

	// Assign sets columns, for SQL's UPDATE.
	Assign
	// Erase removes a row, for SQL's DELETE.
	Erase
	// Expire removes a row that is older than the table's time to live.
	Expire
	// Adopt stores a row as it is. The row has been merged already, in a table that Paimon has written and from which
	// the command adopt copies.
	Adopt
)

// Retracts reports whether the event is a retraction, which withdraws the values of an earlier event.
func (k Kind) Retracts() bool { return k == UpdateBefore || k == Delete }

func (k Kind) String() string {
	return [...]string{"+I", "-U", "+U", "-D", "UPDATE", "DELETE", "expiry", "adoption"}[k]
}

// Row is everything that a primary-key table stores for one key.
type Row struct {
	Values []Value
	// Hidden is the merge state: what the merge rules must remember beside the columns, in order to handle events that
	// arrive out of order. Data files store it in the column _MERGER_STATE.
	Hidden string
	// Sequence is Paimon's sequence number. Within a bucket, a newer version of a row has a higher number.
	Sequence int64
	// Kind is Delete for a tombstone: a key that readers do not see, but whose merge state must be kept.
	Kind Kind
}

// Origin identifies the record that an event was computed from: a Kafka record, or a line of a file.
type Origin struct {
	// Stream is the index of the record's Kafka partition or file, among all those that the job reads.
	Stream int
	// Offset is the record's Kafka offset, or its line number in a file.
	Offset int64
}

// Event is a row on its way to a table, with its values in the order of the table's columns. It is merged into the
// stored row of its key.
type Event struct {
	Values []Value
	// Given lists the indexes of the columns that may hold anything but a plain NULL, in ascending order. A plain NULL
	// is one that is neither Cleared nor Unchanged. It lets code skip the many empty columns of a wide table.
	Given []int32
	Kind  Kind
	// Sparse is set if a plain NULL means that the record lacks the field, so the stored value is kept. An explicit
	// NULL is then Cleared.
	Sparse bool
	// Paired is set on an UpdateBefore that is directly followed by its UpdateAfter.
	Paired bool
	// KeyOnly is set on a retraction whose record does not have the old values. When the event is merged, each of its
	// Cleared values is replaced by the stored row's value.
	KeyOnly bool
	// Unchanged is set if any column holds the placeholder Unchanged. Merging the event then checks that the key has a
	// stored row to take the value from.
	Unchanged bool
	Origin    Origin
	// Millis is the record's timestamp in milliseconds since 1970. A record's events carry it only if the table needs
	// it in order to expire tombstones.
	Millis int64
	// Lineage is set if the event comes from a source whose rows have a key.
	Lineage Lineage
}

// FullEvent returns an event of width columns, all NULL and all listed in Given.
func FullEvent(width int) *Event {
	e := &Event{Values: make([]Value, width)}
	for column := range int32(width) {
		e.Given = append(e.Given, column)
	}
	return e
}

// AppendCells encodes the event's values as cells; see cells.go. Unlike the function AppendCells, it keeps Cleared and
// Unchanged.
func (e *Event) AppendCells(dst []byte) []byte {
	next := int32(0)
	for _, column := range e.Given {
		v := &e.Values[column]
		gap := int(column - next)
		switch {
		case v.isNumber() && gap <= gapMax && cap(dst)-len(dst) >= cellBytesMax:
			dst = putNumber(dst, gap, v.N)
		case v.Given():
			dst = AppendCell(dst, gap, *v)
		default:
			continue
		}
		next = column + 1
	}
	return dst
}
