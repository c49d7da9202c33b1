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

// positionKey names the metadata in which a change-data-capture format, such as Debezium's, gives a change's position
// in the log of the database that it came from.
const positionKey = "source.position"

// topic is what has been inferred from the sample of one Kafka topic.
type topic struct {
	name string
	// format is the value for the option 'format'.
	format string
	// options holds the format's own options, with the format's name as their prefix.
	options map[string]string
	fields  schema.Fields
	// guesses holds, by field name, the text of the "-- GUESS:" comment that the job file has beside the field.
	guesses map[string]string
	// rows holds the rows that were decoded from the sample.
	rows [][]value.Value
	// keys holds the Kafka key of each row's record.
	keys [][]byte
	// messageCount is the size of the sample.
	messageCount int
	// undecodable counts the messages that cannot be decoded with this format and these fields.
	undecodable int
	// hasPositions is set if every decodable message gives its position in the database's log.
	hasPositions bool
}

// detectFormat recognises the format of a message, or returns "". It also returns the JSON of the message's rows,
// unless the message has a schema, from which the fields are then taken instead.
func detectFormat(message []byte) (format string, rows []json.RawMessage) {
	top := maps.Collect(jsonMembers(message))
	has := func(names ...string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return top[name] == nil })
	}
	switch {
	case message[0] == 0: // Confluent's wire format starts with a zero byte.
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

// inferTopic infers a topic's format and fields from its sample, and then decodes the sample with them.
func (r *Request) inferTopic(name string, messages []message) (*topic, error) {
	t := &topic{
		name:         name,
		format:       commonestFormat(messages),
		options:      map[string]string{},
		guesses:      map[string]string{},
		messageCount: len(messages),
	}
	if t.format == "" {
		return nil, fmt.Errorf("its records, such as %s, are neither JSON objects nor Avro; write its DDL by hand",
			value.Excerpt(string(messages[0].value)))
	}
	if t.format == "avro-confluent" && r.Registry["url"] == "" {
		return nil, errors.New("its records are Avro; give their schema registry with --registry")
	}
	if root := shapeOfRows(messages, t.format); root.names != nil {
		t.takeFieldsFromShape(root)
	} else if err := t.takeFieldsFromSchemas(r.Registry, messages); err != nil {
		return nil, err
	}
	t.fields = slices.DeleteFunc(t.fields, func(f schema.Field) bool { return f.Name == "" })

	withPosition := t.countPositions(messages)
	if err := t.decode(messages, nil); err != nil {
		return nil, err
	}
	t.hasPositions = withPosition > 0 && withPosition == len(messages)-t.undecodable
	return t, nil
}

// commonestFormat returns the format that most messages have, or "" if none has a known format.
func commonestFormat(messages []message) (commonest string) {
	counts := map[string]int{}
	for _, m := range messages {
		format, _ := detectFormat(m.value)
		counts[format]++
		if format != "" && (commonest == "" || counts[format] > counts[commonest]) {
			commonest = format
		}
	}
	return commonest
}

// shapeOfRows returns the combined shape of the JSON rows in the messages that have the given format.
func shapeOfRows(messages []message, format string) *shape {
	root := newShape()
	for _, m := range messages {
		messageFormat, rows := detectFormat(m.value)
		if messageFormat != format {
			continue
		}
		for _, row := range rows {
			row = bytes.TrimSpace(row)
			if bytes.HasPrefix(row, []byte("{")) {
				root.observe(row, 0)
			}
		}
	}
	return root
}

// countPositions counts the messages that can be decoded together with their position in the database's log. It
// overwrites the results of an earlier call of decode.
func (t *topic) countPositions(messages []message) int {
	if _, offered := decode.MetadataTypes(t.format)[positionKey]; !offered {
		return 0
	}
	if err := t.decode(messages, []string{positionKey}); err != nil {
		return 0
	}
	return len(messages) - t.undecodable
}

// takeFieldsFromShape sets t.fields from the JSON values that were observed.
func (t *topic) takeFieldsFromShape(root *shape) {
	for _, name := range root.names {
		f := schema.Field{Name: name}
		f.Type, t.guesses[name] = root.members[name].typeOf(name)
		t.fields = append(t.fields, f)
	}
}

// takeFieldsFromSchemas sets t.fields from the schemas of the messages. It reuses the decoders' support for schema
// evolution: it decodes each message with the fields found so far, and the decoder's error says which fields are
// missing or too narrow.
func (t *topic) takeFieldsFromSchemas(registry map[string]string, messages []message) (err error) {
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
		if needed, isOutgrown := errors.AsType[*decode.Outgrown](err); isOutgrown {
			isWidened := func(f schema.Field) bool { return needed.Fields.Index(f.Name) >= 0 }
			t.fields = append(slices.DeleteFunc(t.fields, isWidened), needed.Fields...)
		} else if errors.As(err, new(decode.Fatal)) {
			return err
		}
		if t.format == "avro-confluent" && t.fields.Index("op") >= 0 && t.fields.Index("after") >= 0 {
			// The Avro record has turned out to be Debezium's envelope, so start again with that format.
			t.format = "debezium-avro-confluent"
			t.fields = nil
			t.options = map[string]string{}
			return t.takeFieldsFromSchemas(registry, messages)
		}
	}
	if t.fields == nil {
		return errors.Join(errors.New("its records have no fields; write its DDL by hand"), err)
	}
	return nil
}

// newDecoder returns a decoder for t.format and t.fields. evolves turns on schema evolution.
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

// decode decodes the sample as the job would, and sets t.rows, t.keys and t.undecodable. The argument metadata is nil,
// or names one piece of metadata. A message that lacks that piece counts as undecodable.
func (t *topic) decode(messages []message, metadata []string) error {
	decoder, err := t.newDecoder(metadata, false)
	if err != nil {
		return err
	}
	t.rows = nil
	t.keys = nil
	t.undecodable = 0
	for _, m := range messages {
		err := decoder.Decode(m.value, func(c *decode.Change) error {
			t.rows = append(t.rows, value.CloneAll(c.Row))
			t.keys = append(t.keys, m.key)
			if metadata != nil && !c.Meta[0].Valid {
				return errors.ErrUnsupported
			}
			return nil
		})
		if err != nil {
			t.undecodable++
		}
	}
	return nil
}
