package value

// Kind says what a change does to its key. The numbers are Paimon's.
type Kind uint8

// The kinds of change.
const (
	Insert Kind = iota
	UpdateBefore
	UpdateAfter
	Delete

	// Assign and Erase are SQL's UPDATE and DELETE. They and the rest bypass the merge rules, and no file holds them.
	Assign
	Erase
	// Expire forgets a row that has grown old, and Adopt takes one from another table.
	Expire
	Adopt
)

// Retracts reports whether the change takes values back.
func (k Kind) Retracts() bool { return k == UpdateBefore || k == Delete }

func (k Kind) String() string {
	return [...]string{"+I", "-U", "+U", "-D", "UPDATE", "DELETE", "expiry", "adoption"}[k]
}

// Row is all that is stored about a key.
type Row struct {
	Values []Value
	// Hidden is the merge state that no column shows. It is the _MERGER_STATE of a data file.
	Hidden string
	// Sequence numbers the row versions of a bucket.
	Sequence int64
	// Kind is Delete for a key that is remembered but not visible.
	Kind Kind
}

// Origin says where an event was read.
type Origin struct {
	// Stream numbers the partitions and files of a job.
	Stream int
	// Offset is a Kafka offset or a line number.
	Offset int64
}

// Event is one change to one key, in the table's columns.
type Event struct {
	Values []Value
	// Given lists, in order, the columns that may be other than plain NULL.
	Given []int32
	Kind  Kind
	// Sparse means that a plain NULL is an absent field, which leaves the stored value alone.
	Sparse bool
	// Paired marks a -U whose +U follows at once.
	Paired bool
	// KeyOnly marks a retraction whose old values are unknown. Its Cleared columns stand for whatever is stored.
	KeyOnly bool
	// Unchanged asks for a check that the key has stored values for the columns that are Unchanged.
	Unchanged bool
	Origin    Origin
	// Millis is the record's timestamp, if the table needs it.
	Millis int64
}

// FullEvent returns one that may have a value in each of so many columns.
func FullEvent(width int) *Event {
	e := &Event{Values: make([]Value, width)}
	for column := range int32(width) {
		e.Given = append(e.Given, column)
	}
	return e
}

// AppendCells appends the event's values, Cleared ones included.
func (e *Event) AppendCells(dst []byte) []byte {
	next := int32(0)
	for _, column := range e.Given {
		switch v, gap := &e.Values[column], int(column-next); {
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
