// Package deadletter defines dead letters. A dead letter is a source record (a Kafka record, or a line of a file) that
// a job could not apply to a table, and has set aside so that it can be replayed later.
//
// The dead letters of the table t are the rows of the table t_dead_letters. They get there through an outbox: the
// commit to t that skips the records also stores them in an outbox file, and a later commit to t_dead_letters applies
// that file. So a crash between the two commits loses nothing.
//
// This package defines the dead-letter table and the format of outbox files. It does no I/O.
package deadletter

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/source"
	"merger/internal/value"
)

// Stage says in which step a record failed. A record is decoded, a query turns it into events (rows on their way to the
// table), and each event is merged into the stored row of its key. The stage tells how much of the record has reached
// the table.
type Stage string

const (
	// Decode means that the source's format could not parse the record. Nothing of the record has reached the table.
	Decode Stage = "decode"
	// Query means that an expression or a NOT NULL constraint failed. Nothing of the record has reached the table.
	Query Stage = "query"
	// Merge means that the events in the dead letter could not be merged into their rows. The record's events for other
	// keys have been applied. If the table keeps a copy of the source's rows, the dead letter has no events, and
	// nothing of the record has reached the table.
	Merge Stage = "merge"
	// Ignored means that the format, under ignore-parse-errors, skipped what it could not parse. The rest of the record
	// has been applied, so the dead letter is never replayed.
	Ignored Stage = "ignored"
	// Row means that a join, a group or the like has failed on a row, which is no record. The job itself tries the row
	// again when the row's inputs change, so the dead letter is never replayed.
	Row Stage = "row"
)

// ID identifies a record by its source, its stream (a Kafka partition or a file) and its offset.
type ID struct {
	Source string `json:"source"`
	source.Stream
	// TopicID tells a Kafka topic apart from a deleted topic of the same name.
	TopicID string `json:"topicId,omitempty"`
	Offset  int64  `json:"offset"`
}

// Compare orders records by source and stream, and within a stream by offset.
func (id ID) Compare(other ID) int {
	return cmp.Or(
		cmp.Compare(id.Source, other.Source),
		id.Stream.Compare(other.Stream),
		cmp.Compare(id.TopicID, other.TopicID),
		cmp.Compare(id.Offset, other.Offset),
	)
}

// DeadLetter is one dead letter.
type DeadLetter struct {
	ID
	Stage Stage `json:"stage"`
	// Reason is the text of the error.
	Reason string `json:"reason"`
	// Key is the Kafka record's key.
	Key []byte `json:"key"`
	// Value is the record's value. If HoldsRecord is false, it is instead the failed events, formatted as JSON.
	Value []byte `json:"value"`
	// Millis is the record's timestamp, or 0 if it has none.
	Millis int64  `json:"millis,omitempty"`
	Detail Detail `json:"detail"`
}

// Detail holds everything else that a replay needs. The dead-letter table stores it as JSON, in one column.
type Detail struct {
	// The first three fields are the metadata of a Kafka record.
	TimestampType int8     `json:"timestampType,omitempty"`
	LeaderEpoch   int32    `json:"leaderEpoch,omitempty"`
	Headers       []header `json:"headers,omitempty"`
	// FileHeader is the start of the record's file, if the format needs that to decode the record, as CSV may.
	FileHeader string `json:"fileHeader,omitempty"`
	// Events holds the failed events, at the stage Merge.
	Events []Event `json:"events,omitempty"`
	// SchemaID identifies the version of the table's definition whose columns Events has.
	SchemaID int64 `json:"schemaId,omitempty"`
	// OtherBuckets lists the table's buckets for which the record has not been set aside. When several processes share
	// a job, each reads every record and writes only its own buckets. A process that reaches the record after the job
	// was corrected applies it to its buckets, so a replay must skip the events for the buckets in this list.
	OtherBuckets []int32 `json:"otherBuckets,omitempty"`
	// BucketCount is the number of buckets that the table had when the record was set aside. The numbers in
	// OtherBuckets refer to those buckets.
	BucketCount int `json:"bucketCount,omitempty"`
	// SetAsideMillis is when the record was set aside.
	SetAsideMillis int64 `json:"setAsideMillis,omitempty"`
	// Edits is how many statements such as UPDATE had changed the table by that time. A replay can so tell whether a
	// statement has come after the record.
	Edits int64 `json:"edits,omitempty"`
	// HadCopy is set if the table kept a copy of the source's current rows by that time.
	HadCopy bool `json:"hadCopy,omitempty"`
}

// header is a header of a Kafka record.
type header struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// OfRecord returns the dead letter of a record. It copies the record's bytes.
func OfRecord(id ID, record *source.Record, stage Stage, cause error) DeadLetter {
	l := DeadLetter{ID: id, Stage: stage, Reason: reason(cause), Millis: record.Millis}
	l.Value = bytes.Clone(record.Value)
	l.Detail.FileHeader = record.Header
	if r := record.Kafka; r != nil {
		l.Key = bytes.Clone(r.Key)
		l.Detail = Detail{TimestampType: r.Attrs.TimestampType(), LeaderEpoch: r.LeaderEpoch}
		for _, h := range r.Headers {
			l.Detail.Headers = append(l.Detail.Headers, header{strings.Clone(h.Key), bytes.Clone(h.Value)})
		}
	}
	return l
}

// OfRow returns the dead letter of a row, at the stage Row. The digest identifies the row, and text is the row as JSON.
func OfRow(digest []byte, text string, cause error) DeadLetter {
	id := ID{Stream: source.Stream{Topic: hex.EncodeToString(digest)}}
	return DeadLetter{ID: id, Stage: Row, Reason: reason(cause), Value: []byte(text)}
}

// FailedAgain returns the dead letter with the stage and the reason of a failed replay.
func (l DeadLetter) FailedAgain(stage Stage, cause error) DeadLetter {
	l.Stage = stage
	l.Reason = reason(cause)
	return l
}

func reason(cause error) string { return strings.ToValidUTF8(cause.Error(), "\ufffd") }

// HoldsRecord reports whether the dead letter has the whole record, and not only some of the record's events.
func (l *DeadLetter) HoldsRecord() bool { return l.Stage != Merge || len(l.Detail.Events) == 0 }

// Record rebuilds the source record. HoldsRecord must be true.
func (l *DeadLetter) Record() source.Record {
	record := source.Record{Value: l.Value, Header: l.Detail.FileHeader, Offset: l.Offset, Millis: l.Millis}
	if l.Path != "" {
		return record // The record is a line of a file.
	}
	record.Kafka = &kgo.Record{
		Key: l.Key, Value: l.Value, LeaderEpoch: l.Detail.LeaderEpoch,
		Attrs: kgo.NewRecordAttrs(kgo.RecordAttrsOpts{TimestampType: l.Detail.TimestampType}),
	}
	for _, h := range l.Detail.Headers {
		record.Kafka.Headers = append(record.Kafka.Headers, kgo.RecordHeader(h))
	}
	return record
}

// Bytes estimates the memory that the dead letter takes until it is committed.
func (l *DeadLetter) Bytes() int64 {
	// The dead letter is copied several times on its way, for example into the outbox file and into an event.
	const fixedBytes, copies = 300, 4
	size := fixedBytes + len(l.Reason) + len(l.Key) + len(l.Value)
	for _, h := range l.Detail.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return copies * int64(size)
}

// bytesValue converts bytes to a value without copying them. Nil becomes NULL.
func bytesValue(b []byte) value.Value { return value.Value{S: value.View(b), Valid: b != nil} }

// valueBytes copies the bytes of a value. NULL becomes nil, and an empty string does not.
func valueBytes(v value.Value) []byte {
	if !v.Valid {
		return nil
	}
	return append([]byte{}, v.S...)
}
