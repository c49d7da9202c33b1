package decode

import (
	"errors"

	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

// debeziumMetadataField is something that a METADATA column can read from Debezium's envelope, which is the message
// around a changed database row. The envelope's field "source" says where in the database the change came from.
type debeziumMetadataField struct {
	typ schema.Type
	// read returns the value. For "source.position" it also fills in the LogPoint, which is the change's place in the
	// database's log.
	read func(*debeziumEnvelope, *source.LogPoint) (value.Value, error)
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
	return debeziumMetadataField{t, func(e *debeziumEnvelope, _ *source.LogPoint) (value.Value, error) {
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
	"only PostgreSQL (lsn) and MySQL (file and pos) give one, so order other databases' changes by a column")

// debeziumPosition returns the change's position in the database's log: PostgreSQL's LSN, or MySQL's binlog file and
// offset. Unless the row comes from Debezium's snapshot of the table (the operation "r"), it also fills in log. From
// that, the job detects that the database's log has been reset, as after a failover.
//
// log.Order must not decrease from one message of a Kafka partition or file to the next. PostgreSQL sends transactions
// in commit order, so the LSNs of their rows often go backwards. log.Order therefore takes the LSN of the last commit,
// which is the first element of the field "source.sequence".
func debeziumPosition(e *debeziumEnvelope, log *source.LogPoint) (value.Value, error) {
	text := func(name string) string { return e.sourceMember(name).S }
	position, known := parseInt64(text("lsn"))
	order := position
	if sequence := elementsOf(value.Bytes(text("sequence"))); len(sequence) > 0 {
		order, _ = parseInt64(jsonText(sequence[0]))
		if !known {
			// A row of an incremental snapshot has no LSN of its own. It shows the state as of the last commit.
			position = order
			known = order > 0
		}
	} else if !known {
		position, known = mysqlPosition(text("file"), text("pos"))
		order = position
	}
	if !known {
		return value.Value{}, errNoPosition
	}
	if e.operation != "r" {
		log.Order = order
		log.Millis, _ = parseInt64(text("ts_ms"))
		log.Server, _ = parseInt64(text("server_id"))
	}
	return value.Int(position), nil
}
