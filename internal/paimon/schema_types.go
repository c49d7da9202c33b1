package paimon

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// A schema file is the JSON file in which Paimon stores one version of a table's definition.

// fieldJSON is a column, or a field of a ROW, in a schema file.
type fieldJSON struct {
	ID          int      `json:"id"`
	Name        string   `json:"name"`
	Type        typeJSON `json:"type"`
	Description string   `json:"description,omitempty"`
	Default     *string  `json:"defaultValue,omitempty"`
}

// typeJSON is a column type in a schema file. A type that is not nested is a JSON string, and a nested type is a
// nestedJSON.
type typeJSON schema.Type

// nestedJSON is an ARRAY, VECTOR, MAP or ROW type in a schema file. Each sets only the fields that it needs.
type nestedJSON struct {
	Type    string      `json:"type"`
	Element *typeJSON   `json:"element,omitempty"`
	Length  int         `json:"length,omitempty"`
	Key     *typeJSON   `json:"key,omitempty"`
	Value   *typeJSON   `json:"value,omitempty"`
	Fields  []fieldJSON `json:"fields,omitempty"`
}

const (
	notNull       = " NOT NULL"
	withLocalZone = " WITH LOCAL TIME ZONE"
)

func (j typeJSON) MarshalJSON() ([]byte, error) {
	t := schema.Type(j)
	suffix := ""
	if t.NotNull {
		suffix = notNull
	}
	nested := nestedJSON{Type: t.Kind.String() + suffix}
	switch t.Kind {
	case schema.Array:
		nested.Element = (*typeJSON)(t.Member(0))
		if t.IsVector() {
			nested.Type = "VECTOR" + suffix
			nested.Length = t.Precision
		}
	case schema.Map:
		nested.Key = (*typeJSON)(t.Member(0))
		nested.Value = (*typeJSON)(t.Member(1))
	case schema.Row:
		nested.Fields = fieldsToJSON(t.Fields)
	case schema.TimestampLTZ:
		return json.Marshal(fmt.Sprintf("TIMESTAMP(%d)%s%s", t.Precision, withLocalZone, suffix))
	default:
		return json.Marshal(t.String())
	}
	return json.Marshal(nested)
}

func (j *typeJSON) UnmarshalJSON(data []byte) error {
	var nested nestedJSON
	isAtomic := json.Unmarshal(data, &nested.Type) == nil
	if !isAtomic {
		if err := json.Unmarshal(data, &nested); err != nil {
			return err
		}
	}
	name, required := strings.CutSuffix(nested.Type, notNull)
	var t schema.Type
	switch {
	case name == "ARRAY" && nested.Element != nil:
		t = schema.ArrayOf(schema.Type(*nested.Element))
	case name == "VECTOR" && nested.Element != nil && nested.Length > 0:
		t = schema.VectorOf(schema.Type(*nested.Element), nested.Length)
	case name == "MAP" && nested.Key != nil && nested.Value != nil:
		t = schema.MapOf(schema.Type(*nested.Key), schema.Type(*nested.Value))
	case name == "ROW" && len(nested.Fields) > 0:
		t = schema.Type{Kind: schema.Row, Fields: fieldsFromJSON(nested.Fields)}
	default:
		t = parseAtomic(name)
		if t.Kind == schema.Null {
			return fmt.Errorf("the column type %s is not supported", name)
		}
	}
	t.NotNull = required
	*j = typeJSON(t)
	return nil
}

// atomicPattern matches a type such as DECIMAL(10, 2). Its groups are the name, precision, scale and time zone suffix.
var atomicPattern = regexp.MustCompile(`^([A-Z]+)(?:\((\d+)(?:, ?(\d+))?\))?(` + withLocalZone + `)?$`)

// parseAtomic parses a type that is not nested. For an unknown type, the result's Kind is schema.Null.
func parseAtomic(text string) schema.Type {
	parts := atomicPattern.FindStringSubmatch(text)
	if parts == nil {
		return schema.Type{}
	}
	name := parts[1]
	hasLocalZone := parts[4] != ""
	var t schema.Type
	t.Precision, _ = strconv.Atoi(parts[2]) // A missing number gives 0.
	t.Scale, _ = strconv.Atoi(parts[3])
	for kind := schema.Boolean; kind <= schema.Timestamp; kind++ {
		if kind.String() == name {
			t.Kind = kind
		}
	}
	switch {
	case name == "STRING":
		t = value.StringType
	case name == "BYTES", name == "BLOB":
		t = schema.Type{Kind: schema.VarBinary, Precision: schema.Unbounded, Blob: name == "BLOB"}
	case hasLocalZone:
		t.Kind = schema.TimestampLTZ
	}
	return t
}

func fieldsToJSON(fields []schema.Field) []fieldJSON {
	out := make([]fieldJSON, len(fields))
	for i, f := range fields {
		out[i] = fieldJSON{f.ID, f.Name, typeJSON(f.Type), f.Comment, f.Default}
	}
	return out
}

func fieldsFromJSON(fields []fieldJSON) []schema.Field {
	out := make([]schema.Field, len(fields))
	for i, f := range fields {
		out[i] = schema.Field{
			ID: f.ID, Name: f.Name, Type: schema.Type(f.Type), Comment: f.Description, Default: f.Default,
		}
	}
	return out
}

// FieldsJSON is a list of columns that is encoded in JSON as in a schema file.
type FieldsJSON schema.Fields

// MarshalJSON implements json.Marshaler.
func (f FieldsJSON) MarshalJSON() ([]byte, error) { return json.Marshal(fieldsToJSON(f)) }

// UnmarshalJSON implements json.Unmarshaler.
func (f *FieldsJSON) UnmarshalJSON(data []byte) error {
	var fields []fieldJSON
	err := json.Unmarshal(data, &fields)
	*f = fieldsFromJSON(fields)
	return err
}
