package decode

import (
	"strconv"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// metadataField is something that a METADATA column can read from an envelope, which is the JSON message in which a
// change-data-capture tool (here Canal, Maxwell or GoldenGate) sends a changed row.
type metadataField struct {
	typ  schema.Type
	read func(*envelopeDecoder) (value.Value, error)
}

// These are the types of metadata columns.
var (
	instantType       = schema.Type{Kind: schema.TimestampLTZ, Precision: 3}
	microsInstantType = schema.Type{Kind: schema.TimestampLTZ, Precision: 6}
	stringListType    = schema.ArrayOf(value.StringType)
	sqlTypesType      = schema.MapOf(value.StringType, schema.Type{Kind: schema.Int})
)

// memberMetadata makes a metadata field from one member of the envelope. convert is given the member's raw JSON. If the
// member is missing, the value is null.
func memberMetadata(t schema.Type, convert func([]byte) value.Value, name string) metadataField {
	return metadataField{t, func(d *envelopeDecoder) (value.Value, error) {
		raw := d.member(name)
		if raw == nil {
			return value.Value{}, nil
		}
		return convert(raw), nil
	}}
}

// textValue converts raw JSON to a string, or to null.
func textValue(raw []byte) value.Value {
	return value.Value{S: jsonText(raw), Valid: string(raw) != "null"}.Stored()
}

func parseInt64(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil
}

// scaledInteger returns a function that converts raw JSON to an integer multiplied by factor, or to null.
func scaledInteger(factor int64) func([]byte) value.Value {
	return func(raw []byte) value.Value {
		n, ok := parseInt64(jsonText(raw))
		return value.Value{N: n * factor, Valid: ok}
	}
}

// listValue converts a raw JSON array to an ARRAY of strings.
func listValue(raw []byte) value.Value {
	var members []value.Value
	for _, element := range elementsOf(raw) {
		members = append(members, textValue(element))
	}
	return value.Nest(members)
}

// mapOf returns a function that converts a raw JSON object to a MAP, using convert for each value.
func mapOf(convert func([]byte) value.Value) func([]byte) value.Value {
	return func(raw []byte) value.Value {
		var members []value.Value
		for name, member := range membersOf(raw) {
			members = append(members, value.Text(name), convert(member))
		}
		return value.Nest(members)
	}
}

// formatMetadata holds the metadata fields by format and key. The keys are Flink's, except for merger's own
// "source.position". The Debezium formats use debeziumMetadata instead.
var formatMetadata = map[string]map[string]metadataField{
	"canal-json": {
		"database":            memberMetadata(value.StringType, textValue, "database"),
		"table":               memberMetadata(value.StringType, textValue, "table"),
		"sql-type":            memberMetadata(sqlTypesType, mapOf(scaledInteger(1)), "sqlType"),
		"pk-names":            memberMetadata(stringListType, listValue, "pkNames"),
		"ingestion-timestamp": memberMetadata(instantType, scaledInteger(1), "ts"),
		"event-timestamp":     memberMetadata(instantType, scaledInteger(1), "es"),
	},
	"maxwell-json": {
		"database":            memberMetadata(value.StringType, textValue, "database"),
		"table":               memberMetadata(value.StringType, textValue, "table"),
		"primary-key-columns": memberMetadata(stringListType, listValue, "primary_key_columns"),
		"ingestion-timestamp": memberMetadata(instantType, scaledInteger(1000), "ts"),
		"source.position":     {schema.Type{Kind: schema.BigInt}, maxwellPosition},
	},
	"ogg-json": {
		"table":               memberMetadata(value.StringType, textValue, "table"),
		"primary-keys":        memberMetadata(stringListType, listValue, "primary_keys"),
		"ingestion-timestamp": memberMetadata(microsInstantType, oggTime, "current_ts"),
		"event-timestamp":     memberMetadata(microsInstantType, oggTime, "op_ts"),
	},
}

// MetadataTypes returns the metadata keys that a format offers, each with its type.
func MetadataTypes(format string) map[string]schema.Type {
	types := map[string]schema.Type{}
	for key, m := range formatMetadata[format] {
		types[key] = m.typ
	}
	if strings.HasPrefix(format, "debezium-") {
		for key, m := range debeziumMetadata {
			types[key] = m.typ
		}
	}
	return types
}
