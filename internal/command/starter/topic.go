package starter

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/source/connector"
	"merger/internal/value"
	"merger/schema"
)

// positionKey names the metadata in which a change-data-capture format, such as Debezium's, gives a change's position
// in the log of the database that it came from.
const positionKey = "value.source.position"

// topic is what has been inferred from the sample of one Kafka topic. If the Kafka topic holds the changes of several
// database tables, there is one for each table.
type topic struct {
	// name is the name of the Kafka topic.
	name string
	// entity says what the rows are, such as "orders". It is the database table's name, or a part of the topic's.
	entity string
	// format is the value for the option 'format'.
	format string
	// options holds the format's own options, with the format's name as their prefix.
	options map[string]string
	fields  schema.Fields
	// guesses holds, by field name, the text of the "-- GUESS:" comment that the job file has beside the field.
	guesses map[string]string
	// formerFields names the fields that older messages have, and that the database table no longer has.
	formerFields []string
	// isPartial is set if the sample lacks some of the topic's records.
	isPartial bool
	// messageCount is the size of the sample.
	messageCount int
	// hasPositions is set if every decodable message gives its position in the database's log.
	hasPositions bool
	decoded

	// mergeKey is the name that --key gives for this topic, or "".
	mergeKey string
	// key holds the indexes of the fields that identify a row.
	key []int
}

// decoded is the result of decoding a sample.
type decoded struct {
	// rows holds the new rows of the inserts and updates.
	rows [][]value.Value
	// recordKeys holds the Kafka key of each row's record.
	recordKeys [][]byte
	// messageKey is the database table's key as the newest message gives it, or nil.
	messageKey *decode.SourceKey
	// undecodable counts the messages that cannot be decoded.
	undecodable int
}

// isChangeStream reports whether the topic holds the inserts, updates and deletes of a database table.
func (t *topic) isChangeStream() bool { return t.format != plainJSON && t.format != plainAvro }

func (t *topic) isDebezium() bool { return t.format == debeziumJSON || t.format == debeziumAvro }

// inferTopics infers the format and the fields of a sample. It returns one topic for each database table in the sample,
// or a single topic if the sample names no table.
func (r *Request) inferTopics(s *sample) (topics []*topic, err error) {
	var messages []message
	for _, record := range s.records {
		messages = append(messages, detect(record))
	}
	format := commonestFormat(messages)
	if format == "" {
		return nil, fmt.Errorf("its records, such as %s, are neither JSON objects nor Avro; write its DDL by hand",
			value.Excerpt(string(messages[0].Value)))
	}
	if format == plainAvro && r.Registry["url"] == "" {
		return nil, errors.New("its records are Avro; give their schema registry with --registry")
	}
	tables := tablesOf(messages)
	if tables == nil {
		tables = []tableName{{}}
	}
	for _, table := range tables {
		t := &topic{
			name:      s.topic,
			entity:    entityName(s.topic, table.table),
			format:    format,
			options:   map[string]string{},
			guesses:   map[string]string{},
			isPartial: s.isPartial,
		}
		own := messages
		if len(tables) > 1 {
			t.includeOnly(table)
			own = slices.DeleteFunc(slices.Clone(messages), func(m message) bool { return m.table != table })
		}
		if err := t.infer(own, r.Registry); err != nil {
			return nil, err
		}
		topics = append(topics, t)
	}
	return topics, nil
}

// includeOnly sets the options that make the format skip the changes of all other database tables.
func (t *topic) includeOnly(table tableName) {
	t.options[t.format+".table.include"] = regexp.QuoteMeta(table.table)
	if table.database != "" {
		t.options[t.format+".database.include"] = regexp.QuoteMeta(table.database)
	}
}

// infer finds the fields of the messages, and then decodes the messages with them.
func (t *topic) infer(messages []message, registry map[string]string) error {
	t.messageCount = len(messages)
	if slices.ContainsFunc(messages, func(m message) bool { return m.format == t.format && m.hasSchema }) {
		if err := t.takeFieldsFromSchemas(messages, registry); err != nil {
			return err
		}
	} else {
		t.takeFieldsFromValues(messages)
	}
	t.fields = slices.DeleteFunc(t.fields, func(f schema.Field) bool { return f.Name == "" })
	if len(t.fields) == 0 {
		return errors.New("its records have no fields; write its DDL by hand")
	}
	t.dropFormerFields(messages)

	var err error
	t.decoded, err = t.decode(messages, false)
	if err != nil {
		return err
	}
	if _, isOffered := decode.MetadataTypes(t.format)[strings.TrimPrefix(positionKey, "value.")]; isOffered {
		withPosition, err := t.decode(messages, true)
		t.hasPositions = err == nil && len(withPosition.rows) > 0 && withPosition.undecodable == t.undecodable
	}
	return nil
}

// takeFieldsFromValues sets t.fields from the JSON values in the messages.
func (t *topic) takeFieldsFromValues(messages []message) {
	hasNewRows := slices.ContainsFunc(messages, func(m message) bool { return len(m.rows) > 0 && !m.isDelete })
	root := newShape()
	for _, m := range messages {
		// A delete may hold made-up values in all columns but the key.
		if m.format != t.format || (m.isDelete && hasNewRows) {
			continue
		}
		for _, row := range m.rows {
			if isObject(row) {
				root.observe(row, 0)
			}
		}
	}
	for _, name := range root.names {
		f := schema.Field{Name: name}
		if t.format == debeziumJSON {
			f.Type, t.guesses[name] = t.schemalessType(name, root.members[name])
		} else {
			f.Type, t.guesses[name] = root.members[name].typeOf(name)
		}
		t.fields = append(t.fields, f)
	}
}

// takeFieldsFromSchemas sets t.fields from the schemas of the messages. It reuses the decoders' support for schema
// evolution: it decodes each message with the fields found so far, and the decoder's error says which fields are
// missing or too narrow.
func (t *topic) takeFieldsFromSchemas(messages []message, registry map[string]string) error {
	switch {
	case t.format == debeziumJSON && objectOf(messages[len(messages)-1].Value).has("schema"):
		t.options[t.format+".schema-include"] = "true" // Flink needs this option.
	case t.format == plainAvro, t.format == debeziumAvro:
		for key, text := range registry {
			t.options[t.format+"."+key] = text
		}
	}
	var read func(*message) error
	for _, m := range messages {
		if read == nil {
			var err error
			read, err = t.newReader(nil, true, func(*decode.Change) error { return nil })
			if err != nil {
				return err
			}
		}
		err := read(&m)
		if needed, isOutgrown := errors.AsType[*decode.Outgrown](err); isOutgrown {
			t.widen(needed.Fields)
			read = nil
		} else if errors.As(err, new(decode.Fatal)) {
			return err
		}
		if t.format == plainAvro && t.fields.Index("op") >= 0 && t.fields.Index("after") >= 0 {
			// The Avro record has turned out to be Debezium's envelope, so start again with that format.
			t.format = debeziumAvro
			t.fields = nil
			t.options = map[string]string{}
			return t.takeFieldsFromSchemas(messages, registry)
		}
	}
	return nil
}

// widen gives fields new types, and adds those that are missing.
func (t *topic) widen(needed schema.Fields) {
	for _, f := range needed {
		if column := t.fields.Index(f.Name); column >= 0 {
			t.fields[column] = f
		} else {
			t.fields = append(t.fields, f)
		}
	}
}

// dropFormerFields moves the fields that the database table no longer has to t.formerFields. The newest row of Debezium
// or Canal tells, if the producer writes a column even when it is null.
func (t *topic) dropFormerFields(messages []message) {
	writesNulls := slices.ContainsFunc(messages, func(m message) bool { return m.hasSchema || m.hasNullField() })
	if (t.format != debeziumJSON && t.format != canalJSON) || !writesNulls {
		return
	}
	for _, m := range slices.Backward(messages) {
		if m.format != t.format || len(m.rows) == 0 || m.isDelete {
			continue
		}
		newest := objectOf(m.rows[0])
		var current schema.Fields
		for _, f := range t.fields {
			if newest.has(f.Name) {
				current = append(current, f)
			} else {
				t.formerFields = append(t.formerFields, f.Name)
			}
		}
		t.fields = current
		return
	}
}

// newReader returns a function that decodes a message as a job would, with t.format and t.fields. evolves turns on
// schema evolution.
func (t *topic) newReader(
	metadata []string, evolves bool, emit func(*decode.Change) error,
) (read func(*message) error, err error) {
	// The connector is never opened, so it needs no real broker.
	options := map[string]string{
		"connector": "kafka", "topic": t.name, "properties.bootstrap.servers": "none",
		"scan.startup.mode": "earliest-offset", "format": t.format,
	}
	maps.Copy(options, t.options)
	c, err := connector.New(connector.Definition{Fields: slices.Clone(t.fields), Metadata: metadata, Options: options})
	if err != nil {
		return nil, err
	}
	reader := c.NewReader(emit, decode.Hooks{Ignored: func(error) {}, Control: func() {}, Evolves: evolves})
	return func(m *message) error {
		return reader.Read(&source.Stream{Topic: t.name, Partition: m.Kafka.Partition}, &m.Record)
	}, nil
}

// decode decodes the messages. If needsPosition is set, a message without a log position counts as undecodable.
func (t *topic) decode(messages []message, needsPosition bool) (d decoded, err error) {
	var metadata []string
	if needsPosition {
		metadata = []string{positionKey}
	}
	var recordKey []byte
	read, err := t.newReader(metadata, false, func(c *decode.Change) error {
		d.messageKey = cmp.Or(c.Key, d.messageKey)
		if c.Kind != value.Delete && !c.Truncates {
			d.rows = append(d.rows, value.CloneAll(c.Row))
			d.recordKeys = append(d.recordKeys, recordKey)
		}
		return nil
	})
	if err != nil {
		return d, err
	}
	for _, m := range messages {
		recordKey = m.Kafka.Key
		if read(&m) != nil {
			d.undecodable++
		}
	}
	return d, nil
}
