package decode

// This file implements ChangeDecoder.AppendTableName, which names the database table that a change belongs to.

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

func (d *envelopeDecoder) AppendTableName(dst []byte) []byte { return d.dialect.appendTable(d, dst) }

func (d *debeziumAvroDecoder) AppendTableName(dst []byte) []byte {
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
