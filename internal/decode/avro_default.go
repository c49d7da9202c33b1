package decode

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"unicode"

	"merger/internal/value"
)

// encodedDefault returns a field's default in Avro's binary encoding, so that the default can be decoded like a value
// in a message. Its errors are worded for a field of the reader schema (the option 'schema') that the message's own
// schema lacks.
func (f *avroField) encodedDefault() ([]byte, error) {
	if !f.hasDefault {
		return nil, errors.New("the writer's schema lacks it, and 'schema' gives it no default")
	}
	const valuesMax = 10_000
	encoder := defaultEncoder{valuesLeft: valuesMax}
	if !encoder.encode(f.typ, f.defaultValue) {
		return nil, fmt.Errorf("the writer's schema lacks it, and its default in 'schema' is no %s", f.typ)
	}
	return encoder.data, nil
}

// defaultEncoder converts a default, which a schema gives as JSON, to Avro's binary encoding. Each encode method
// reports whether the JSON is a valid value of the type.
type defaultEncoder struct {
	data []byte
	// valuesLeft limits the work, because the defaults of a recursive record can refer to each other without end.
	valuesLeft int
}

func (e *defaultEncoder) putLong(n int) { e.data = binary.AppendVarint(e.data, int64(n)) }

func (e *defaultEncoder) putString(text string) {
	e.putLong(len(text))
	e.data = append(e.data, text...)
}

// encode appends the encoding of tree, a value as encoding/json decodes it.
func (e *defaultEncoder) encode(t *avroType, tree any) bool {
	e.valuesLeft--
	if e.valuesLeft < 0 {
		return false
	}
	if t.kind == avroUnion {
		return e.encodeUnion(t, tree)
	}
	switch tree := tree.(type) {
	case bool:
		e.data = append(e.data, byte(value.Bool(tree).N))
		return t.kind == avroBoolean
	case json.Number:
		return e.encodeNumber(t, string(tree))
	case string:
		return e.encodeString(t, tree)
	case []any:
		return t.kind == avroArray && e.encodeArray(t, tree)
	case map[string]any:
		return (t.kind == avroMap && e.encodeMap(t, tree)) || (t.kind == avroRecord && e.encodeRecord(t, tree))
	}
	return t.kind == avroNull
}

// encodeUnion uses the first branch for which the value is valid.
func (e *defaultEncoder) encodeUnion(t *avroType, tree any) bool {
	start := len(e.data)
	for i, branch := range t.branches {
		e.data = e.data[:start]
		e.putLong(i)
		if e.encode(branch, tree) {
			return true
		}
	}
	return false
}

func (e *defaultEncoder) encodeNumber(t *avroType, text string) bool {
	switch t.kind {
	case avroInt, avroLong:
		n, isWhole := parseInt64(text)
		e.data = binary.AppendVarint(e.data, n)
		return isWhole && (t.kind == avroLong || n == int64(int32(n)))
	case avroFloat:
		f, err := strconv.ParseFloat(text, 32)
		e.data = binary.LittleEndian.AppendUint32(e.data, math.Float32bits(float32(f)))
		return err == nil
	case avroDouble:
		f, err := strconv.ParseFloat(text, 64)
		e.data = binary.LittleEndian.AppendUint64(e.data, math.Float64bits(f))
		return err == nil
	}
	return false
}

func (e *defaultEncoder) encodeString(t *avroType, text string) bool {
	switch t.kind {
	case avroString:
		e.putString(text)
		return true
	case avroEnum:
		e.putLong(slices.Index(t.symbols, text))
		return slices.Contains(t.symbols, text)
	case avroFloat, avroDouble:
		return slices.Contains([]string{"NaN", "Infinity", "-Infinity"}, text) && e.encodeNumber(t, text)
	}
	// A schema writes the default of bytes or a fixed as a string with one ISO-8859-1 character for each byte.
	characters := []rune(text)
	if t.kind == avroBytes {
		e.putLong(len(characters))
	}
	for _, c := range characters {
		if c > unicode.MaxLatin1 {
			return false
		}
		e.data = append(e.data, byte(c))
	}
	return t.kind == avroBytes || (t.kind == avroFixed && t.size == len(characters))
}

// encodeArray writes each item as a block of one item. encodeMap does the same.
func (e *defaultEncoder) encodeArray(t *avroType, items []any) bool {
	for _, item := range items {
		e.putLong(1)
		if !e.encode(t.element, item) {
			return false
		}
	}
	e.putLong(0)
	return true
}

func (e *defaultEncoder) encodeMap(t *avroType, entries map[string]any) bool {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		e.putLong(1)
		e.putString(key)
		if !e.encode(t.element, entries[key]) {
			return false
		}
	}
	e.putLong(0)
	return true
}

func (e *defaultEncoder) encodeRecord(t *avroType, members map[string]any) bool {
	for _, f := range t.fields {
		member, given := members[f.name]
		if !given {
			member = f.defaultValue
		}
		if (!given && !f.hasDefault) || !e.encode(f.typ, member) {
			return false
		}
	}
	return true
}
