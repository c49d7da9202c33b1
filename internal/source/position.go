package source

import (
	"cmp"
	"fmt"
	"strings"

	"merger/internal/source/dblog"
)

// Stream identifies one ordered sequence of records: a Kafka partition or a file.
type Stream struct {
	// Topic is the Kafka topic. It is empty for a file.
	Topic string `json:"topic,omitempty"`
	// Partition is the number of the Kafka partition. For a file, it distinguishes the files that have had the same
	// path at different times; see file_match.go.
	Partition int32 `json:"partition,omitempty"`
	// Path is the file's absolute path. It is empty for Kafka. For a Paimon table, see TableStream.
	Path string `json:"path,omitempty"`
}

func (s Stream) String() string {
	if s.IsTable() {
		return "table " + strings.TrimPrefix(s.Path, tablePrefix)
	}
	if s.Path != "" {
		return "file " + s.Path
	}
	return fmt.Sprintf("topic %s, partition %d", s.Topic, s.Partition)
}

// Place describes the record at an offset for the user, as in "topic orders, partition 0, offset 42".
func (s Stream) Place(offset int64) string {
	switch {
	case s.IsTable():
		return fmt.Sprintf("%s, record %d", s, offset)
	case strings.HasSuffix(s.Path, ".parquet"):
		return fmt.Sprintf("%s, row %d", s, offset)
	case s.Path != "":
		return fmt.Sprintf("%s, line %d", s, offset)
	}
	return fmt.Sprintf("%s, offset %d", s, offset)
}

// Compare orders streams by topic, path and partition. Numbers within paths are compared by value.
func (s Stream) Compare(o Stream) int {
	return cmp.Or(
		cmp.Compare(s.Topic, o.Topic),
		compareNaturally(s.Path, o.Path),
		cmp.Compare(s.Partition, o.Partition),
	)
}

// Position is a point between two records of a stream. It also holds evidence of the stream's identity, so that a
// recreated topic or a rewritten file is detected. Each target table stores the positions up to which it has read, as
// JSON, so the tags must not change.
type Position struct {
	Stream
	// Offset identifies the next record to read. For Kafka it is the record's offset. For a file it is the line or row
	// number, counted from 1.
	Offset int64 `json:"offset"`

	// Start is the Kafka offset at which the table began to read the partition.
	Start int64 `json:"start,omitempty"`
	// TopicID is the id that the topic had when the table began to read it. A recreated topic has a different id.
	TopicID string `json:"topicId,omitempty"`
	// LearnedTopicID holds the topic's id if the brokers were too old to have topic ids when the table began to read.
	// TopicID must then stay empty, because it is part of the key under which each of the table's dead letters (its bad
	// records) is stored, and those keys must not change.
	LearnedTopicID string `json:"learnedTopicId,omitempty"`
	// LeaderEpoch is the leader epoch of the record before Offset, or -1. With it, a broker can tell that the log was
	// truncated below Offset.
	LeaderEpoch int32 `json:"leaderEpoch,omitempty"`

	// Log is what is known of the database's log (its binlog or WAL) after the row changes read from the stream. It is
	// set only for a change-data-capture source.
	Log dblog.Memory `json:"dblog,omitzero"`
	// FurthestLog is what a table of format version 3 or lower has in place of Log.
	FurthestLog dblog.Point `json:"log,omitzero"`
	// Columns records which of the source's columns the stream's messages have listed, so that a column that vanishes
	// is detected after a restart too. Package connector encodes it.
	Columns JSON `json:"columns,omitempty"`
	// Truncates lists, one to a line, the last truncate of each database table that has been read from the stream.
	// Package exec encodes them.
	Truncates string `json:"truncates,omitempty"`
	// CapturedTable names the database table whose changes the topic holds, so that changes to a second table are
	// detected after a restart too. It is set only for a change-data-capture source whose options do not allow several
	// database tables.
	CapturedTable string `json:"capturedTable,omitempty"`

	// Bytes is the length of the file's text that has been read, after decompression and conversion to UTF-8. For a
	// Parquet file, it is the file's size multiplied by the fraction of its rows that have been read.
	Bytes int64 `json:"bytes,omitempty"`
	// Hash is the xxHash64 of that text, or of a whole Parquet file, in hexadecimal.
	Hash string `json:"hash,omitempty"`
	// Formerly lists, one to a line, the names under which the file was read before it was moved or renamed.
	Formerly string `json:"formerly,omitempty"`

	// Table is set only for a Paimon table that is read as a source.
	Table TablePosition `json:"table,omitzero"`
}

// JSON is the text of a JSON value. Unlike json.RawMessage, it leaves a Position comparable.
type JSON string

// MarshalJSON implements json.Marshaler.
func (j JSON) MarshalJSON() ([]byte, error) { return []byte(j), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (j *JSON) UnmarshalJSON(text []byte) error {
	*j = JSON(text)
	return nil
}

// Continues reports whether the position belongs to the stream s. That includes a file that was known as s before it
// was moved or renamed.
func (p Position) Continues(s Stream) bool {
	return p.Stream == s || (s.Path != "" && strings.Contains("\n"+p.Formerly, "\n"+s.formerName()+"\n"))
}

// Order compares two positions in the same stream. The result is negative if p comes before o.
func (p Position) Order(o Position) int {
	return cmp.Or(cmp.Compare(p.Offset, o.Offset), cmp.Compare(p.Bytes, o.Bytes))
}

// AtStart returns the position at which the table began to read the Kafka partition.
func (p Position) AtStart() Position {
	return Position{
		Stream: p.Stream, Offset: p.Start, Start: p.Start,
		TopicID: p.TopicID, LearnedTopicID: p.LearnedTopicID, LeaderEpoch: noEpoch,
	}
}

// SameStream reports whether two positions are in one stream.
func (p Position) SameStream(o Position) bool { return p.Stream == o.Stream }

// LogMemory returns Log, also for a table that has stored only FurthestLog.
func (p Position) LogMemory() dblog.Memory {
	if p.FurthestLog.Position != 0 {
		return dblog.MemoryOf(p.FurthestLog, p.Offset)
	}
	return p.Log
}
