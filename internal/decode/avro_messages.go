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

// SchemaHeaderReader is a Decoder that can take a message's schema id from a header of the Kafka record, where newer
// Confluent serializers may put it, instead of from the start of the message.
type SchemaHeaderReader interface {
	// UseSchemaHeader sets the header for the following messages. value is nil if they have no such header.
	UseSchemaHeader(name string, value []byte)
}

// In Confluent's wire format, a schema reference is either a zero byte followed by a 32-bit id, or a byte of 1 followed
// by a GUID. These are the lengths of the two forms.
const (
	schemaIDBytes   = 1 + 4
	schemaGUIDBytes = 1 + 16
)

// schemaRegistry looks up the text of a writer schema, which is the schema that a message was written with.
// *registry.Client implements it.
type schemaRegistry interface {
	Schema(id int) (string, error)
	SchemaByGUID(guid string) (string, error)
}

// avroFormat fetches and compiles writer schemas for all decoders of one source table. Goroutines may share it. Plan is
// the type that a schema compiles to, which differs between the formats avro-confluent and debezium-avro-confluent.
type avroFormat[Plan any] struct {
	registry schemaRegistry
	compile  func(writer *avroType, text string) (*Plan, error)
	// compiled maps a schema reference, as a string, to its *compiledSchema.
	compiled sync.Map
}

// compiledSchema is the result of compiling one writer schema.
type compiledSchema[Plan any] struct {
	// name is the schema's id or GUID, for error messages.
	name string
	// number is Listing.SchemaNumber.
	number int64
	plan   *Plan
	// err says why the schema cannot be used. No single record is to blame for that, so it stops the job.
	err error
}

// load returns the compiled schema for a reference, and asks the registry if the schema is new. If the registry does
// not know the id, the error blames only the current Kafka record. Any other error from the registry is a Fatal, which
// stops the job.
func (f *avroFormat[Plan]) load(reference []byte) (*compiledSchema[Plan], error) {
	if s, known := f.compiled.Load(string(reference)); known {
		return s.(*compiledSchema[Plan]), nil
	}
	s := &compiledSchema[Plan]{number: 1}
	var text string
	var err error
	if len(reference) == schemaIDBytes {
		id := int(binary.BigEndian.Uint32(reference[1:]))
		s.name = strconv.Itoa(id)
		s.number = max(1, int64(id))
		text, err = f.registry.Schema(id)
	} else {
		s.name = uuid.UUID(reference[1:]).String()
		text, err = f.registry.SchemaByGUID(s.name)
	}
	if errors.Is(err, registry.ErrUnknown) {
		return nil, err
	}
	if err != nil {
		return nil, unignorableError{Fatal{err}}
	}
	s.plan, s.err = f.parseAndCompile(s.name, text)
	f.compiled.Store(string(reference), s)
	return s, nil
}

func (f *avroFormat[Plan]) parseAndCompile(name, text string) (*Plan, error) {
	writer, err := parseAvroSchema(text)
	if err != nil {
		return nil, fmt.Errorf("the registry's schema %s cannot be read: %w; check that the format's 'url' is "+
			"the registry that the producer uses", name, err)
	}
	plan, err := f.compile(writer, text)
	if err != nil {
		return nil, fmt.Errorf("the registry's schema %s cannot be read as the format's 'schema': %w; "+
			"correct that option, or remove it", name, err)
	}
	return plan, nil
}

// avroMessageReader finds the schema and the data of each message, for one decoder. The decoder calls open, reads the
// data, and then calls close.
type avroMessageReader[Plan any] struct {
	avroReader
	format *avroFormat[Plan]
	hooks  Hooks
	// schemas is this decoder's own cache of format.compiled, which it can read without synchronisation.
	schemas map[string]*compiledSchema[Plan]
	// current is the schema of the open message.
	current *compiledSchema[Plan]

	// These are the latest arguments of UseSchemaHeader.
	headerName string
	header     []byte
}

func (f *avroFormat[Plan]) newMessageReader(h Hooks, lenient bool) avroMessageReader[Plan] {
	m := avroMessageReader[Plan]{format: f, hooks: h, schemas: map[string]*compiledSchema[Plan]{}}
	if lenient {
		m.ignored = h.Ignored
	}
	return m
}

func (m *avroMessageReader[Plan]) UseSchemaHeader(name string, value []byte) {
	m.headerName = name
	m.header = value
}

// split returns a message's schema reference and its Avro data. As in Confluent's deserializers, a reference in the
// record's header takes precedence, and the whole message is then data.
func (m *avroMessageReader[Plan]) split(message []byte) (reference, data []byte, err error) {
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

// open positions the reader at the start of a message's data, and returns the plan for the message's schema.
func (m *avroMessageReader[Plan]) open(message []byte) (*Plan, error) {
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
		return nil, unignorableError{Fatal{m.current.err}}
	}
	return m.current.plan, nil
}

// expectEnd records an error if bytes remain unread. Leftover bytes mean that the message was written with a different
// schema.
func (m *avroMessageReader[Plan]) expectEnd() {
	if left := len(m.data) - m.at; left > 0 {
		m.fail(fmt.Sprintf("%d bytes are left after its end", left))
	}
}

// close takes the error, if any, from reading the open message, and returns the error that Decode must return. An error
// in the binary encoding takes precedence, because it can make any value look bad.
func (m *avroMessageReader[Plan]) close(err error) error {
	if m.err != nil {
		err = fmt.Errorf("the message is no Avro record of the schema %s: %w", m.current.name, m.err)
	}
	return ignoreIfLenient(err, m.ignored != nil, m.ignored)
}
