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

// parseAvroSchema parses the JSON text of a schema.
//
// merger has its own parser because Go's Avro libraries reject schemas that Java's Avro library and Confluent's schema
// registry accept: names with hyphens, defaults of the wrong type, and decimals without a precision. Debezium writes
// all of these. This parser checks only what decoding needs.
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

// parse parses a type from its decoded JSON. namespace is that of the enclosing named type.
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

// lookUp returns a primitive type, or a named type that was defined earlier.
func (names avroNames) lookUp(name, namespace string) (*avroType, error) {
	if kind := slices.Index(avroKindNames[:avroFixed], name); kind >= 0 {
		return &avroType{kind: avroKind(kind), wire: primitiveWireType(name)}, nil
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
	union := &avroType{kind: avroUnion, wire: &wireType{}}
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
	t.readLogicalType(tree)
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

// define gives a named type its name and registers it. It returns the namespace for the types nested in it.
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
		f.defaultValue, f.hasDefault = attributes["default"]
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

// readLogicalType sets the name of the logical type (t.logical) and how its values are encoded (t.wire) from a type's
// attributes.
func (t *avroType) readLogicalType(tree map[string]any) {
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
	t.wire = primitiveWireType(t.kind.String()).withLogicalType(t.logical, parameters)
	switch {
	case t.isUUID():
		t.wire = primitiveWireType("string")
	case t.isBigDecimal():
		t.wire = &wireType{encoding: asScaledBytes, typ: anyDecimal}
	}
}
