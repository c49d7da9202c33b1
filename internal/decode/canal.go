package decode

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// Canal is a change-data-capture tool for MySQL. One of its messages can change several rows:
//
//	{"type":"UPDATE","database":"shop","table":"orders","data":[{"id":"1","qty":"3"}],"old":[{"qty":"2"}]}
//
// The decoder's guard (d.guard) filters messages by database table, and keeps the rows of different tables from being
// mixed. Returning errControl means that the message is valid but carries no row.

// canalControl lists the types of Canal's and TiCDC's messages that neither carry a row nor remove rows. XAROLLBACK is
// left out on purpose: it cancels row changes that earlier messages have delivered, so it must be an error.
var canalControl = []string{
	"CREATE", "ALTER", "QUERY", "RENAME", "CINDEX", "DINDEX", "GTID", "MHEARTBEAT", "XACOMMIT", "TIDB_WATERMARK",
}

var errOnlyKey = errors.New("TiCDC has sent only the key of a row that was too large for a message; " +
	"raise its max-message-bytes, and turn large-message-handle-option off")

// newCanal builds the canal-json format, which also reads the Canal protocol of TiDB's TiCDC.
func newCanal(r *option.Reader, spec Spec) *Format {
	hasBytes := slices.ContainsFunc(spec.Fields, func(f schema.Field) bool { return f.Type.Kind.IsBytes() })
	canal := &envelopeDialect{
		jsonOptions: readJSONOptions(r, spec),
		tables:      readTableFilter(r, spec, true),
		memberNames: strings.Fields("type data old database table sqlType mysqlType pkNames ts es _tidb"),
		metadata:    formatMetadata["canal-json"],
		appendTable: appendMySQLTable,
		keyOrigin:   "Canal's pkNames",
		namesKey:    true,
		send: func(d *envelopeDecoder, _ []byte) error {
			if d.Evolves || hasBytes {
				// Only BYTES columns and schema evolution (adding and widening columns to fit the messages) need the
				// MySQL types. rowOfMySQLTypes never fails.
				_ = d.useSchema(d.member("mysqlType"), rowOfMySQLTypes)
			}
			return sendCanal(d)
		},
	}
	canal.zeroDates = true
	canal.latin1 = true
	return canal.format()
}

// sendCanal emits the inserts, updates or deletes in a Canal message. The type ERASE is Canal's name for DROP TABLE.
func sendCanal(d *envelopeDecoder) error {
	operation := d.memberText("type")
	database := d.memberText("database")
	table := d.memberText("table")
	d.log = canalLogEntry(d)
	d.listCanal(operation)
	switch {
	case !d.guard.includes(database, table):
		return nil
	case slices.Contains(canalControl, operation),
		operation == "TRUNCATE" && d.guard.readsOtherTable(database, table),
		operation == "ERASE" && !d.guard.mayHaveRead(database, table):
		return errControl
	case operation == "TRUNCATE":
		return d.sendTruncateOf(database, table)
	case operation == "ERASE":
		return d.guard.removalError("type", operation)
	case !slices.Contains([]string{"INSERT", "INIT", "UPDATE", "DELETE"}, operation):
		return unknownOperationError("type", operation)
	case hasOnlyKey(d.member("_tidb")):
		return errOnlyKey
	}
	if err := d.beginRows(database, table); err != nil {
		return err
	}
	d.key = canalKey(d)
	return sendCanalRows(d, operation)
}

// hasOnlyKey reports whether TiCDC says, in its extension member "_tidb", that it has sent only the key of a row.
func hasOnlyKey(extension []byte) bool {
	return jsonText(memberOf(extension, "onlyHandleKey")) == "true" ||
		jsonText(memberOf(extension, "claimCheckLocation")) != ""
}

// sendCanalRows emits a change for each row in "data". For an update, the element of "old" at the same index holds the
// previous values of the columns that changed.
func sendCanalRows(d *envelopeDecoder, operation string) error {
	if data := d.member("data"); data == nil || data[0] != '[' {
		return missingImageError("data")
	}
	oldRows := elementsOf(d.member("old"))
	for i, row := range elementsOf(d.member("data")) {
		var err error
		switch operation {
		case "UPDATE":
			var old []byte
			if i < len(oldRows) && string(oldRows[i]) != "null" {
				old = oldRows[i]
			}
			err = d.sendUpdate("data", row, old, oldOmitsUnchanged)
		case "DELETE":
			err = d.send(value.Delete, "data", row)
		default:
			err = d.send(value.Insert, "data", row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rowOfMySQLTypes converts Canal's "mysqlType" object, which maps column names to MySQL types, to the wire type of a
// row. A wire type says how a value is encoded, and which column type suits it.
func rowOfMySQLTypes(object []byte) (*wireType, error) {
	var names []string
	var members []*wireType
	for name, raw := range membersOf(object) {
		names = append(names, strings.Clone(name))
		members = append(members, mysqlWireType(jsonText(raw)))
	}
	return nestedWireType(schema.Row, names, members...), nil
}

// mysqlPattern splits a MySQL type such as "decimal(6,2) unsigned" into name, precision, scale and unsigned.
var mysqlPattern = regexp.MustCompile(`^([a-z]+)(?:\((\d\d?)(?:, ?(\d\d?))?\))?( unsigned)?`)

// mysqlWireType converts a MySQL column type, as Canal reports it in "mysqlType". Canal writes every value as a JSON
// string, including binary data. The encoding asText therefore marks the columns that hold text in MySQL, whose strings
// need no decoding for a BYTES column.
func mysqlWireType(text string) *wireType {
	// The padding makes all parts empty if the text does not match.
	parts := append(mysqlPattern.FindStringSubmatch(strings.ToLower(text)), make([]string, 5)...)
	precision, _ := strconv.Atoi(parts[2])
	scale, _ := strconv.Atoi(parts[3])
	t := value.StringType
	unsigned := parts[4] != ""
	name := parts[1]
	switch {
	case name == "bigint" && unsigned:
		t = schema.Type{Kind: schema.Decimal, Precision: 20}
	case name == "bigint", name == "int" && unsigned:
		t = schema.Type{Kind: schema.BigInt}
	case strings.HasSuffix(name, "int") && name != "point" && name != "multipoint":
		t = schema.Type{Kind: schema.Int}
	case name == "float", name == "double":
		t = schema.Type{Kind: schema.Double}
	case name == "decimal":
		t = decimalWireType(precision, scale).typ
	case strings.HasSuffix(name, "binary"), strings.HasSuffix(name, "blob"):
		t = value.BytesType
	case name == "date":
		t = schema.Type{Kind: schema.Date}
	case name == "datetime", name == "timestamp":
		t = schema.Type{Kind: schema.Timestamp, Precision: min(precision, 6)}
	}
	if strings.HasSuffix(name, "char") || strings.HasSuffix(name, "text") || name == "json" {
		return &wireType{typ: t, encoding: asText}
	}
	return &wireType{typ: t}
}
