package connector

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

// metadataField is something that a METADATA column can read from a record (a Kafka record, or a line or row of a file)
// or from its stream (its Kafka partition or file).
type metadataField struct {
	typ  schema.Type
	read func(*source.Stream, *source.Record) value.Value
}

// recordTime is the timestamp of a Kafka record, or the modification time of a file.
var recordTime = metadataField{
	schema.Type{Kind: schema.TimestampLTZ, Precision: 3},
	func(_ *source.Stream, r *source.Record) value.Value { return value.Int(r.Millis) },
}

// kafkaMetadata holds the metadata of the Kafka connectors, under Flink's keys.
var kafkaMetadata = map[string]metadataField{
	"topic":          {value.StringType, readTopic},
	"partition":      {schema.Type{Kind: schema.Int}, readPartition},
	"offset":         {schema.Type{Kind: schema.BigInt}, readOffset},
	"timestamp":      recordTime,
	"timestamp-type": {value.StringType, readTimestampType},
	"leader-epoch":   {schema.Type{Kind: schema.Int}, readLeaderEpoch},
	"headers":        {schema.MapOf(value.StringType, value.BytesType), readHeaders},
}

// fileMetadata holds the metadata of the filesystem connector, under Flink's keys.
var fileMetadata = map[string]metadataField{
	"file.path":              {value.StringType, readFilePath},
	"file.name":              {value.StringType, readFileName},
	"file.modification-time": recordTime,
}

func readTopic(s *source.Stream, _ *source.Record) value.Value { return value.Text(s.Topic) }

func readPartition(s *source.Stream, _ *source.Record) value.Value {
	return value.Int(int64(s.Partition))
}

func readOffset(_ *source.Stream, r *source.Record) value.Value { return value.Int(r.Offset) }

func readFilePath(s *source.Stream, _ *source.Record) value.Value { return value.Text(s.Path) }

func readFileName(s *source.Stream, _ *source.Record) value.Value {
	return value.Text(filepath.Base(s.Path))
}

// readTimestampType returns Java's name for the record's type of timestamp, which Kafka numbers from -1.
func readTimestampType(_ *source.Stream, r *source.Record) value.Value {
	names := [...]string{"NoTimestampType", "CreateTime", "LogAppendTime"}
	return value.Text(names[r.Kafka.Attrs.TimestampType()+1])
}

func readLeaderEpoch(_ *source.Stream, r *source.Record) value.Value {
	if r.Kafka.LeaderEpoch < 0 {
		return value.Value{}
	}
	return value.Int(int64(r.Kafka.LeaderEpoch))
}

// readHeaders returns a record's headers as a MAP. If a header's key is repeated, its last value wins.
func readHeaders(_ *source.Stream, r *source.Record) value.Value {
	headers := map[string]value.Value{}
	for _, h := range r.Kafka.Headers {
		headers[strings.ToValidUTF8(h.Key, "\ufffd")] = value.Value{S: value.View(h.Value), Valid: h.Value != nil}
	}
	var members []value.Value
	for _, key := range slices.Sorted(maps.Keys(headers)) {
		members = append(members, value.Text(key), headers[key])
	}
	return value.Nest(members)
}

// metadataOf returns the metadata that a connector offers, given the value of the option 'connector'.
func metadataOf(connector string) map[string]metadataField {
	if strings.EqualFold(strings.TrimSpace(connector), filesystem) {
		return fileMetadata
	}
	return kafkaMetadata
}

// formatPrefix starts the keys of the metadata that the format of a record's value supplies, as in
// "value.source.table".
const formatPrefix = "value."

// MetadataType returns the type of the metadata with the given key, for a source with the given options. If the source
// offers no such metadata, the error is an *option.Error that suggests another key.
func MetadataType(options map[string]string, key string) (schema.Type, error) {
	offered := map[string]schema.Type{}
	for name, m := range metadataOf(options["connector"]) {
		offered[name] = m.typ
	}
	for name, t := range decode.MetadataTypes(cmp.Or(options["value.format"], options["format"])) {
		offered[formatPrefix+name] = t
	}
	if t, known := offered[key]; known {
		return t, nil
	}
	hint := suggest.Hint(key, slices.Sorted(maps.Keys(offered)))
	if _, lacksPrefix := offered[formatPrefix+key]; lacksPrefix {
		hint = "did you mean " + formatPrefix + key + "?"
	}
	return schema.Type{}, option.Errorf("", hint, "the metadata '%s' is not supported", key)
}
