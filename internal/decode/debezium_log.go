package decode

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"merger/internal/source/dblog"
	"merger/internal/value"
)

// The field "source" of a Debezium message says where in the database's log the change is. Each connector has members
// of its own for that. This file reads them.

// logMembers holds the members of "source" that place a change. A missing member is 0 or "". The texts point into the
// message.
type logMembers struct {
	// database and schema hold the change's table, and so say whose log it is in.
	database, schema string
	millis           int64
	// snapshot is "incremental" for a row of an incremental snapshot.
	snapshot    string
	transaction value.Value

	// These are PostgreSQL's. The member "sequence" holds lastCommit and current.
	lsn, lastCommit, current int64
	hasSequence              bool

	// These are MySQL's.
	file           string
	offset, server int64
	hasGTID        bool

	// These are Oracle's.
	scn, commitSCN, commitMillis int64
	// commitLSN is SQL Server's.
	commitLSN string
	// ordinal is MongoDB's count of the changes within a second.
	ordinal int64

	// hasVersion and hasNull tell a message of Debezium itself, written with all its nulls, from an imitation.
	hasVersion, hasNull bool
}

// set stores a member that is not null, and reports whether it is one of those that place a change. The value is a
// text, or a BIGINT.
func (m *logMembers) set(name string, v value.Value) bool {
	switch name {
	case "db":
		m.database = v.S
	case "schema":
		m.schema = v.S
	case "ts_ms":
		m.millis = numberOf(v)
	case "snapshot":
		m.snapshot = v.S
	case "txId":
		m.transaction = v
	case "lsn":
		m.lsn = numberOf(v)
	case "sequence":
		m.setSequence(v.S)
	case "file":
		m.file = v.S
	case "pos":
		m.offset = numberOf(v)
	case "server_id":
		m.server = numberOf(v)
	case "gtid":
		m.hasGTID = true
	case "scn":
		m.scn = numberOf(v)
	case "commit_scn":
		m.commitSCN = numberOf(v)
	case "commit_ts_ms":
		m.commitMillis = numberOf(v)
	case "commit_lsn":
		m.commitLSN = v.S
	case "ord":
		m.ordinal = numberOf(v)
	default:
		return false
	}
	return true
}

func numberOf(v value.Value) int64 { return max(v.N, numberIn(v.S)) }

// setSequence reads a text such as ["2200","1900"] or [null,"872"]. Its quotes may still be escaped.
func (m *logMembers) setSequence(text string) {
	isPunctuation := func(r rune) bool { return r < '0' || r > '9' }
	var lastCommit, current string
	lastCommit, current, m.hasSequence = strings.Cut(text, ",")
	m.lastCommit = numberIn(strings.TrimFunc(lastCommit, isPunctuation))
	m.current = numberIn(strings.TrimFunc(current, isPunctuation))
}

// isLogMember reports whether a member of "source" helps to place a change.
func isLogMember(name string) bool { return new(logMembers).set(name, value.Value{}) }

// readMembers fills m from the decoded members of an Avro message's "source".
func (m *logMembers) readMembers(source []sourceMember) {
	*m = logMembers{}
	for _, member := range source {
		if member.value.Valid {
			m.set(member.name, member.value)
		}
	}
}

// readJSON fills m from the raw JSON of "source", whose syntax has been checked. It allocates nothing, since it does
// not unescape the texts.
func (m *logMembers) readJSON(source []byte) {
	*m = logMembers{}
	s := scanner{data: source}
	if s.peek() != '{' {
		return
	}
	for more := s.enter('}'); more; more = s.more('}') {
		name, text, isNull := nextMember(&s)
		m.hasNull = m.hasNull || isNull
		m.hasVersion = m.hasVersion || name == "version"
		if !isNull {
			m.set(name, value.Text(text))
		}
	}
}

// nextMember consumes a member whose syntax has been checked, and returns its value as skipToText does.
func nextMember(s *scanner) (name, text string, isNull bool) {
	colon, end := plainMemberAt(s.data, s.at)
	if end < 0 {
		name = s.name()
		text, isNull = skipToText(s)
		return name, text, isNull
	}
	name = value.View(s.data[s.at+1 : colon-1])
	s.at = end
	text = value.View(s.data[colon+1 : end])
	if text[0] == '"' {
		return name, text[1 : len(text)-1], false
	}
	return name, text, text[0] == 'n'
}

// skipToText consumes a value whose syntax has been checked. It returns a string's text between the quotes, with its
// escapes, and any other value's raw JSON.
func skipToText(s *scanner) (text string, isNull bool) {
	first := s.peek()
	rest := value.View(s.data[s.at:])
	end := 1
	switch first {
	case '{', '[':
		return value.View(s.skip()), false
	case '"':
		for ; rest[end] != '"'; end++ {
			if rest[end] == '\\' {
				end++
			}
		}
		s.at += end + 1
		return rest[1:end], false
	}
	for rest[end] != ',' && rest[end] != '}' && rest[end] > ' ' {
		end++
	}
	s.at += end
	return rest[:end], first == 'n'
}

// logEntry returns the place of the envelope's change in the database's log.
func (e *debeziumEnvelope) logEntry() dblog.Entry {
	m := &e.log
	entry := dblog.Entry{Step: 1, IsSnapshot: e.operation == "r"}
	entry.IsIncremental = entry.IsSnapshot && m.snapshot == "incremental"
	entry.Millis = m.millis
	switch {
	case m.lsn != 0, m.lastCommit != 0, m.current != 0:
		m.placeInWAL(&entry)
	case m.file != "":
		entry.Order = dblog.Binlog
		entry.Position = binlogPosition(m.file, m.offset)
		entry.Server = m.server
		entry.HasGTID = m.hasGTID
	case m.scn != 0:
		entry.Position = max(m.scn, m.commitSCN)
		entry.Step = m.scn
		entry.Millis = cmp.Or(m.commitMillis, m.millis)
	case m.commitLSN != "":
		entry.Position, entry.Step = sqlServerPosition(m.commitLSN)
	case m.ordinal != 0 && !entry.IsSnapshot:
		const ordinalBits = 28
		if seconds := m.millis / 1000; seconds < 1<<(63-ordinalBits) {
			entry.Position = seconds<<ordinalBits + min(m.ordinal, 1<<ordinalBits-1)
		}
	}
	if entry.IsSnapshot && !entry.IsIncremental {
		entry.Step = 0
	}
	// Only these databases have deferrable keys.
	if !entry.IsSnapshot && (e.connector == "postgresql" || e.connector == "oracle") {
		entry.Transaction = cmp.Or(transactionNumber(m.transaction), entry.Millis)
	}
	return entry
}

// placeInWAL sets the position of a change of PostgreSQL. A change's LSN is where it was written, which may be long
// before its commit. PostgreSQL sends transactions in the order of their commits, and each commit lies above all of its
// transaction's changes. So the higher of the LSN and the previous commit never falls from one change to the next.
func (m *logMembers) placeInWAL(entry *dblog.Entry) {
	// A row of an incremental snapshot has no LSN, but "sequence" still has the one that Debezium has reached.
	entry.IsIncremental = entry.IsSnapshot && m.lsn == 0
	entry.Step = cmp.Or(m.lsn, m.current)
	entry.Position = max(entry.Step, m.lastCommit)
	entry.Written = cmp.Or(m.lsn, m.lastCommit)
	if m.hasSequence {
		entry.Order = dblog.ByCommit
	}
}

// sqlServerPosition converts an LSN such as "00000027:00000758:0005", which names a file of the log, a block in that
// file and a record in that block. It returns zeros if the text is no LSN.
func sqlServerPosition(lsn string) (position, step int64) {
	fileText, rest, _ := strings.Cut(lsn, ":")
	blockText, recordText, _ := strings.Cut(rest, ":")
	file, fileErr := strconv.ParseUint(fileText, 16, 29)
	block, blockErr := strconv.ParseUint(blockText, 16, 32)
	record, recordErr := strconv.ParseUint(recordText, 16, 16)
	if cmp.Or(fileErr, blockErr, recordErr) != nil {
		return 0, 0
	}
	return int64(file<<32 + block), int64(record) + 1
}

// transactionNumber returns PostgreSQL's id of a transaction, or a hash of Oracle's, which is a text. It returns 0 for
// null.
func transactionNumber(id value.Value) int64 {
	if n := numberOf(id); n != 0 || id.S == "" {
		return n
	}
	return int64(xxhash.Sum64String(id.S)>>1) | 1
}
