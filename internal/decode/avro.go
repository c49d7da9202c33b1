package decode

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"merger/internal/option"
	"merger/internal/registry"
	"merger/internal/value"
	"merger/schema"
)

// An Avro record is respelt as the JSON that Kafka Connect would have sent, and its schema becomes a wire. So it meets
// the same rules as any other.

// avroSource gives the schemas of a source's records, to all of its decoders.
type avroSource struct {
	registry *registry.Client
	schemas  sync.Map
}

func readAvroSource(r *option.Reader) *avroSource {
	r.Lookup("subject") // These two serve writing, or restate the columns.
	r.Lookup("schema")
	return &avroSource{registry: registry.New(r)}
}

// respell appends a message as JSON, and returns its schema.
func (a *avroSource) respell(dst, message []byte) ([]byte, *avroSchema, error) {
	if len(message) < 5 || message[0] != 0 {
		return nil, nil, errors.New("the message does not start with a zero byte and a schema's id; check that 'format' names what wrote it")
	}
	id := int(binary.BigEndian.Uint32(message[1:]))
	cached, found := a.schemas.Load(id)
	if !found {
		text, err := a.registry.Schema(id)
		if errors.Is(err, registry.ErrUnknown) {
			return nil, nil, err
		} else if err != nil {
			return nil, nil, emitted{Fatal{err}}
		}
		if cached, err = parseAvroSchema(text); err != nil {
			return nil, nil, fmt.Errorf("the registry's schema %d cannot be read: %w", id, err)
		}
		a.schemas.Store(id, cached)
	}
	s := cached.(*avroSchema)
	var record any
	if _, err := s.raw.Decode(message[5:], &record); err != nil {
		return nil, nil, fmt.Errorf("the message is no Avro record of the schema %d: %w", id, err)
	}
	return appendAvro(dst, record), s, nil
}

func appendAvro(dst []byte, v any) []byte {
	switch v := v.(type) {
	case bool:
		return strconv.AppendBool(dst, v)
	case int32:
		return strconv.AppendInt(dst, int64(v), 10)
	case int64:
		return strconv.AppendInt(dst, v, 10)
	case float32:
		return appendAvro(dst, float64(v))
	case float64:
		return value.AppendJSON(dst, &schema.Type{Kind: schema.Double}, value.Float(v))
	case string:
		return value.AppendQuoted(dst, v)
	case []byte:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v), '"')
	case []any:
		dst = append(dst, '[')
		for _, element := range v {
			dst = append(appendAvro(dst, element), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte{','}), ']')
	case map[string]any:
		dst = append(dst, '{')
		for _, name := range slices.Sorted(maps.Keys(v)) {
			dst = append(appendAvro(append(value.AppendQuoted(dst, name), ':'), v[name]), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte{','}), '}')
	}
	return append(dst, "null"...)
}

// avroDecoder hands a message to a decoder of JSON.
type avroDecoder struct {
	*avroSource
	Decoder
	reader *valueReader
	// row picks the row from a record's wire.
	row  func(*wire) *wire
	json []byte
}

func (d *avroDecoder) Decode(message []byte, emit func(*Change) error) (err error) {
	if len(message) == 0 {
		return nil
	}
	var s *avroSchema
	if d.json, s, err = d.respell(d.json[:0], message); err != nil {
		return settle(err, d.reader.lenient, d.reader.Ignored)
	}
	_ = d.reader.describe(s.text, func([]byte) (*wire, error) { return d.row(s.wire), nil }) // That cannot fail.
	d.reader.base = d.reader.root
	return d.Decoder.Decode(d.json, emit)
}

func newAvro(r *option.Reader, spec Spec) *Format {
	o, a := readJSONOptions(r, spec), readAvroSource(r)
	return &Format{Lenient: o.lenient, Binary: true, NewDecoder: func(h Hooks) Decoder {
		d := o.newDecoder(h)
		return &avroDecoder{avroSource: a, Decoder: d, reader: &d.valueReader, row: func(w *wire) *wire { return w }}
	}}
}

func newDebeziumAvro(r *option.Reader, spec Spec) *Format {
	o, a := readDebezium(r, spec), readAvroSource(r)
	f := envelopeFormat(o.jsonOptions, debeziumMembers, debeziumMetadata, func(d *envelopeDecoder) error { return o.send(d, d.data, d.lastSchema) })
	ofJSON := f.NewDecoder
	f.Binary, f.NewDecoder = true, func(h Hooks) Decoder {
		d := ofJSON(h).(*envelopeDecoder)
		return &avroDecoder{avroSource: a, Decoder: d, reader: &d.valueReader, row: rowOfEnvelope}
	}
	return f
}
