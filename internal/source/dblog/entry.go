// Package dblog gives each row change of a database a position: a number that says which of two changes is the newer.
//
// A capture tool such as Debezium reads the changes from the database's log, such as PostgreSQL's WAL or MySQL's
// binlog, and reports each change's place there. Those places alone do not order the changes:
//   - A snapshot, in which the tool copies the rows that a table has, may have a higher place than a transaction that
//     was open at the time, or may have no place at all.
//   - After a failover, the new server's log may have lower places than the old server's.
//
// A Follower corrects both, for the changes of one stream: a Kafka partition or a file. The streams of a topic share a
// Topic, so that a failover that shows in one stream counts in all. What a Follower knows is a Memory, which a table
// stores together with its offset in the stream. The package does no I/O.
package dblog

// binlogFileShift is the number of low bits that hold the offset in a MySQL position. The higher bits hold the number
// of the binlog file.
const binlogFileShift = 40

// BinlogPosition packs the number of a binlog file and an offset in that file. It returns 0 if they do not fit.
func BinlogPosition(file, offset int64) int64 {
	if file < 0 || file >= 1<<(63-binlogFileShift) || offset < 0 || offset >= 1<<binlogFileShift {
		return 0
	}
	return file<<binlogFileShift + offset
}

// Point is a place in one server's log, and the time of the change there. Tables store it as JSON.
type Point struct {
	// Position is 0 if the place is unknown.
	Position int64 `json:"order"`
	// Millis is in milliseconds since 1970, or 0 if the time is unknown.
	Millis int64 `json:"millis"`
	// Server is the id of the MySQL server, or 0.
	Server int64 `json:"server,omitempty"`
}

func (p Point) binlogFile() int64 { return p.Position >> binlogFileShift }

// Order says how the positions and the times of one log relate.
type Order uint8

const (
	// Loose means that a change may have a lower position than an earlier one, if their transactions overlap.
	Loose Order = iota
	// ByCommit means that positions rise in the order of the commits, and that times are those of the commits.
	ByCommit
	// Binlog means that positions rise in the order of the commits, and are made by BinlogPosition. A time may be that
	// at which a statement began, long before its commit.
	Binlog
)

// Entry is what a message says about its change's place in the database's log.
type Entry struct {
	Point
	Order Order
	// Step orders the changes that have the same Position. It is 0 for a row of a full snapshot, which is first.
	Step int64
	// Written is where the change was written, which may be long before its commit. It is 0 if that is Position.
	// Tables that have no Memory have stored it as the change's position.
	Written int64
	// IsSnapshot marks a row that the tool has read from the table, and not from the log.
	IsSnapshot bool
	// IsIncremental marks a row of a snapshot that runs beside the reading of the log. Its time is the tool's, and its
	// position is the one that the tool had reached, which may be far behind that time.
	IsIncremental bool
	// HasGTID is set if MySQL has given the transaction a global id. After a failover, the tool may then send an old
	// change again with its place in the new server's log.
	HasGTID bool
	// Transaction is value.Lineage.Transaction.
	Transaction int64
}
