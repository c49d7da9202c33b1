package decode

import (
	"errors"

	"merger/internal/source/dblog"
	"merger/internal/value"
	"merger/schema"
)

// debeziumMetadataField is something that a METADATA column can read from Debezium's envelope, which is the message
// around a changed database row. The envelope's field "source" says where in the database the change came from.
type debeziumMetadataField struct {
	typ schema.Type
	// read returns the value. It is also given the change's place in the database's log.
	read func(*debeziumEnvelope, *dblog.Entry) (value.Value, error)
}

// debeziumMetadata holds the metadata by key. The keys are Flink's, except for merger's own "source.position".
var debeziumMetadata = map[string]debeziumMetadataField{
	"schema": envelopeMetadata(value.StringType, func(e *debeziumEnvelope) value.Value {
		return value.Value{S: value.View(e.schema), Valid: e.schema != nil}
	}),
	"ingestion-timestamp": envelopeMetadata(instantType, func(e *debeziumEnvelope) value.Value { return e.millis }),
	"source.timestamp": envelopeMetadata(instantType, func(e *debeziumEnvelope) value.Value {
		millis, known := parseInt64(e.sourceMember("ts_ms").S)
		return value.Value{N: millis, Valid: known}.Stored()
	}),
	"source.database":   sourceMetadata("db"),
	"source.schema":     sourceMetadata("schema"),
	"source.table":      sourceMetadata("table"),
	"source.properties": envelopeMetadata(schema.MapOf(value.StringType, value.StringType), sourceProperties),
	"source.position":   {schema.Type{Kind: schema.BigInt}, debeziumPosition},
}

// envelopeMetadata makes a metadata field from a function that cannot fail.
func envelopeMetadata(t schema.Type, read func(*debeziumEnvelope) value.Value) debeziumMetadataField {
	return debeziumMetadataField{t, func(e *debeziumEnvelope, _ *dblog.Entry) (value.Value, error) {
		return read(e), nil
	}}
}

// sourceMetadata makes a metadata field that reads one member of the envelope's "source".
func sourceMetadata(name string) debeziumMetadataField {
	return envelopeMetadata(value.StringType, func(e *debeziumEnvelope) value.Value { return e.sourceMember(name) })
}

// sourceProperties returns all members of the envelope's "source" as a MAP, or null if there are none.
func sourceProperties(e *debeziumEnvelope) value.Value {
	var entries []value.Value
	for _, m := range e.source {
		entries = append(entries, value.Text(m.name), m.value)
	}
	if entries == nil {
		return value.Value{}
	}
	return value.Nest(entries)
}

// sourceMember returns one member of the envelope's "source" as a string, or null.
func (e *debeziumEnvelope) sourceMember(name string) value.Value {
	for _, m := range e.source {
		if m.name == name {
			return m.value
		}
	}
	return value.Value{}
}

var errNoPosition = errors.New("the message has no log position, and the source declares 'value.source.position'; " +
	"Debezium gives one for PostgreSQL, MySQL, MariaDB, Oracle, SQL Server and MongoDB, " +
	"so order other databases' changes by a column")

// debeziumPosition returns the position in the server's own log. A dblog.Follower corrects it later.
func debeziumPosition(_ *debeziumEnvelope, log *dblog.Entry) (value.Value, error) {
	if log.Position == 0 && !log.IsSnapshot {
		return value.Value{}, errNoPosition
	}
	return value.Int(log.Position), nil
}
