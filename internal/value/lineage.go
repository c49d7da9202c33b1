package value

import (
	"cmp"
	"encoding/binary"
)

// A keyed source is a stream of changes to the rows of a database table whose key is known. An event is a row on its
// way to one of merger's tables. A retraction is an event that takes back an earlier event, which is called an add.

// Role says how an event relates to the row of a keyed source that it was computed from.
type Role uint8

const (
	// Plain is an event that is merged by Paimon's rules alone. It has no Lineage.
	Plain Role = iota
	// Mirrored is an event of a source whose key is the table's key, and of which merger keeps no copy.
	Mirrored
	// Revocable is an event that counts only while its source row stays as it is. Each retraction repeats the values
	// of one earlier add. Other source rows may feed the same columns of the same key.
	Revocable
	// Sole is like Revocable, but no other source row can feed the same columns of the same key.
	Sole
)

// IsRevocable reports whether the role is Revocable or Sole.
func (r Role) IsRevocable() bool { return r >= Revocable }

// Version says when a change took place in the database. The zero Version is older than any other.
type Version struct {
	// Position is the change's place in the database's log, or 0 if the message has none.
	Position int64 `json:"position,omitempty"`
	// Step orders the changes that have the same Position, as those of one PostgreSQL transaction often have.
	Step int64 `json:"step,omitempty"`
	// Millis is the time of the change, or else the timestamp of its record, in milliseconds since 1970.
	Millis int64 `json:"millis,omitempty"`
}

// Compare orders two versions by their positions and steps if both have a position, and otherwise by their times.
func (v Version) Compare(other Version) int {
	if v.Position != 0 && other.Position != 0 {
		return cmp.Or(cmp.Compare(v.Position, other.Position), cmp.Compare(v.Step, other.Step))
	}
	return cmp.Compare(v.Millis, other.Millis)
}

// Lineage is what an event of a keyed source knows about the change that it was computed from.
type Lineage struct {
	Role    Role
	Version Version
	// Transaction identifies the change's database transaction, if that database lets two rows have the same key until
	// the transaction commits. It is 0 for other databases, and for a row of a capture tool's snapshot.
	Transaction int64
	// Shard identifies the change's database table.
	Shard Shard
	// Generation numbers the commit that applied a revocable add, from 1. A later commit has a higher number. A
	// revocable retraction has the Generation, AddOrigin and Index of the add that it takes back.
	Generation int64
	// AddOrigin identifies the record of a revocable add among the records of its commit.
	AddOrigin Origin
	// Index numbers the changes of one record, from 0.
	Index int
	// IsReread marks a retraction of the generation 0 for a row that a capture tool's snapshot sends again. The table
	// may lack what it takes back, as in a column that has been added since. The row's add follows.
	IsReread bool
	// OtherKey is set on the two halves of a change of the source's key. The delete has the new key, and the insert
	// has the old key, both encoded by AppendKey.
	OtherKey string
	// Mirror is valid only for the role Mirrored.
	Mirror Mirror
}

// rereadBit stands for Lineage.IsReread, in the byte of the role.
const rereadBit = 0x80

// AppendTo encodes the lineage.
func (l *Lineage) AppendTo(dst []byte) []byte {
	dst = append(dst, byte(l.Role))
	if l.IsReread {
		dst[len(dst)-1] |= rereadBit
	}
	dst = binary.AppendUvarint(dst, uint64(l.Version.Position))
	dst = binary.AppendUvarint(dst, uint64(l.Version.Step))
	dst = binary.AppendUvarint(dst, uint64(l.Version.Millis))
	dst = binary.AppendUvarint(dst, uint64(l.Transaction))
	dst = binary.AppendUvarint(dst, uint64(l.Shard))
	dst = binary.AppendUvarint(dst, uint64(l.Generation))
	dst = binary.AppendUvarint(dst, uint64(l.AddOrigin.Stream))
	dst = binary.AppendUvarint(dst, uint64(l.AddOrigin.Offset))
	dst = binary.AppendUvarint(dst, uint64(l.Index))
	if l.Role == Mirrored {
		dst = l.Mirror.appendTo(dst)
	}
	dst = binary.AppendUvarint(dst, uint64(len(l.OtherKey)))
	return append(dst, l.OtherKey...)
}

// Cut decodes the lineage that data starts with, and returns the bytes that follow. OtherKey then points into data.
func (l *Lineage) Cut(data []byte) (rest []byte) {
	l.Role = Role(data[0] &^ rereadBit)
	l.IsReread = data[0]&rereadBit != 0
	rest = data[1:]
	l.Version.Position, rest = cutNumber(rest)
	l.Version.Step, rest = cutNumber(rest)
	l.Version.Millis, rest = cutNumber(rest)
	l.Transaction, rest = cutNumber(rest)
	shard, rest := cutNumber(rest)
	l.Shard = Shard(shard)
	l.Generation, rest = cutNumber(rest)
	stream, rest := cutNumber(rest)
	l.AddOrigin.Stream = int(stream)
	l.AddOrigin.Offset, rest = cutNumber(rest)
	index, rest := cutNumber(rest)
	l.Index = int(index)
	if l.Role == Mirrored {
		rest = l.Mirror.cut(rest)
	}
	otherKey, rest := CutSized(rest)
	l.OtherKey = View(otherKey)
	return rest
}

func cutNumber(data []byte) (number int64, rest []byte) {
	unsigned, length := binary.Uvarint(data)
	return int64(unsigned), data[length:]
}

// Arrival is the place of a revocable add in the order in which a table has received its adds.
type Arrival struct {
	Generation int64
	Origin     Origin
	Index      int
}

// Arrival returns the arrival of a revocable add, or of the add that a revocable retraction takes back.
func (e *Event) Arrival() Arrival {
	return Arrival{e.Lineage.Generation, e.Lineage.AddOrigin, e.Lineage.Index}
}

// Compare orders two arrivals, the earlier first.
func (a Arrival) Compare(other Arrival) int {
	return cmp.Or(
		cmp.Compare(a.Generation, other.Generation),
		cmp.Compare(a.Origin.Stream, other.Origin.Stream),
		cmp.Compare(a.Origin.Offset, other.Origin.Offset),
		cmp.Compare(a.Index, other.Index),
	)
}

// FirstResultStream is the lowest Origin.Stream of the events that stateful queries give, such as joins. Such an event
// comes from no single record.
const FirstResultStream = 1<<28 - 1<<16

// IsOfResult reports whether an origin is that of a stateful query's event, and not that of a record.
func (o Origin) IsOfResult() bool { return o.Stream >= FirstResultStream }
