package decode

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"merger/internal/value"
)

// Avro's libraries refuse schemas that Java's readers and the registry accept: names with hyphens, defaults of the
// wrong type, decimals without a precision. Debezium writes all of those, so this parser checks only what decoding
// needs.

// avroKind is an Avro type without its attributes.
type avroKind uint8

const (
	avroNull avroKind = iota
	avroBoolean
	avroInt
	avroLong
	avroFloat
	avroDouble
	avroBytes
	avroString
	avroFixed
	avroEnum
	avroRecord
	avroArray
	avroMap
	avroUnion
)

var avroKindNames = []string{
	"null", "boolean", "int", "long", "float", "double", "bytes", "string",
	"fixed", "enum", "record", "array", "map", "union",
}

func (k avroKind) String() string { return avroKindNames[k] }

func (k avroKind) isNamed() bool { return k == avroFixed || k == avroEnum || k == avroRecord }

// avroType is a part of a schema. Types refer to each other, and may form cycles.
type avroType struct {
	kind avroKind
	// name is the full name of a named type, and aliases are its other names, without their namespaces.
	name    string
	aliases []string
	// logical is the name of the logical type, Avro's or Kafka Connect's, and wire is what it means for a column.
	logical string
	wire    *wire

	size          int
	symbols       []string
	defaultSymbol string
	fields        []avroField
	// element is an array's items, or a map's values.
	element  *avroType
	branches []*avroType

	// These are set by resolution against a reader's schema.

	// mismatch says why the reader cannot take a value of this type.
	mismatch error
	// readerSymbols has the reader's symbol for each of symbols, or "" if there is none.
	readerSymbols []string
	// added has the reader's fields that the writer lacks. They take no bytes of a message.
	added []avroField
}

type avroField struct {
	name    string
	aliases []string
	typ     *avroType
	// fallback is the default, as encoding/json gives it.
	fallback    any
	hasFallback bool
	// dropped marks a field that the reader's schema lacks.
	dropped bool
}

func (t *avroType) String() string { return cmp.Or(t.name, t.kind.String()) }

// alternatives returns a union's branches, or any other type alone.
func (t *avroType) alternatives() []*avroType {
	if t.kind == avroUnion {
		return t.branches
	}
	return []*avroType{t}
}

// soleType returns the only alternative that is not null, or else nil.
func (t *avroType) soleType() *avroType {
	others := slices.DeleteFunc(slices.Clone(t.alternatives()), func(b *avroType) bool { return b.kind == avroNull })
	if len(others) != 1 {
		return nil
	}
	return others[0]
}

// field returns the type of a record's field, or nil.
func (t *avroType) field(name string) *avroType {
	for _, f := range t.fields {
		if f.name == name {
			return f.typ
		}
	}
	return nil
}

// visibleFields returns the fields that a record has for its reader.
func (t *avroType) visibleFields() []avroField {
	return slices.DeleteFunc(slices.Concat(t.fields, t.added), func(f avroField) bool { return f.dropped })
}

func avroFieldNames(fields []avroField) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return names
}

func parseAvroSchema(text string) (*avroType, error) {
	var tree any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, errors.New("it is not JSON")
	}
	return avroNames{}.parse(tree, "")
}

// avroNames holds the named types that have been defined so far, by their full names.
type avroNames map[string]*avroType

// parse reads a type that lies within a namespace.
func (names avroNames) parse(tree any, namespace string) (*avroType, error) {
	switch tree := tree.(type) {
	case string:
		return names.lookUp(tree, namespace)
	case []any:
		return names.parseUnion(tree, namespace)
	case map[string]any:
		return names.parseObject(tree, namespace)
	}
	return nil, errors.New("a type is missing, or is neither a name, a list nor an object")
}

func (names avroNames) lookUp(name, namespace string) (*avroType, error) {
	if kind := slices.Index(avroKindNames[:avroFixed], name); kind >= 0 {
		return &avroType{kind: avroKind(kind), wire: plainWire(name)}, nil
	}
	if t := cmp.Or(names[fullAvroName(name, namespace)], names[name]); t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("the type %s is not defined", value.Excerpt(name))
}

func fullAvroName(name, namespace string) string {
	if strings.Contains(name, ".") || namespace == "" {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func shortAvroName(name string) string { return name[strings.LastIndex(name, ".")+1:] }

func (names avroNames) parseUnion(trees []any, namespace string) (*avroType, error) {
	union := &avroType{kind: avroUnion, wire: &wire{}}
	for _, tree := range trees {
		branch, err := names.parse(tree, namespace)
		if err != nil {
			return nil, err
		}
		if branch.kind == avroUnion {
			return nil, errors.New("a union lies directly within another")
		}
		union.branches = append(union.branches, branch)
	}
	return union, nil
}

func (names avroNames) parseObject(tree map[string]any, namespace string) (*avroType, error) {
	kindName, _ := tree["type"].(string)
	if kindName == "error" {
		kindName = "record"
	}
	kind := slices.Index(avroKindNames[:avroUnion], kindName)
	if kind < 0 {
		return names.parse(tree["type"], namespace)
	}
	t := &avroType{kind: avroKind(kind)}
	t.annotate(tree)
	if t.kind.isNamed() {
		var err error
		namespace, err = names.define(t, tree, namespace)
		if err != nil {
			return nil, err
		}
	}
	var err error
	switch t.kind {
	case avroFixed:
		size, _ := tree["size"].(json.Number)
		t.size, err = strconv.Atoi(string(size))
		if err != nil || t.size < 0 {
			err = fmt.Errorf("the fixed type %s has no size", t)
		}
	case avroEnum:
		t.symbols = stringsOf(tree["symbols"])
		t.defaultSymbol, _ = tree["default"].(string)
	case avroRecord:
		err = names.parseFields(t, tree["fields"], namespace)
	case avroArray:
		t.element, err = names.parse(tree["items"], namespace)
	case avroMap:
		t.element, err = names.parse(tree["values"], namespace)
	}
	return t, err
}

// define names a type, and returns the namespace of the types within it.
func (names avroNames) define(t *avroType, tree map[string]any, namespace string) (string, error) {
	name, _ := tree["name"].(string)
	if name == "" {
		return "", fmt.Errorf("a type of the kind %s has no name", t.kind)
	}
	if own, given := tree["namespace"].(string); given {
		namespace = own
	}
	t.name = fullAvroName(name, namespace)
	for _, alias := range stringsOf(tree["aliases"]) {
		t.aliases = append(t.aliases, shortAvroName(alias))
	}
	names[t.name] = t
	return t.name[:max(0, strings.LastIndex(t.name, "."))], nil
}

func (names avroNames) parseFields(record *avroType, tree any, namespace string) error {
	trees, isList := tree.([]any)
	if !isList {
		return fmt.Errorf("the record %s has no list of fields", record)
	}
	for _, tree := range trees {
		attributes, _ := tree.(map[string]any)
		f := avroField{aliases: stringsOf(attributes["aliases"])}
		f.name, _ = attributes["name"].(string)
		if f.name == "" {
			return fmt.Errorf("a field of the record %s has no name", record)
		}
		f.fallback, f.hasFallback = attributes["default"]
		var err error
		f.typ, err = names.parse(attributes["type"], namespace)
		if err != nil {
			return err
		}
		record.fields = append(record.fields, f)
	}
	return nil
}

func stringsOf(tree any) []string {
	list, _ := tree.([]any)
	texts := make([]string, len(list))
	for i, element := range list {
		texts[i] = fmt.Sprint(element)
	}
	return texts
}

// annotate reads a type's logical type.
func (t *avroType) annotate(tree map[string]any) {
	parameters := map[string]string{"scale": "0", "connect.decimal.precision": fmt.Sprint(tree["precision"])}
	if scale := tree["scale"]; scale != nil {
		parameters["scale"] = fmt.Sprint(scale)
	}
	connect, _ := tree["connect.parameters"].(map[string]any)
	for key, text := range connect {
		parameters[key] = fmt.Sprint(text)
	}
	logicalType, _ := tree["logicalType"].(string)
	connectName, _ := tree["connect.name"].(string)
	t.logical = cmp.Or(logicalType, connectName)
	t.wire = plainWire(t.kind.String()).refine(t.logical, parameters)
	switch {
	case t.isUUID():
		t.wire = plainWire("string")
	case t.isBigDecimal():
		t.wire = &wire{encoding: asScaledBytes, typ: anyDecimal}
	}
}

func (t *avroType) isUUID() bool { return t.kind == avroFixed && t.logical == "uuid" }

func (t *avroType) isBigDecimal() bool { return t.kind == avroBytes && t.logical == "big-decimal" }
