package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/google/uuid"

	"merger/internal/decode/registry"
)

// SchemaHeaderReader is a Decoder whose messages may leave the id of their schema to a header of their Kafka record.
type SchemaHeaderReader interface {
	// UseSchemaHeader gives the header of the messages that follow. Its value is nil if they have none.
	UseSchemaHeader(name string, value []byte)
}

// Confluent's reference to a schema is a zero byte and a 32-bit id, or a one and a GUID.
const (
	schemaIDBytes   = 1 + 4
	schemaGUIDBytes = 1 + 16
)

// schemaRegistry gives the text of a writer's schema.
type schemaRegistry interface {
	Schema(id int) (string, error)
	SchemaByGUID(guid string) (string, error)
}

// avroFormat holds what all decoders of a source share. Plan is what it compiles from each writer's schema.
type avroFormat[Plan any] struct {
	registry schemaRegistry
	compile  func(writer *avroType, text string) (*Plan, error)
	// compiled has a compiledSchema by each reference.
	compiled sync.Map
}

type compiledSchema[Plan any] struct {
	name string
	plan *Plan
	// err is set for a schema that cannot be read, which is no record's fault.
	err error
}

// load returns a schema by its reference, and asks the registry for one that is new.
func (f *avroFormat[Plan]) load(reference []byte) (*compiledSchema[Plan], error) {
	if s, known := f.compiled.Load(string(reference)); known {
		return s.(*compiledSchema[Plan]), nil
	}
	s := &compiledSchema[Plan]{}
	var text string
	var err error
	if len(reference) == schemaIDBytes {
		id := int(binary.BigEndian.Uint32(reference[1:]))
		s.name = strconv.Itoa(id)
		text, err = f.registry.Schema(id)
	} else {
		s.name = uuid.UUID(reference[1:]).String()
		text, err = f.registry.SchemaByGUID(s.name)
	}
	if errors.Is(err, registry.ErrUnknown) {
		return nil, err
	} else if err != nil {
		return nil, emitted{Fatal{err}}
	}
	if writer, err := parseAvroSchema(text); err != nil {
		s.err = fmt.Errorf("the registry's schema %s cannot be read: %w; check that the format's 'url' is "+
			"the registry that the producer uses", s.name, err)
	} else if s.plan, err = f.compile(writer, text); err != nil {
		s.err = fmt.Errorf("the registry's schema %s cannot be read as the format's 'schema': %w; "+
			"correct that option, or remove it", s.name, err)
	}
	f.compiled.Store(string(reference), s)
	return s, nil
}

// avroMessages opens the messages of one decoder.
type avroMessages[Plan any] struct {
	avroReader
	format *avroFormat[Plan]
	hooks  Hooks
	// schemas spares the shared map, and current is that of the open message.
	schemas map[string]*compiledSchema[Plan]
	current *compiledSchema[Plan]

	headerName string
	header     []byte
}

func (f *avroFormat[Plan]) newMessages(h Hooks, lenient bool) avroMessages[Plan] {
	m := avroMessages[Plan]{format: f, hooks: h, schemas: map[string]*compiledSchema[Plan]{}}
	if lenient {
		m.ignored = h.Ignored
	}
	return m
}

func (m *avroMessages[Plan]) UseSchemaHeader(name string, value []byte) {
	m.headerName = name
	m.header = value
}

// split returns a message's reference to its schema, and its data. As in Confluent's readers, a header comes first.
func (m *avroMessages[Plan]) split(message []byte) (reference, data []byte, err error) {
	switch header := m.header; {
	case len(header) == schemaIDBytes && header[0] == 0, len(header) == schemaGUIDBytes && header[0] == 1:
		return header, message, nil
	case header != nil:
		return nil, nil, fmt.Errorf("the header %s holds neither a schema's id nor its GUID; "+
			"check what wrote it", m.headerName)
	case len(message) < schemaIDBytes || message[0] != 0:
		return nil, nil, errors.New("the message does not start with a zero byte and a schema's id; " +
			"check that 'format' names what wrote it")
	}
	return message[:schemaIDBytes], message[schemaIDBytes:], nil
}

// open puts the reader at the data of a message, and returns the plan for it.
func (m *avroMessages[Plan]) open(message []byte) (*Plan, error) {
	reference, data, err := m.split(message)
	m.reset(data)
	if err != nil {
		return nil, err
	}
	m.current = m.schemas[string(reference)]
	if m.current == nil {
		m.current, err = m.format.load(reference)
		if err != nil {
			return nil, err
		}
		m.schemas[string(reference)] = m.current
	}
	if m.current.err != nil {
		return nil, emitted{Fatal{m.current.err}}
	}
	return m.current.plan, nil
}

// expectEnd fails for bytes that are left over, which show that the schema is not the message's.
func (m *avroMessages[Plan]) expectEnd() {
	if left := len(m.data) - m.at; left > 0 {
		m.fail(fmt.Sprintf("%d bytes are left after its end", left))
	}
}

// close decides what becomes of a message's error. Damage comes first, since it can make any value look bad.
func (m *avroMessages[Plan]) close(err error) error {
	if m.err != nil {
		err = fmt.Errorf("the message is no Avro record of the schema %s: %w", m.current.name, m.err)
	}
	return settle(err, m.ignored != nil, m.ignored)
}
