package randomquery

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// This file declares a source, and says which rows it has after any part of its records.

// Partitions is the most partitions that a source has.
const Partitions = 4

// Offsets holds, for each partition of a source, the offset of the next record to read.
type Offsets = [Partitions]int64

type sourceKind int

const (
	// keyedChanges are Debezium's messages for a database table with a primary key.
	keyedChanges sourceKind = iota
	// keylessChanges are Debezium's messages for a table without one. Rows may be equal, and old rows are whole.
	keylessChanges
	// upserts is a topic for the connector upsert-kafka.
	upserts
	// plainRows are JSON objects, each of which adds a row.
	plainRows
)

// Source is a topic with all the records that it will ever have.
type Source struct {
	Name string
	// Records holds the records of each partition.
	Records [][]*Record

	kind sourceKind
	// numberTypes holds the types of the columns k and n.
	numberTypes [2]string
	// declaresKey is false if merger must find the key of keyedChanges in the records.
	declaresKey bool
}

// Record is a Kafka record, together with what has truly happened.
type Record struct {
	// Key and Value are empty where Kafka has a null.
	Key, Value string
	// Row identifies the row that the record changes. It is 0 for a truncate.
	Row int

	// after is the row after the change, or nil.
	after *row
	// line says the same as the record, for a file. It is empty once the record is erased.
	line string
	// number orders the records of all partitions by the time at which they were sent.
	number int
}

func (s *Source) hasKey() bool { return s.kind == keyedChanges || s.kind == upserts }

func (s *Source) relation() relation {
	isFractional := func(name string) bool { return !strings.HasSuffix(name, "INT") }
	columns := []expression{
		{sql: "id", kind: number, isInKey: s.kind != keylessChanges},
		{sql: "k", kind: number, mayBeFractional: isFractional(s.numberTypes[0])},
		{sql: "n", kind: number, mayBeFractional: isFractional(s.numberTypes[1])},
		{sql: "s", kind: text},
		{sql: "ts", kind: moment},
		{sql: "tags", kind: array},
	}
	return relation{s.Name, columns, traits{s.kind != keylessChanges, s.kind == keylessChanges}}
}

func (s *Source) declare(head string, declaresKey bool, options string) string {
	key := ""
	if declaresKey {
		key = " PRIMARY KEY NOT ENFORCED"
	}
	const format = "%s %s (id INT%s, k %s, n %s, s STRING, ts TIMESTAMP(3), tags ARRAY<BIGINT>)\n  WITH (%s)"
	return fmt.Sprintf(format, head, s.Name, key, s.numberTypes[0], s.numberTypes[1], options)
}

func (s *Source) format() string {
	if s.kind == plainRows {
		return "'format' = 'json'"
	}
	return "'format' = 'debezium-json'"
}

// AsTopic declares the source as a Kafka topic of the same name.
func (s *Source) AsTopic() string {
	connector := "'connector' = 'kafka', 'scan.startup.mode' = 'earliest-offset', " + s.format()
	if s.kind == upserts {
		connector = "'connector' = 'upsert-kafka', 'key.format' = 'json', 'value.format' = 'json'"
	}
	options := fmt.Sprintf("%s, 'topic' = '%s', 'properties.bootstrap.servers' = '127.0.0.1:1'", connector, s.Name)
	return s.declare("CREATE TEMPORARY TABLE", s.declaresKey, options)
}

// AsFile declares the source as a file of the same name, which holds the source's Lines.
func (s *Source) AsFile() string {
	options := fmt.Sprintf("'connector' = 'filesystem', 'path' = '%s', %s", s.Name, s.format())
	return s.declare("CREATE TEMPORARY TABLE", s.hasKey(), options)
}

// AsTable returns statements that store the source's last rows in a Paimon table of the same name.
func (s *Source) AsTable() string {
	statements := s.declare("CREATE TABLE", s.hasKey(), "'file.compression' = 'none'") + ";\n"
	return statements + inFlink(s.insert(s.Ends()))
}

// InSQLite returns statements that give SQLite a table with the rows that the source has at some offsets.
func (s *Source) InSQLite(read Offsets) string {
	const format = "CREATE TABLE IF NOT EXISTS %[1]s (id, k, n, s, ts, tags); DELETE FROM %[1]s; %s"
	return fmt.Sprintf(format, s.Name, inSQLite(s.insert(read)))
}

// insert returns an INSERT of the rows that the source has at some offsets, or nothing if it has none.
func (s *Source) insert(read Offsets) string {
	rows := map[int]*row{}
	for _, record := range s.between(Offsets{}, read) {
		switch {
		case record.Row == 0:
			clear(rows)
		case record.after == nil:
			delete(rows, record.Row)
		default:
			rows[record.Row] = record.after
		}
	}
	if len(rows) == 0 {
		return ""
	}
	var tuples []string
	for _, identity := range slices.Sorted(maps.Keys(rows)) {
		tuples = append(tuples, rows[identity].tuple())
	}
	return "INSERT INTO " + s.Name + " VALUES " + strings.Join(tuples, ",\n  ") + ";\n"
}

// Rows returns each Record.Row that Erase can take.
func (s *Source) Rows() (rows []int) {
	for _, record := range slices.Concat(s.Records...) {
		if record.Row != 0 && !slices.Contains(rows, record.Row) {
			rows = append(rows, record.Row)
		}
	}
	return rows
}

// Erase turns the records of one row into tombstones, as if the row had never existed. All offsets stay as they are.
func (s *Source) Erase(row int) {
	for _, record := range slices.Concat(s.Records...) {
		if record.Row == row {
			*record = Record{Key: record.Key, Row: row}
		}
	}
}

// Ends returns the offsets after the last records.
func (s *Source) Ends() (ends Offsets) {
	for partition, records := range s.Records {
		ends[partition] = int64(len(records))
	}
	return ends
}

// between returns the records from some offsets up to others, in the order in which they were sent.
func (s *Source) between(from, to Offsets) (records []*Record) {
	for partition, all := range s.Records {
		records = append(records, all[min(from[partition], to[partition]):to[partition]]...)
	}
	slices.SortStableFunc(records, func(x, y *Record) int { return cmp.Compare(x.number, y.number) })
	return records
}

// Lines returns the records from some offsets up to others, as the text of a file.
func (s *Source) Lines(from, to Offsets) (lines string) {
	for _, record := range s.between(from, to) {
		if record.line != "" {
			lines += record.line + "\n"
		}
	}
	return lines
}
