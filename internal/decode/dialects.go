package decode

import (
	"errors"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

func newOGG(r *option.Reader, spec Spec) *Format {
	ogg := &dialect{
		jsonOptions: readJSONOptions(r, spec),
		tables:      readTableChoice(r, spec, false),
		names:       strings.Fields("op_type before after table primary_keys current_ts op_ts"),
		metadata:    formatMetadata["ogg-json"],
		send:        sendOGG,
	}
	ogg.colonDates = true
	return ogg.format()
}

func sendOGG(d *envelopeDecoder, _ []byte) error {
	operation := d.textOf("op_type")
	table := d.textOf("table")
	switch {
	case !d.guard.includes("", table):
		return nil
	case operation == "T" && d.guard.readsOtherTable("", table):
		return errControl
	case operation == "T":
		return d.guard.removalError("op_type", operation)
	case operation != "I" && operation != "U" && operation != "D":
		return unknownOperation("op_type", operation)
	}
	if err := d.admit("", table); err != nil {
		return err
	}
	d.partial = KeyIfNull
	switch operation {
	case "I":
		return d.send(value.Insert, "after", d.span("after"))
	case "D":
		return d.send(value.Delete, "before", d.span("before"))
	}
	// GoldenGate spells out each null, and by default leaves out the columns that have not changed.
	return d.sendUpdate("after", d.span("after"), d.span("before"), d.omitsUnchanged())
}

// omitsUnchanged is bothOmitUnchanged, unless the source keeps the stored value of every absent field anyway.
func (s *Spec) omitsUnchanged() omission {
	if s.Sparse {
		return omitsNulls
	}
	return bothOmitUnchanged
}

// maxwellControl are the types of Maxwell's messages that neither carry a row nor remove any.
var maxwellControl = []string{
	"table-create", "table-alter", "database-create", "database-alter", "bootstrap-start", "bootstrap-complete",
}

func newMaxwell(r *option.Reader, spec Spec) *Format {
	maxwell := &dialect{
		jsonOptions: readJSONOptions(r, spec),
		tables:      readTableChoice(r, spec, true),
		names:       strings.Fields("type data old database table primary_key_columns ts position server_id"),
		metadata:    formatMetadata["maxwell-json"],
		send:        sendMaxwell,
	}
	maxwell.zeroDates = true
	return maxwell.format()
}

func sendMaxwell(d *envelopeDecoder, _ []byte) error {
	operation := d.textOf("type")
	database := d.textOf("database")
	table := d.textOf("table")
	isDrop := operation == "table-drop" || operation == "database-drop"
	switch {
	case !d.guard.includesDatabase(database), operation != "database-drop" && !d.guard.includes(database, table):
		return nil
	case isDrop && d.guard.mayHaveRead(database, table):
		return d.guard.removalError("type", operation)
	case isDrop, slices.Contains(maxwellControl, operation):
		return errControl
	case !slices.Contains([]string{"insert", "bootstrap-insert", "update", "delete"}, operation):
		return unknownOperation("type", operation)
	}
	if err := d.admit(database, table); err != nil {
		return err
	}
	switch {
	case operation == "update" && d.span("old") == nil:
		// Under binlog_row_image = MINIMAL, MySQL logs only the key and the new values of the columns that were set.
		return d.sendUpdate("data", d.span("data"), nil, d.omitsUnchanged())
	case operation == "update":
		return d.sendUpdate("data", d.span("data"), d.span("old"), oldOmitsUnchanged)
	case operation == "delete":
		return d.send(value.Delete, "data", d.span("data"))
	}
	return d.send(value.Insert, "data", d.span("data"))
}

// canalControl are the types of Canal's messages, and TiCDC's, that neither carry a row nor remove any. XAROLLBACK is
// not among them, since it voids rows that have been sent.
var canalControl = []string{
	"CREATE", "ALTER", "QUERY", "RENAME", "CINDEX", "DINDEX", "GTID", "MHEARTBEAT", "XACOMMIT", "TIDB_WATERMARK",
}

var errOnlyKey = errors.New("TiCDC has sent only the key of a row that was too large for a message; " +
	"raise its max-message-bytes, and turn large-message-handle-option off")

func newCanal(r *option.Reader, spec Spec) *Format {
	hasBytes := slices.ContainsFunc(spec.Fields, func(f schema.Field) bool { return f.Type.Kind.IsBytes() })
	canal := &dialect{
		jsonOptions: readJSONOptions(r, spec),
		tables:      readTableChoice(r, spec, true),
		names:       strings.Fields("type data old database table sqlType mysqlType pkNames ts es _tidb"),
		metadata:    formatMetadata["canal-json"],
		send: func(d *envelopeDecoder, _ []byte) error {
			if d.Evolves || hasBytes {
				_ = d.describe(d.span("mysqlType"), rowOfMySQLTypes) // That cannot fail.
			}
			return sendCanal(d)
		},
	}
	canal.zeroDates = true
	canal.latin1 = true
	return canal.format()
}

func sendCanal(d *envelopeDecoder) error {
	operation := d.textOf("type")
	database := d.textOf("database")
	table := d.textOf("table")
	switch {
	case !d.guard.includes(database, table):
		return nil
	case slices.Contains(canalControl, operation),
		operation == "TRUNCATE" && d.guard.readsOtherTable(database, table),
		operation == "ERASE" && !d.guard.mayHaveRead(database, table):
		return errControl
	case operation == "TRUNCATE", operation == "ERASE":
		return d.guard.removalError("type", operation)
	case !slices.Contains([]string{"INSERT", "INIT", "UPDATE", "DELETE"}, operation):
		return unknownOperation("type", operation)
	case hasOnlyKey(d.span("_tidb")):
		return errOnlyKey
	}
	if err := d.admit(database, table); err != nil {
		return err
	}
	return sendCanalRows(d, operation)
}

// hasOnlyKey reads TiCDC's extension of the message.
func hasOnlyKey(extension []byte) bool {
	return textOf(memberOf(extension, "onlyHandleKey")) == "true" ||
		textOf(memberOf(extension, "claimCheckLocation")) != ""
}

func sendCanalRows(d *envelopeDecoder, operation string) error {
	if data := d.span("data"); data == nil || data[0] != '[' {
		return missingImage("data")
	}
	oldRows := elementsOf(d.span("old"))
	for i, row := range elementsOf(d.span("data")) {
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

func rowOfMySQLTypes(object []byte) (*wire, error) {
	var names []string
	var members []*wire
	for name, span := range membersOf(object) {
		names = append(names, strings.Clone(name))
		members = append(members, mysqlWire(textOf(span)))
	}
	return nestedWire(schema.Row, names, members...), nil
}
