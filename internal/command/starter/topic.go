package starter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"merger/internal/base/option"
	"merger/internal/decode"
	"merger/internal/value"
	"merger/schema"
)

const positionKey = "source.position"

// topic is what a sample shows.
type topic struct {
	name, format string
	// options are the format's, with its prefix.
	options map[string]string
	fields  schema.Fields
	doubts  map[string]string
	// rows holds each decoded row with its record's key, and unread counts the messages that gave none.
	rows             [][]value.Value
	keys             [][]byte
	messages, unread int
	// hasPositions is set if the messages say where in the database's log they are.
	hasPositions bool
}

// envelope returns the format of a message, and the JSON of its rows unless it describes them itself.
func envelope(message []byte) (format string, rows []json.RawMessage) {
	top := maps.Collect(members(message))
	has := func(names ...string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return top[name] == nil })
	}
	switch {
	case message[0] == 0:
		return "avro-confluent", nil
	case has("schema", "payload") && bytes.Contains(top["payload"], []byte(`"op"`)):
		return "debezium-json", nil
	case has("op", "after"), has("op", "before"):
		return "debezium-json", []json.RawMessage{top["after"], top["before"]}
	case has("op_type", "after"), has("op_type", "before"):
		return "ogg-json", []json.RawMessage{top["after"], top["before"]}
	case has("type", "data", "database") && json.Unmarshal(top["data"], &rows) == nil:
		return "canal-json", rows
	case has("type", "data", "database"):
		return "maxwell-json", []json.RawMessage{top["data"]}
	case len(top) > 0:
		return "json", []json.RawMessage{message}
	}
	return "", nil
}

func (r *Request) learn(name string, messages []message) (*topic, error) {
	t := &topic{name: name, options: map[string]string{}, doubts: map[string]string{}, messages: len(messages)}
	votes := map[string]int{}
	root := newShape()
	for _, m := range messages {
		format, _ := envelope(m.value)
		votes[format]++
		if format != "" && (t.format == "" || votes[format] > votes[t.format]) {
			t.format = format
		}
	}
	for _, m := range messages {
		format, rows := envelope(m.value)
		for _, row := range rows {
			row = bytes.TrimSpace(row)
			if format == t.format && bytes.HasPrefix(row, []byte("{")) {
				root.see(row, 0)
			}
		}
	}
	switch {
	case t.format == "":
		return nil, fmt.Errorf("its records, such as %s, are neither JSON objects nor Avro; declare it by hand", value.Excerpt(string(messages[0].value)))
	case t.format == "avro-confluent" && r.Registry["url"] == "":
		return nil, errors.New("its records are Avro; give their schema registry with --registry")
	case root.names != nil:
		t.takeShape(root)
	default:
		if err := t.askSchemas(r.Registry, messages); err != nil {
			return nil, err
		}
	}
	t.fields = slices.DeleteFunc(t.fields, func(f schema.Field) bool { return f.Name == "" })
	positioned := 0
	if _, offered := decode.MetadataTypes(t.format)[positionKey]; offered && t.decode(messages, []string{positionKey}) == nil {
		positioned = len(messages) - t.unread
	}
	err := t.decode(messages, nil)
	t.hasPositions = positioned > 0 && positioned == len(messages)-t.unread
	return t, err
}

func (t *topic) takeShape(root *shape) {
	for _, name := range root.names {
		f := schema.Field{Name: name}
		f.Type, t.doubts[name] = root.members[name].typeOf(name)
		t.fields = append(t.fields, f)
	}
}

// askSchemas has the decoder of a source without columns say which it would need.
func (t *topic) askSchemas(registry map[string]string, messages []message) (err error) {
	if t.format == "debezium-json" {
		t.options[t.format+".schema-include"] = "true"
	} else {
		for key, text := range registry {
			t.options[t.format+"."+key] = text
		}
	}
	for _, m := range messages {
		decoder, formatErr := t.newDecoder(nil, true)
		if formatErr != nil {
			return formatErr
		}
		err = decoder.Decode(m.value, func(*decode.Change) error { return nil })
		if grown, is := errors.AsType[*decode.Outgrown](err); is {
			t.fields = append(slices.DeleteFunc(t.fields, func(f schema.Field) bool { return grown.Fields.Index(f.Name) >= 0 }), grown.Fields...)
		} else if errors.As(err, new(decode.Fatal)) {
			return err
		}
		if t.format == "avro-confluent" && t.fields.Index("op") >= 0 && t.fields.Index("after") >= 0 {
			t.format = "debezium-avro-confluent"
			t.fields = nil
			t.options = map[string]string{}
			return t.askSchemas(registry, messages)
		}
	}
	if t.fields == nil {
		return errors.Join(errors.New("its records have no fields; declare it by hand"), err)
	}
	return nil
}

func (t *topic) newDecoder(metadata []string, evolves bool) (decode.Decoder, error) {
	options := map[string]string{"format": t.format}
	maps.Copy(options, t.options)
	reader := option.NewReader(options)
	format := decode.NewFormat(reader, "format", "", decode.Spec{Fields: t.fields, Metadata: metadata})
	if reader.Err() != nil {
		return nil, reader.Err()
	}
	return format.NewDecoder(decode.Hooks{Ignored: func(error) {}, Control: func() {}, Evolves: evolves}), nil
}

// decode reads the sample as the job will.
func (t *topic) decode(messages []message, metadata []string) error {
	decoder, err := t.newDecoder(metadata, false)
	t.rows = nil
	t.keys = nil
	t.unread = 0
	for i := 0; err == nil && i < len(messages); i++ {
		if decoder.Decode(messages[i].value, func(c *decode.Change) error {
			t.rows = append(t.rows, value.CloneAll(c.Row))
			t.keys = append(t.keys, messages[i].key)
			if metadata != nil && !c.Meta[0].Valid {
				return errors.ErrUnsupported
			}
			return nil
		}) != nil {
			t.unread++
		}
	}
	return err
}
