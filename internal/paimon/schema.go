package paimon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

const schemaVersion = 3

type schemaFile struct {
	Version        int               `json:"version"`
	ID             int64             `json:"id"`
	Fields         []fieldJSON       `json:"fields"`
	HighestFieldID int               `json:"highestFieldId"`
	PartitionKeys  []string          `json:"partitionKeys"`
	PrimaryKeys    []string          `json:"primaryKeys"`
	Options        map[string]string `json:"options"`
	Comment        string            `json:"comment,omitempty"`
	TimeMillis     int64             `json:"timeMillis"`
}

type fieldJSON struct {
	ID          int      `json:"id"`
	Name        string   `json:"name"`
	Type        typeJSON `json:"type"`
	Description string   `json:"description,omitempty"`
	Default     *string  `json:"defaultValue,omitempty"`
}

// typeJSON is a string for an atomic type and an object for a nested one.
type typeJSON schema.Type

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
	if json.Unmarshal(data, &nested.Type) != nil {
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

var atomicPattern = regexp.MustCompile(`^([A-Z]+)(?:\((\d+)(?:, ?(\d+))?\))?(` + withLocalZone + `)?$`)

func parseAtomic(text string) schema.Type {
	parts := atomicPattern.FindStringSubmatch(text)
	if parts == nil {
		return schema.Type{}
	}
	var t schema.Type
	t.Precision, _ = strconv.Atoi(parts[2])
	t.Scale, _ = strconv.Atoi(parts[3])
	for kind := schema.Boolean; kind <= schema.Timestamp; kind++ {
		if kind.String() == parts[1] {
			t.Kind = kind
		}
	}
	switch {
	case parts[1] == "STRING":
		t = value.StringType
	case parts[1] == "BYTES", parts[1] == "BLOB":
		t = schema.Type{Kind: schema.VarBinary, Precision: schema.Unbounded, Blob: parts[1] == "BLOB"}
	case parts[4] != "":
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
		out[i] = schema.Field{ID: f.ID, Name: f.Name, Type: schema.Type(f.Type), Comment: f.Description, Default: f.Default}
	}
	return out
}

// FieldsJSON is fields as a schema file spells them.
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

// WriteSchema stores a version of a definition, or fails with fs.ErrExist if its ID is taken.
func WriteSchema(ctx context.Context, store storage.Store, folder string, definition *schema.Table) error {
	file := schemaFile{
		Version: schemaVersion, ID: definition.ID, Fields: fieldsToJSON(definition.Fields),
		HighestFieldID: definition.Fields.HighestID(),
		PartitionKeys:  append([]string{}, definition.PartitionKeys...),
		PrimaryKeys:    append([]string{}, definition.PrimaryKey...),
		Options:        definition.Options, Comment: definition.Comment, TimeMillis: time.Now().UnixMilli(),
	}
	if definition.ID > 0 {
		// The ids of dropped columns stay taken.
		previous, err := readSchemaFile(ctx, store, folder, definition.ID-1)
		if err != nil {
			return err
		}
		file.HighestFieldID = max(file.HighestFieldID, previous.HighestFieldID)
	}
	data, err := json.MarshalIndent(file, "", "  ")
	if err != nil {
		return err
	}
	return store.Publish(ctx, path.Join(folder, numbered("schema", definition.ID)), data)
}

func readSchemaFile(ctx context.Context, store storage.Store, folder string, id int64) (*schemaFile, error) {
	name := path.Join(folder, numbered("schema", id))
	data, err := storage.ReadFile(ctx, store, name)
	if err != nil {
		return nil, err
	}
	var file schemaFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("read %s: %w", store.Location(name), err)
	}
	return &file, nil
}

func readSchema(ctx context.Context, store storage.Store, folder string, id int64) (*schema.Table, error) {
	file, err := readSchemaFile(ctx, store, folder, id)
	if err != nil {
		return nil, err
	}
	return &schema.Table{
		ID: file.ID, Fields: fieldsFromJSON(file.Fields), PrimaryKey: file.PrimaryKeys, PartitionKeys: file.PartitionKeys,
		Options: file.Options, Comment: file.Comment,
	}, nil
}

// ReadSchemas returns every definition that a table has had, oldest first. A missing table has none.
func ReadSchemas(ctx context.Context, store storage.Store, folder string) ([]*schema.Table, error) {
	ids, err := schemaIDs(ctx, store, folder)
	if err != nil {
		return nil, err
	}
	schemas := make([]*schema.Table, len(ids))
	for i, id := range ids {
		schemas[i], err = readSchema(ctx, store, folder, id)
		if err != nil {
			return nil, err
		}
	}
	return schemas, nil
}

// schemaIDs lists a table's definitions. It does not take a table that has lost them for no table: a new definition
// would be laid over its files.
func schemaIDs(ctx context.Context, store storage.Store, folder string) ([]int64, error) {
	list := func(prefix string) ([]int64, error) {
		names, err := store.List(ctx, path.Join(folder, prefix))
		return numbersIn(names, prefix), err
	}
	if ids, err := list("schema"); len(ids) > 0 || err != nil {
		return ids, err
	}
	if snapshots, err := list("snapshot"); len(snapshots) == 0 || err != nil {
		return nil, err
	}
	// Another process may have created the table between those two listings.
	if ids, err := list("schema"); len(ids) > 0 || err != nil {
		return ids, err
	}
	return nil, fmt.Errorf("%s has snapshots but no schema; restore its folder named schema from a backup, or delete "+
		"the table's whole folder", store.Location(folder))
}

// SchemaAt returns one version of the table's definition.
func (t *Table) SchemaAt(ctx context.Context, id int64) (*schema.Table, error) {
	if id == t.Schema.ID {
		return t.Schema, nil
	}
	if cached, found := t.olderSchemas.Load(id); found {
		return cached.(*schema.Table), nil
	}
	definition, err := readSchema(ctx, t.Store, t.Folder, id)
	if err == nil {
		t.olderSchemas.Store(id, definition)
	}
	return definition, err
}

// HasNewerSchema reports whether the definition has changed since the table was opened.
func (t *Table) HasNewerSchema(ctx context.Context) (bool, error) {
	_, err := t.read(ctx, numbered("schema", t.Schema.ID+1))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// CheckStored fails unless the definition is the table's own, and not just one that a script has planned.
func (t *Table) CheckStored(ctx context.Context) error {
	stored, err := readSchema(ctx, t.Store, t.Folder, t.Schema.ID)
	same := func(a, b schema.Field) bool { return a.ID == b.ID && a.Name == b.Name && a.Type.Equal(b.Type) }
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !slices.EqualFunc(stored.Fields, t.Schema.Fields, same)) {
		return fmt.Errorf("%s does not have the definition that the script gives it; run the job first", t.Location())
	}
	return err
}
