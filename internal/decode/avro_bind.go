package decode

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"merger/internal/value"
	"merger/schema"
)

// This file binds Avro types to column types. To bind is to choose, once for each schema, a closure that reads one
// value and converts it, so that reading a message needs no further decisions about types. The writer schema is the
// schema that a message was written with. The reader schema is an optional second schema, from the option 'schema',
// that says how the user wants to see the data.

// avroRead reads one Avro value and converts it to a column's type. On an error it returns null. Under the option
// 'ignore-parse-errors' the avroReader is then past the value, so that reading can continue; otherwise its offset is
// undefined.
type avroRead func(*avroReader) (value.Value, error)

// avroBinder compiles the types of one writer schema into avroRead closures, each for one column type. The recursion
// follows the column's type, which is finite, so it ends even for a recursive schema.
type avroBinder struct {
	*jsonOptions
	// bound caches the results of bind.
	bound map[avroBinding]avroRead
}

type avroBinding struct {
	typ    *avroType
	column *schema.Type
}

func newAvroBinder(o *jsonOptions) *avroBinder {
	return &avroBinder{jsonOptions: o, bound: map[avroBinding]avroRead{}}
}

// bind returns the avroRead that reads type t into a column. declared is the encoding that the user has declared for
// the column in a 'field.<name>' option, such as a count of microseconds, or nil.
func (b *avroBinder) bind(t *avroType, column *schema.Type, declared *wireType) avroRead {
	key := avroBinding{t, column}
	if read := b.bound[key]; read != nil {
		return read
	}
	var read avroRead
	if t.mismatch != nil {
		read = bindFailure(t, t.mismatch.Error())
	} else {
		read = b.bindMatching(t, column, declared)
	}
	if read == nil {
		read = bindFailure(t, fmt.Sprintf("cannot read Avro's %s as %s; "+
			"declare the column with the schema's type, or as STRING", t, column.Nullable()))
	}
	b.bound[key] = read
	return read
}

// bindFailure returns an avroRead that skips its value and fails. The failure is delayed until a message has such a
// value, because the type may be a branch of a union that no message uses.
func bindFailure(t *avroType, cause string) avroRead {
	return func(r *avroReader) (value.Value, error) {
		r.skip(t, 0)
		return value.Value{}, &fieldError{cause: cause}
	}
}

// bindMatching is bind for a type that matches the reader schema. It returns nil if the column can hold no value of the
// type.
func (b *avroBinder) bindMatching(t *avroType, column *schema.Type, declared *wireType) avroRead {
	w := t.wire
	if declared != nil && !w.decodes(column) {
		w = declared
	}
	switch t.kind {
	case avroNull:
		return func(*avroReader) (value.Value, error) { return value.Value{}, nil }
	case avroBoolean:
		return bindBoolean(column)
	case avroInt, avroLong:
		return b.bindInteger(t.kind, w, column)
	case avroFloat, avroDouble:
		return bindFloat(t.kind, column)
	case avroBytes, avroString, avroFixed:
		return bindBytes(t, w, column)
	case avroEnum:
		return bindEnum(t, column)
	case avroUnion:
		return b.bindUnion(t, column, declared)
	}
	return b.bindNested(t, column)
}

func (b *avroBinder) bindUnion(t *avroType, column *schema.Type, declared *wireType) avroRead {
	branches := make([]avroRead, len(t.branches))
	for i, branch := range t.branches {
		branches[i] = b.bind(branch, column, declared)
	}
	return func(r *avroReader) (value.Value, error) {
		i := r.index(len(branches))
		if i < 0 {
			return value.Value{}, r.err
		}
		return branches[i](r)
	}
}

// bindNested is bindMatching for a record, an array or a map.
func (b *avroBinder) bindNested(t *avroType, column *schema.Type) avroRead {
	switch k := column.Kind; {
	case t.isVariableScaleDecimal() && t.wire.decodes(column):
		return bindDecimal(t, t.wire, column)
	case k.IsText():
		return bindAsJSON(t)
	case t.kind == avroArray && k == schema.Array:
		return bindArray(b.bind(t.element, column.Member(0), nil))
	case t.kind == avroMap && k == schema.Map:
		return bindMap(b.bind(t.element, column.Member(1), nil))
	case t.kind == avroMap && k == schema.Row:
		return b.bindMapAsRow(t, column)
	case t.kind == avroRecord && k == schema.Row:
		return b.bindRow(t, column)
	case t.kind == avroRecord && k == schema.Map:
		return b.bindRecordAsMap(t, column)
	}
	return nil
}

// nest packs the members of a ROW, an ARRAY or a MAP into one value. Its bytes lie in r.scratch, a buffer that the next
// message reuses.
func (r *avroReader) nest(members []value.Value) value.Value {
	return value.Text(r.scratch.keep(value.AppendNested(r.scratch, members)))
}

func bindArray(element avroRead) avroRead {
	return func(r *avroReader) (value.Value, error) {
		var members []value.Value
		for range r.items {
			v, err := element(r)
			if err != nil {
				if err := r.tolerate(prependPath("["+strconv.Itoa(len(members)+1)+"]", err)); err != nil {
					return value.Value{}, err
				}
			}
			members = append(members, v)
		}
		return r.nest(members), nil
	}
}

// mapKey reads the key of a map's entry.
func (r *avroReader) mapKey() string {
	key, err := checkedText(r.take(r.long()))
	if err != nil {
		r.fail("the key of a map is not UTF-8")
	}
	return key.S
}

// bindMap reads an Avro map into a MAP column. It sorts the keys, because producers write them in any order. If a key
// is repeated, its last value wins.
func bindMap(element avroRead) avroRead {
	return func(r *avroReader) (value.Value, error) {
		entries := map[string]value.Value{}
		for range r.items {
			key := r.mapKey()
			v, err := element(r)
			if err != nil {
				if err := r.tolerate(prependPath("["+value.Excerpt(key)+"]", err)); err != nil {
					return value.Value{}, err
				}
			}
			entries[key] = v
		}
		members := make([]value.Value, 0, 2*len(entries))
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			members = append(members, value.Text(key), entries[key])
		}
		return r.nest(members), nil
	}
}

// bindMapAsRow reads an Avro map into a ROW column, matching the map's keys with the names of the ROW's fields.
func (b *avroBinder) bindMapAsRow(t *avroType, column *schema.Type) avroRead {
	matcher := newNameMatcher(column.Fields)
	reads := make([]avroRead, len(column.Fields))
	for i := range reads {
		reads[i] = b.bind(t.element, column.Member(i), nil)
	}
	return func(r *avroReader) (value.Value, error) {
		var keys []string
		var encoded [][]byte
		for range r.items {
			keys = append(keys, r.mapKey())
			start := r.at
			r.skip(t.element, 0)
			encoded = append(encoded, r.data[start:r.at])
		}
		// Matching needs all the keys, so the values are decoded only now.
		memberOfKey, err := matcher.match(keys)
		if err != nil {
			return value.Value{}, err
		}
		members := make([]value.Value, len(reads))
		for i, member := range memberOfKey {
			if member < 0 {
				continue
			}
			r.readFrom(encoded[i], func() { members[member], err = reads[member](r) })
			if err != nil {
				if err := r.tolerate(prependPath(keys[i], err)); err != nil {
					return value.Value{}, err
				}
			}
		}
		return r.nest(members), nil
	}
}

// bindRow reads an Avro record into a ROW column.
func (b *avroBinder) bindRow(t *avroType, column *schema.Type) avroRead {
	plan := b.planRecord(t, column.Fields, nil)
	return func(r *avroReader) (value.Value, error) {
		members := make([]value.Value, len(column.Fields))
		if err := plan.read(r, members); err != nil {
			return value.Value{}, err
		}
		return r.nest(members), nil
	}
}

// bindRecordAsMap reads an Avro record into a MAP column, whose keys are the names of the record's fields.
func (b *avroBinder) bindRecordAsMap(t *avroType, column *schema.Type) avroRead {
	var fields schema.Fields
	for _, name := range slices.Compact(slices.Sorted(slices.Values(avroFieldNames(t.visibleFields())))) {
		fields = append(fields, schema.Field{Name: name, Type: *column.Member(1)})
	}
	plan := b.planRecord(t, fields, nil)
	return func(r *avroReader) (value.Value, error) {
		values := make([]value.Value, len(fields))
		if err := plan.read(r, values); err != nil {
			return value.Value{}, err
		}
		members := make([]value.Value, 0, 2*len(fields))
		for i, f := range fields {
			members = append(members, value.Text(f.Name), values[i])
		}
		return r.nest(members), nil
	}
}
