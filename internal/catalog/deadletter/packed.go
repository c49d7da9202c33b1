package deadletter

import (
	"strings"

	"merger/internal/source"
	"merger/internal/value"
)

// A dead letter is a bad record (of Kafka, or a line of a file) that is stored in a table of its own. Some records turn
// out to be bad only during a commit. Such a record waits for the commit in a packed form: a nested value with the
// members below, followed by the name and the value of each Kafka header.
const (
	packedValue = iota
	packedFileHeader
	packedMillis
	packedKey
	packedTimestampType
	packedLeaderEpoch
	packedHeaders
)

// AppendRecord packs what a dead letter stores of a record.
func AppendRecord(dst []byte, record *source.Record) []byte {
	members := make([]value.Value, packedHeaders, 2*packedHeaders)
	members[packedValue] = packBytes(record.Value)
	members[packedFileHeader] = value.Text(record.Header)
	members[packedMillis] = value.Int(record.Millis)
	if r := record.Kafka; r != nil {
		members[packedKey] = packBytes(r.Key)
		members[packedTimestampType] = value.Int(int64(r.Attrs.TimestampType()))
		members[packedLeaderEpoch] = value.Int(int64(r.LeaderEpoch))
		for _, h := range r.Headers {
			members = append(members, value.Text(h.Key), packBytes(h.Value))
		}
	}
	return value.AppendNested(dst, members)
}

// OfPackedRecord is OfRecord for a record that AppendRecord has packed.
func OfPackedRecord(id ID, packed string, stage Stage, cause error) DeadLetter {
	members := value.Text(packed).Members(nil)
	l := DeadLetter{ID: id, Stage: stage, Reason: reason(cause), Millis: members[packedMillis].N}
	l.Value = unpackBytes(members[packedValue])
	l.Key = unpackBytes(members[packedKey])
	l.Detail.FileHeader = strings.Clone(members[packedFileHeader].S)
	l.Detail.TimestampType = int8(members[packedTimestampType].N)
	l.Detail.LeaderEpoch = int32(members[packedLeaderEpoch].N)
	for rest := members[packedHeaders:]; len(rest) > 0; rest = rest[2:] {
		l.Detail.Headers = append(l.Detail.Headers, header{strings.Clone(rest[0].S), unpackBytes(rest[1])})
	}
	return l
}

func packBytes(data []byte) value.Value { return value.Value{S: value.View(data), Valid: data != nil} }

func unpackBytes(packed value.Value) []byte {
	if !packed.Valid {
		return nil
	}
	return []byte(packed.S)
}
