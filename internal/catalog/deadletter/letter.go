// Package deadletter defines the records that a table has set aside: their table, and the outbox files that carry them
// there. It does no I/O.
package deadletter

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/source"
	"merger/internal/value"
)

// Stage says where a record failed, and so what of it the table has.
type Stage string

// The stages.
const (
	// Decode: the format could not read the record. The table has nothing of it.
	Decode Stage = "decode"
	// Query: an expression or a NOT NULL failed. The table has nothing of it.
	Query Stage = "query"
	// Merge: the letter's events did not fit their rows. Any that the record had for other keys were applied.
	Merge Stage = "merge"
	// Ignored: under ignore-parse-errors, the record was applied without what could not be read. It is never replayed.
	Ignored Stage = "ignored"
)

// ID names a record.
type ID struct {
	Source string `json:"source"`
	source.Stream
	TopicID string `json:"topicId,omitempty"`
	Offset  int64  `json:"offset"`
}

// Compare orders records by stream, and within one as they were read.
func (id ID) Compare(o ID) int {
	return cmp.Or(cmp.Compare(id.Source, o.Source), id.Stream.Compare(o.Stream), cmp.Compare(id.TopicID, o.TopicID), cmp.Compare(id.Offset, o.Offset))
}

// Letter is one record that was set aside.
type Letter struct {
	ID
	Stage  Stage  `json:"stage"`
	Reason string `json:"reason"`
	// Key and Value are the record's. For a merge error, Value shows the events as JSON.
	Key    []byte `json:"key"`
	Value  []byte `json:"value"`
	Millis int64  `json:"millis,omitempty"`
	Detail Detail `json:"detail"`
}

// Detail is what else a replay needs.
type Detail struct {
	TimestampType int8     `json:"timestampType,omitempty"`
	LeaderEpoch   int32    `json:"leaderEpoch,omitempty"`
	Headers       []header `json:"headers,omitempty"`
	// FileHeader is what the format needs from the top of the record's file.
	FileHeader string `json:"fileHeader,omitempty"`
	// Events are those of a merge error, in the columns of the schema with that id.
	Events   []Event `json:"events,omitempty"`
	SchemaID int64   `json:"schemaId,omitempty"`
	// OtherBuckets lists those of the table's BucketCount buckets that have not set the record aside. In a group, each
	// bucket reads it by itself, and one that reads it under a corrected job applies it.
	OtherBuckets []int32 `json:"otherBuckets,omitempty"`
	BucketCount  int     `json:"bucketCount,omitempty"`
	// SetAsideMillis is when the letter was made, and Edits how many statements had changed the table by then.
	SetAsideMillis int64 `json:"setAsideMillis,omitempty"`
	Edits          int64 `json:"edits,omitempty"`
}

type header struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// OfRecord returns the letter of a record, which it copies.
func OfRecord(id ID, record *source.Record, stage Stage, cause error) Letter {
	l := Letter{ID: id, Stage: stage, Reason: reason(cause), Value: bytes.Clone(record.Value), Millis: record.Millis}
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

// FailedAgain returns the letter with the outcome of a replay.
func (l Letter) FailedAgain(stage Stage, cause error) Letter {
	l.Stage = stage
	l.Reason = reason(cause)
	return l
}

func reason(cause error) string { return strings.ToValidUTF8(cause.Error(), "\ufffd") }

// Record returns the record of a letter that is not a merge error's.
func (l *Letter) Record() source.Record {
	record := source.Record{Value: l.Value, Header: l.Detail.FileHeader, Offset: l.Offset, Millis: l.Millis}
	if l.Path == "" {
		record.Kafka = &kgo.Record{
			Key: l.Key, Value: l.Value, LeaderEpoch: l.Detail.LeaderEpoch,
			Attrs: kgo.NewRecordAttrs(kgo.RecordAttrsOpts{TimestampType: l.Detail.TimestampType}),
		}
		for _, h := range l.Detail.Headers {
			record.Kafka.Headers = append(record.Kafka.Headers, kgo.RecordHeader(h))
		}
	}
	return record
}

// Bytes estimates the memory that a letter takes on its way to the table, copies included.
func (l *Letter) Bytes() int64 {
	size := 300 + len(l.Reason) + len(l.Key) + len(l.Value)
	for _, h := range l.Detail.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return 4 * int64(size)
}

func bytesValue(b []byte) value.Value { return value.Value{S: value.View(b), Valid: b != nil} }

func valueBytes(v value.Value) []byte {
	if !v.Valid {
		return nil
	}
	return append([]byte{}, v.S...)
}
