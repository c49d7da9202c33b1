package decode

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

// A source's key identifies the database row that a change is about. The source either declares it as its PRIMARY KEY,
// or learns it from each message. A learned key may have fields that the source does not declare as columns.
//
// A decoder sets Change.Key. Its caller then takes the key's values from the row, and asks the decoder only for those
// that the row lacks.

// ChangeDecoder is the Decoder of a change-data-capture format. AppendTableName and ReadKey describe the change that
// Decode is emitting, so they may be called only from the function emit.
type ChangeDecoder interface {
	Decoder
	// UseRecord sets the record whose value is the next message. The record's key and headers may give the row's key.
	UseRecord(*source.Record)
	// AppendTableName appends the name of the change's database table, after those of its database and schema if the
	// message has them.
	AppendTableName(dst []byte) []byte
	// ReadKey replaces the nulls in values, which has an entry for each field of Change.Key, with what one place in the
	// record says about those fields. It reports whether the record has that place.
	ReadKey(place KeyPlace, values []value.Value) (found bool, err error)
}

// KeyPlace is a part of a record that may hold values of a key.
type KeyPlace uint8

const (
	// InRecordKey is the key of Debezium's Kafka record.
	InRecordKey KeyPlace = iota
	// InRow is the row that Change.Row was decoded from. It gives only the fields that the source does not declare.
	InRow
	// InOldRow is the old row of an update. It too gives only the fields that the source does not declare.
	InOldRow
	// InHeader is the header that Debezium puts on both halves of a change of the key. The delete's header has the
	// row's next key, and the insert's has its former key.
	InHeader
)

// KeySpec says how a format finds the key of a source's rows.
type KeySpec struct {
	// Columns are all physical columns of the source, including those that only the Kafka record's key fills.
	Columns schema.Fields
	// OtherNames is like Spec.OtherNames, for Columns.
	OtherNames [][]string
	// Declared is the source's PRIMARY KEY, or nil.
	Declared *SourceKey
}

func (s *KeySpec) otherNamesOf(column int) []string {
	if column < 0 || s.OtherNames == nil {
		return nil
	}
	return s.OtherNames[column]
}

// DeclaredKey describes the PRIMARY KEY of a source, given the indexes of the key's columns.
func DeclaredKey(columns schema.Fields, indexes []int) *SourceKey {
	fields := make(schema.Fields, len(indexes))
	for i, column := range indexes {
		fields[i] = columns[column]
	}
	return newSourceKey(fields, indexes, "its PRIMARY KEY")
}

// newSourceKey sorts the fields of a key by name, and drops repeated ones. Letter case counts last, so that the order
// stays the same if the source later declares a field in another case.
func newSourceKey(fields schema.Fields, columns []int, origin string) *SourceKey {
	names := slices.SortedFunc(slices.Values(fields.Names()), func(a, b string) int {
		return cmp.Or(cmp.Compare(strings.ToLower(a), strings.ToLower(b)), cmp.Compare(a, b))
	})
	key := &SourceKey{Origin: origin}
	for _, i := range fields.Indexes(slices.Compact(names)) {
		field := fields[i]
		if field.Type.Kind.IsNested() {
			// value.AppendKey takes no nested type, so such a value counts as the bytes that encode it.
			field.Type = value.BytesType
		}
		key.Fields = append(key.Fields, field)
		key.Columns = append(key.Columns, columns[i])
	}
	return key
}

// learnedKeysMax is the number of keys that a keyCatalog holds. A full catalog is emptied.
const learnedKeysMax = 1024

// keyCatalog holds the keys that the decoders of one source have learned, so that equal keys are the same pointer.
// Goroutines may share it.
type keyCatalog struct {
	KeySpec
	matcher nameMatcher
	// origin is the SourceKey.Origin of the learned keys.
	origin string

	mutex sync.Mutex
	// learned holds the keys by a text that lists their fields.
	learned map[string]*SourceKey
}

func newKeyCatalog(spec *Spec, origin string) *keyCatalog {
	row := Spec{Fields: spec.Key.Columns, OtherNames: spec.Key.OtherNames}
	return &keyCatalog{
		KeySpec: spec.Key,
		matcher: row.matcher(),
		origin:  origin,
		learned: map[string]*SourceKey{},
	}
}

// keyOf returns the key whose fields have the given names in a message. isInteger says whether a field is an integer.
func (c *keyCatalog) keyOf(names []string, isInteger func(name string) bool) *SourceKey {
	// Ambiguous names are reported when the row's fields are matched.
	columns, _ := c.matcher.match(names)
	fields := make(schema.Fields, len(names))
	for i, name := range names {
		switch {
		case columns[i] >= 0:
			fields[i] = c.Columns[columns[i]]
		case isInteger(name):
			fields[i] = schema.Field{Name: name, Type: schema.Type{Kind: schema.BigInt}}
		default:
			fields[i] = schema.Field{Name: name, Type: value.StringType}
		}
	}
	key := newSourceKey(fields, columns, c.origin)
	var text []byte
	for _, f := range key.Fields {
		text = fmt.Appendf(text, "%q %s,", f.Name, f.Type)
	}

	c.mutex.Lock()
	defer c.mutex.Unlock()
	if known := c.learned[string(text)]; known != nil {
		return known
	}
	if len(c.learned) == learnedKeysMax {
		clear(c.learned)
	}
	c.learned[string(text)] = key
	return key
}

// keyLearner remembers the key of one decoder's latest message, which the next message nearly always repeats.
type keyLearner struct {
	*keyCatalog
	lastNames []string
	lastKey   *SourceKey
}

// learn is like keyOf, but quick for a repeated key. It returns nil if there are no names.
func (l *keyLearner) learn(names []string, isInteger func(name string) bool) *SourceKey {
	if len(names) == 0 {
		return nil
	}
	if slices.Equal(names, l.lastNames) && l.lastKey.hasTypes(isInteger) {
		return l.lastKey
	}
	l.lastNames = l.lastNames[:0]
	for _, name := range names {
		l.lastNames = append(l.lastNames, strings.Clone(name))
	}
	l.lastKey = l.keyOf(l.lastNames, isInteger)
	return l.lastKey
}

// hasTypes reports whether each undeclared field of the key is a BIGINT exactly if isInteger says so.
func (k *SourceKey) hasTypes(isInteger func(name string) bool) bool {
	for i, column := range k.Columns {
		if column < 0 && isInteger(k.Fields[i].Name) != (k.Fields[i].Type.Kind == schema.BigInt) {
			return false
		}
	}
	return true
}

// kafkaKey returns the key of a Kafka record. It returns nil for a record of a file, and for no record.
func kafkaKey(record *source.Record) []byte {
	if record == nil || record.Kafka == nil {
		return nil
	}
	return record.Kafka.Key
}

// kafkaHeader returns the value of a record's last header with the given name, or nil.
func kafkaHeader(record *source.Record, name string) (last []byte) {
	if record == nil || record.Kafka == nil {
		return nil
	}
	for i := range record.Kafka.Headers {
		if header := &record.Kafka.Headers[i]; header.Key == name {
			last = header.Value
		}
	}
	return last
}
