package decode

import (
	"cmp"
	"slices"

	"merger/internal/value"
	"merger/schema"
)

// ChangeDecoder is the Decoder of a change-data-capture format. Its other methods describe the change that Decode is
// emitting, so they may be called only from the function emit.
type ChangeDecoder interface {
	Decoder
	// AppendTable appends the name of the change's database table, after those of its database and schema if the
	// message has them.
	AppendTable(dst []byte) []byte
}

// DeclaredKey describes the PRIMARY KEY of a source, given the indexes of the key's columns.
func DeclaredKey(columns schema.Fields, indexes []int) *SourceKey {
	byName := func(a, b int) int { return cmp.Compare(columns[a].Name, columns[b].Name) }
	key := &SourceKey{Columns: slices.SortedFunc(slices.Values(indexes), byName), Origin: "its PRIMARY KEY"}
	for _, column := range key.Columns {
		key.Fields = append(key.Fields, keyField(columns[column]))
	}
	return key
}

// keyField returns a column as a field of a key. value.AppendKey takes no nested type, so a nested value counts as the
// bytes that encode it.
func keyField(column schema.Field) schema.Field {
	if column.Type.Kind.IsNested() {
		column.Type = value.BytesType
	}
	return column
}

// appendTableName appends the parts of a table's name that are not empty, with dots between them.
func appendTableName(dst []byte, parts ...string) []byte {
	start := len(dst)
	for _, part := range parts {
		if part != "" && len(dst) > start {
			dst = append(dst, '.')
		}
		dst = append(dst, part...)
	}
	return dst
}

func (d *envelopeDecoder) AppendTable(dst []byte) []byte { return d.dialect.appendTable(d, dst) }

func (d *debeziumAvroDecoder) AppendTable(dst []byte) []byte {
	e := &d.envelope
	return appendTableName(dst, e.sourceMember("db").S, e.sourceMember("schema").S, e.table)
}

func appendDebeziumTable(d *envelopeDecoder, dst []byte) []byte {
	var database, schemaName string
	for name, raw := range membersOf(d.member("source")) {
		switch name {
		case "db":
			database = textValue(raw).S
		case "schema":
			schemaName = textValue(raw).S
		}
	}
	return appendTableName(dst, database, schemaName, d.envelope.table)
}

// appendMySQLTable is envelopeDialect.appendTable for Canal and Maxwell.
func appendMySQLTable(d *envelopeDecoder, dst []byte) []byte {
	return appendTableName(dst, d.memberText("database"), d.memberText("table"))
}
