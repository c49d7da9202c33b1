package decode

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

// This file reads the values of a source's key from a JSON object: from the key or a header of a Kafka record, or from
// a row. The key's fields need not be columns of the source.

// keyObject is a JSON object that has been taken apart into its members. It reuses its buffers.
type keyObject struct {
	scanner
	names []string
	// values holds the raw JSON of each member.
	values [][]byte
	// wrapperStart is the latest text that came before the payload in Kafka Connect's wrapper. It holds the key's
	// schema, which is most of a record's key and rarely changes.
	wrapperStart []byte
}

// parse takes data apart, and reports whether it is an object with at least one member.
func (o *keyObject) parse(data []byte) bool {
	o.reset(data)
	o.names = o.names[:0]
	o.values = o.values[:0]
	if o.peek() != '{' {
		return false
	}
	for more := o.enter('}'); more; more = o.more('}') {
		o.names = append(o.names, o.name())
		o.values = append(o.values, o.skip())
	}
	o.peek()
	return o.err == nil && o.at == len(data) && len(o.names) > 0
}

// parseConnect is like parse, but looks inside {"schema": …, "payload": …}, which Kafka Connect's JsonConverter may put
// around the object.
func (o *keyObject) parseConnect(data []byte) bool {
	if rest, repeats := bytes.CutPrefix(data, o.wrapperStart); repeats && len(o.wrapperStart) > 0 {
		if payload, isClosed := bytes.CutSuffix(rest, []byte("}")); isClosed && o.parse(payload) {
			return true
		}
	}
	if !o.parse(data) {
		return false
	}
	if len(o.names) != 2 {
		return true
	}
	schemaJSON := o.member("schema")
	payload := o.member("payload")
	if schemaJSON == nil || payload == nil || (schemaJSON[0] != '{' && string(schemaJSON) != "null") {
		return true
	}
	if o.names[1] == "payload" && bytes.HasSuffix(data[:len(data)-1], payload) {
		o.wrapperStart = append(o.wrapperStart[:0], data[:len(data)-1-len(payload)]...)
	}
	return o.parse(payload)
}

// bareTemporal matches a member's value that is a date or a time without quotes.
var bareTemporal = regexp.MustCompile(`":(\d{4}-\d\d-\d\d[\dT:.Z]*|\d\d:\d\d:[\d.Z]*)`)

// parseOtherKey parses the header that has the other key of a change of the key, given the kind of the change.
//
// Kafka Connect's default header converter writes the key as JSON, whatever the format of the record's key and value.
// But it writes Connect's own dates and times without quotes.
func (o *keyObject) parseOtherKey(record *source.Record, kind value.Kind) bool {
	var header []byte
	switch kind {
	case value.Delete:
		header = kafkaHeader(record, "__debezium.newkey")
	case value.Insert:
		header = kafkaHeader(record, "__debezium.oldkey")
	}
	return header != nil && (o.parseConnect(header) || o.parse(bareTemporal.ReplaceAll(header, []byte(`":"$1"`))))
}

// member returns the raw JSON of the member with the given name, or else with that name in another letter case, or nil.
func (o *keyObject) member(name string) (raw []byte) {
	for i, other := range o.names {
		if other == name {
			return o.values[i]
		}
		if strings.EqualFold(other, name) {
			raw = o.values[i]
		}
	}
	return raw
}

func (o *keyObject) isInteger(name string) bool { return isIntegerJSON(o.member(name)) }

// memberInAnyCase is keyObject.member for an object that has not been taken apart.
func memberInAnyCase(object []byte, name string) (found []byte) {
	for other, raw := range membersOf(object) {
		if other == name {
			return raw
		}
		if strings.EqualFold(other, name) {
			found = raw
		}
	}
	return found
}

func isIntegerJSON(raw []byte) bool {
	_, isInteger := parseKeyInteger(value.View(raw))
	return isInteger
}

// parseKeyInteger parses a signed or an unsigned integer of 64 bits. An unsigned one keeps its bits, so that different
// values of a BIGINT UNSIGNED stay different.
func parseKeyInteger(text string) (int64, bool) {
	if text == "" || !isNumberStart(text[0]) {
		return 0, false
	}
	if text[0] == '-' {
		return parseInt64(text)
	}
	unsigned, err := strconv.ParseUint(text, 10, 64)
	return int64(unsigned), err == nil
}

// jsonKeyReader converts raw JSON to the values of a key. The values are valid until the next call of reset.
type jsonKeyReader struct{ jsonReader }

func (o *jsonOptions) newKeyReader() jsonKeyReader {
	strict := *o
	strict.lenient = false
	hooks := Hooks{Ignored: func(error) {}}
	return jsonKeyReader{jsonReader{jsonOptions: &strict, Hooks: hooks}}
}

// readObject replaces the nulls in values with the members of an object. row is the wire type of the message's row,
// which says how the values are encoded, or nil.
func (r *jsonKeyReader) readObject(o *keyObject, row *wireType, key *SourceKey, values []value.Value) error {
	for i := range values {
		if values[i].Valid {
			continue
		}
		name := key.Fields[i].Name
		for _, other := range r.Key.otherNamesOf(key.Columns[i]) {
			if o.member(name) == nil {
				name = other
			}
		}
		var err error
		values[i], err = r.readField(o.member(name), wireOfColumn(row, name), key, i)
		if err != nil {
			return err
		}
	}
	return nil
}

// readUndeclared is like readObject, but reads only the fields that the source does not declare, from a row's JSON.
func (r *jsonKeyReader) readUndeclared(image []byte, row *wireType, key *SourceKey, values []value.Value) error {
	for i, column := range key.Columns {
		if column >= 0 || values[i].Valid {
			continue
		}
		name := key.Fields[i].Name
		var err error
		values[i], err = r.readField(memberInAnyCase(image, name), wireOfColumn(row, name), key, i)
		if err != nil {
			return err
		}
	}
	return nil
}

// readField converts the raw JSON of the key's field i. raw is nil if the field is missing, and w may be nil.
func (r *jsonKeyReader) readField(raw []byte, w *wireType, key *SourceKey, i int) (v value.Value, err error) {
	if raw == nil || string(raw) == "null" {
		return value.Value{}, nil
	}
	field := &key.Fields[i]
	switch column := key.Columns[i]; {
	case column >= 0:
		v, err = r.convert(raw, field.Name, &r.Key.Columns[column].Type, w)
	case field.Type.Kind == schema.BigInt:
		v.N, v.Valid = parseKeyInteger(jsonText(raw))
		if !v.Valid {
			err = unreadableError(jsonText(raw), &field.Type)
		}
	default:
		v, err = r.undeclaredText(raw, field, w)
	}
	if err != nil {
		return value.Value{}, prependPath(field.Name, err)
	}
	return v, nil
}

// undeclaredText converts an undeclared field that is no integer. If its wire type is known, bytes and decimals are
// decoded, because a record's key and its header encode them differently.
func (r *jsonKeyReader) undeclaredText(raw []byte, field *schema.Field, w *wireType) (value.Value, error) {
	switch {
	case w != nil && w.typ.Kind.IsBytes():
		return r.convert(raw, field.Name, &value.BytesType, w)
	case w != nil && w.decodes(&field.Type):
		return r.convert(raw, field.Name, &field.Type, w)
	}
	return value.Text(jsonText(raw)), nil
}

// convert converts raw JSON as it would be converted for a column with the given name and type. w may be nil.
func (r *jsonKeyReader) convert(raw []byte, name string, t *schema.Type, w *wireType) (value.Value, error) {
	if declared := r.declaredWireTypes[name]; declared != nil && (w == nil || !w.decodes(t)) {
		w = declared
	}
	r.data = raw
	r.at = 0
	return r.readValue(newColumnNode(t, w))
}

// wireOfColumn returns the wire type of the field of a row that would fill a column, or nil. row may be nil.
func wireOfColumn(row *wireType, column string) *wireType {
	if w := row.member(column); w != nil || row == nil || row.typ.Kind != schema.Row {
		return w
	}
	for i, f := range row.typ.Fields {
		if strings.EqualFold(f.Name, column) {
			return row.members[i]
		}
	}
	return nil
}
