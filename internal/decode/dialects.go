package decode

import (
	"regexp"
	"slices"
	"strings"

	"merger/internal/option"
	"merger/internal/value"
	"merger/schema"
)

func newOGG(r *option.Reader, spec Spec) *Format {
	return envelopeFormat(readJSONOptions(r, spec), strings.Fields("op_type before after table primary_keys current_ts op_ts"),
		formatMetadata["ogg-json"], func(d *envelopeDecoder) error {
			d.partial = KeyIfNull
			return d.sendImages("op_type", "I", "U", "D")
		})
}

// maxwellControl are the types of Maxwell's messages that carry no row.
var maxwellControl = []string{
	"table-create", "table-alter", "database-create", "database-alter", "bootstrap-start", "bootstrap-complete",
}

func newMaxwell(r *option.Reader, spec Spec) *Format {
	o := readJSONOptions(r, spec)
	o.zeroDates = true
	return envelopeFormat(o, strings.Fields("type data old database table primary_key_columns ts position server_id"), formatMetadata["maxwell-json"], func(d *envelopeDecoder) error {
		switch operation := d.textOf("type"); {
		case operation == "insert", operation == "bootstrap-insert":
			return d.send(value.Insert, "data", d.span("data"))
		case operation == "update":
			return d.sendUpdate("data", d.span("data"), d.span("old"), true)
		case operation == "delete":
			return d.send(value.Delete, "data", d.span("data"))
		case slices.Contains(maxwellControl, operation):
			return errControl
		default:
			return unknownOperation("type", operation)
		}
	})
}

// canalControl are the types of Canal's messages that carry no row. TRUNCATE and ERASE remove rows, so they are not here.
var canalControl = []string{"CREATE", "ALTER", "QUERY", "RENAME", "CINDEX", "DINDEX", "GTID", "MHEARTBEAT"}

func newCanal(r *option.Reader, spec Spec) *Format {
	o := readJSONOptions(r, spec)
	o.zeroDates = true
	filters := map[string]*regexp.Regexp{}
	for _, name := range []string{"database", "table"} {
		if filter := r.Pattern(name + ".include"); filter != nil {
			filters[name] = filter
		}
	}
	return envelopeFormat(o, strings.Fields("type data old database table sqlType mysqlType pkNames ts es"), formatMetadata["canal-json"], func(d *envelopeDecoder) error {
		for name, filter := range filters {
			if !filter.MatchString(d.textOf(name)) {
				return nil
			}
		}
		if d.Evolves {
			_ = d.describe(d.span("mysqlType"), rowOfMySQLTypes) // That cannot fail.
		}
		return d.sendCanal(d.textOf("type"), elementsOf(d.span("data")), elementsOf(d.span("old")))
	})
}

func (d *envelopeDecoder) sendCanal(operation string, rows, old [][]byte) (err error) {
	switch {
	case slices.Contains(canalControl, operation):
		return errControl
	case operation != "INSERT" && operation != "UPDATE" && operation != "DELETE":
		return unknownOperation("type", operation)
	case rows == nil && string(d.span("data")) != "[]":
		return d.readImage("data", nil)
	}
	old = append(old, make([][]byte, len(rows))...)
	for i := 0; i < len(rows) && err == nil; i++ {
		switch operation {
		case "INSERT":
			err = d.send(value.Insert, "data", rows[i])
		case "UPDATE":
			err = d.sendUpdate("data", rows[i], old[i], true)
		default:
			err = d.send(value.Delete, "data", rows[i])
		}
	}
	return err
}

func rowOfMySQLTypes(object []byte) (*wire, error) {
	var names []string
	var members []*wire
	for name, span := range membersOf(object) {
		names, members = append(names, strings.Clone(name)), append(members, mysqlWire(textOf(span)))
	}
	return nestedWire(schema.Row, names, members...), nil
}
