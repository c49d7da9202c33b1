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

// metadata is something that a METADATA column can read.
type metadata struct {
	typ  schema.Type
	read func(*source.Stream, *source.Record) value.Value
}

var (
	text    = value.StringType
	bytes   = value.BytesType
	integer = schema.Type{Kind: schema.Int}
	millis  = metadata{
		schema.Type{Kind: schema.TimestampLTZ, Precision: 3},
		func(_ *source.Stream, r *source.Record) value.Value { return value.Int(r.Millis) },
	}
)

var kafkaMetadata = map[string]metadata{
	"topic":     {text, func(s *source.Stream, _ *source.Record) value.Value { return value.Text(s.Topic) }},
	"partition": {integer, func(s *source.Stream, _ *source.Record) value.Value { return value.Int(int64(s.Partition)) }},
	"offset":    {schema.Type{Kind: schema.BigInt}, func(_ *source.Stream, r *source.Record) value.Value { return value.Int(r.Offset) }},
	"timestamp": millis,
	"timestamp-type": {text, func(_ *source.Stream, r *source.Record) value.Value {
		return value.Text([...]string{"NoTimestampType", "CreateTime", "LogAppendTime"}[r.Kafka.Attrs.TimestampType()+1])
	}},
	"leader-epoch": {integer, func(_ *source.Stream, r *source.Record) value.Value {
		if r.Kafka.LeaderEpoch < 0 {
			return value.Value{}
		}
		return value.Int(int64(r.Kafka.LeaderEpoch))
	}},
	"headers": {schema.MapOf(text, bytes), readHeaders},
}

var fileMetadata = map[string]metadata{
	"file.path": {text, func(s *source.Stream, _ *source.Record) value.Value { return value.Text(s.Path) }},
	"file.name": {text, func(s *source.Stream, _ *source.Record) value.Value { return value.Text(filepath.Base(s.Path)) }},

	"file.modification-time": millis,
}

// readHeaders keeps the last of two headers with one key.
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

func metadataOf(connector string) map[string]metadata {
	if strings.EqualFold(strings.TrimSpace(connector), filesystem) {
		return fileMetadata
	}
	return kafkaMetadata
}

// formatPrefix starts the keys of a format's metadata.
const formatPrefix = "value."

// MetadataType returns the type of the metadata that a source with some options offers. Its errors are of type *option.Error.
func MetadataType(options map[string]string, key string) (schema.Type, error) {
	offered := map[string]schema.Type{}
	for name, m := range metadataOf(options["connector"]) {
		offered[name] = m.typ
	}
	for name, t := range decode.MetadataTypes(cmp.Or(options["value.format"], options["format"])) {
		offered[formatPrefix+name] = t
	}
	t, known := offered[key]
	if _, prefixed := offered[formatPrefix+key]; !known && prefixed {
		return t, option.Errorf("", "did you mean "+formatPrefix+key+"?", "the metadata '%s' is not supported", key)
	} else if !known {
		return t, option.Errorf("", suggest.Hint(key, slices.Sorted(maps.Keys(offered))), "the metadata '%s' is not supported", key)
	}
	return t, nil
}
