package decode

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"merger/internal/value"
	"merger/schema"
)

// avroTextBytesMax limits the JSON for one value. Avro's encoding omits field names and JSON repeats them, so a few
// bytes of a message can expand to a great deal of JSON.
const avroTextBytesMax = 64 << 20

// avroJSONWriter converts an Avro record, array or map to JSON, for a STRING column. It sorts the members of each
// object by name, and writes bytes in base64.
type avroJSONWriter struct {
	*avroReader
	// valueErr is the first error from a nested value that cannot be converted. The whole record, array or map is still
	// consumed, so that the avroReader ends up past it.
	valueErr error
	// bytesLeft counts down from avroTextBytesMax.
	bytesLeft int
}

// bindAsJSON returns an avroRead that converts a value of type t to a string of JSON.
func bindAsJSON(t *avroType) avroRead {
	return func(r *avroReader) (value.Value, error) {
		s := avroJSONWriter{avroReader: r, bytesLeft: avroTextBytesMax}
		text := s.append(nil, t, 0)
		if s.valueErr != nil {
			return value.Value{}, s.valueErr
		}
		return value.Text(value.View(text)), nil
	}
}

func (s *avroJSONWriter) keepFirstError(err error) { s.valueErr = cmp.Or(s.valueErr, err) }

// append reads one value of type t and appends its JSON to dst. depth is the value's level of nesting.
func (s *avroJSONWriter) append(dst []byte, t *avroType, depth int) []byte {
	t = s.branch(t)
	if t.mismatch != nil {
		s.keepFirstError(&fieldError{cause: t.mismatch.Error()})
	}
	switch {
	case t.kind == avroArray:
		dst = append(dst, '[')
		start := len(dst)
		for range s.items {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			dst = s.append(dst, t.element, depth+1)
		}
		return append(dst, ']')
	case t.kind == avroMap:
		return s.appendObject(dst, s.mapMembers(t, depth))
	case t.kind == avroRecord && !t.isVariableScaleDecimal():
		return s.appendObject(dst, s.recordMembers(t, depth))
	}
	start := len(dst)
	dst = s.appendScalar(dst, t)
	s.charge(len(dst) - start)
	return dst
}

// charge counts bytes of output against the limit.
func (s *avroJSONWriter) charge(size int) {
	s.bytesLeft -= size
	if s.bytesLeft < 0 {
		s.fail("a value is too large to be read as text")
	}
}

func (s *avroJSONWriter) appendScalar(dst []byte, t *avroType) []byte {
	switch {
	case t.kind == avroNull:
		return append(dst, "null"...)
	case t.kind == avroBoolean:
		return strconv.AppendBool(dst, s.boolean())
	case t.kind == avroInt, t.kind == avroLong:
		return strconv.AppendInt(dst, s.integer(t.kind), 10)
	case t.kind == avroFloat, t.kind == avroDouble:
		return value.AppendJSON(dst, &schema.Type{Kind: floatKindOf(t.kind)}, value.Float(s.float(t.kind)))
	case t.kind == avroEnum:
		symbol, err := s.symbol(t)
		s.keepFirstError(err)
		return value.AppendQuoted(dst, symbol)
	case t.kind == avroString:
		return value.AppendQuoted(dst, s.text())
	case t.kind == avroRecord, t.isBigDecimal(), t.wire.encoding == asBytes:
		return append(dst, formatUnscaled(s.decimal(t, t.wire))...)
	case t.isUUID() && t.size == len(uuid.UUID{}):
		return value.AppendQuoted(dst, s.uuid(t))
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), s.bytes(t)), '"')
}

func (s *avroJSONWriter) text() string {
	v, err := checkedText(s.take(s.long()))
	s.keepFirstError(err)
	return v.S
}

// mapMembers reads a map, and returns the JSON of each value by key.
func (s *avroJSONWriter) mapMembers(t *avroType, depth int) map[string][]byte {
	members := map[string][]byte{}
	for range s.items {
		key := s.text()
		members[key] = s.append(nil, t.element, depth+1)
	}
	return members
}

// recordMembers reads a record, and returns the JSON of each field by name.
func (s *avroJSONWriter) recordMembers(t *avroType, depth int) map[string][]byte {
	if !s.enterRecord(depth) {
		return nil
	}
	members := map[string][]byte{}
	for _, f := range t.fields {
		if f.dropped {
			s.skip(f.typ, depth+1)
		} else {
			members[f.name] = s.append(nil, f.typ, depth+1)
		}
	}
	for _, f := range t.added {
		data, err := f.encodedDefault()
		if err != nil {
			s.keepFirstError(&fieldError{f.name, err.Error()})
			continue
		}
		s.readFrom(data, func() { members[f.name] = s.append(nil, f.typ, depth+1) })
	}
	return members
}

func (s *avroJSONWriter) appendObject(dst []byte, members map[string][]byte) []byte {
	dst = append(dst, '{')
	for i, name := range slices.Sorted(maps.Keys(members)) {
		if i > 0 {
			dst = append(dst, ',')
		}
		s.charge(len(name))
		dst = append(value.AppendQuoted(dst, name), ':')
		dst = append(dst, members[name]...)
	}
	return append(dst, '}')
}
