package decode

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/avro"

	"merger/schema"
)

// avroSchema is a writer's schema.
type avroSchema struct {
	text []byte
	wire *wire
	// raw has no logical types, so the library leaves their values as they were written.
	raw *avro.Schema
}

func parseAvroSchema(text string) (*avroSchema, error) {
	var tree any
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.UseNumber(); decoder.Decode(&tree) != nil {
		return nil, errors.New("it is not JSON, so it is not Avro's")
	}
	s := &avroSchema{text: []byte(text), wire: avroNames{}.wire(tree)}
	stripped, err := json.Marshal(tree)
	if err == nil {
		s.raw, err = avro.Parse(string(stripped))
	}
	return s, err
}

// avroNames holds the named types that have been defined, without their namespaces too.
type avroNames map[string]*wire

// wire reads a part of a schema, and takes its logical types and defaults out.
func (names avroNames) wire(tree any) *wire {
	switch tree := tree.(type) {
	case string:
		return cmp.Or(names[tree], plainWire(tree))
	case []any:
		var branches []*wire
		for _, branch := range tree {
			if branch != "null" {
				branches = append(branches, names.wire(branch))
			}
		}
		if len(branches) == 1 {
			return branches[0]
		}
	case map[string]any:
		return names.complexWire(tree)
	}
	return &wire{}
}

func (names avroNames) complexWire(tree map[string]any) *wire {
	w := new(*names.wire(tree["type"]))
	switch fields, _ := tree["fields"].([]any); {
	case tree["type"] == "array":
		w = nestedWire(schema.Array, []string{"element"}, names.wire(tree["items"]))
	case tree["type"] == "map":
		w = nestedWire(schema.Map, []string{"key", "value"}, plainWire("string"), names.wire(tree["values"]))
	case len(fields) > 0:
		var fieldNames []string
		var members []*wire
		for _, f := range fields {
			field, _ := f.(map[string]any)
			member := new(*names.wire(field["type"]))
			if fallback := field["default"]; fallback != nil {
				member.fallback, _ = json.Marshal(fallback)
			}
			delete(field, "default")
			fieldNames, members = append(fieldNames, fmt.Sprint(field["name"])), append(members, member)
		}
		w = nestedWire(schema.Row, fieldNames, members...)
	}
	parameters := map[string]string{"scale": "0", "connect.decimal.precision": fmt.Sprint(tree["precision"])}
	if scale := tree["scale"]; scale != nil {
		parameters["scale"] = fmt.Sprint(scale)
	}
	connect, _ := tree["connect.parameters"].(map[string]any)
	for key, text := range connect {
		parameters[key] = fmt.Sprint(text)
	}
	w = w.refine(fmt.Sprint(cmp.Or(tree["logicalType"], tree["connect.name"])), parameters)
	delete(tree, "logicalType")
	if name, named := tree["name"].(string); named {
		names[name], names[name[strings.LastIndex(name, ".")+1:]], names[fmt.Sprint(tree["namespace"], ".", name)] = w, w, w
	}
	return w
}
