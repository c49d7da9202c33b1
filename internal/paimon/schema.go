package paimon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"merger/internal/storage"
	"merger/schema"
)

const schemaVersion = 3

// Paimon refuses to read a table that has the option sequenceOption and a primary key that omits a partition column.
// The schema files of such a table therefore have that option under the name storedSequenceOption. Paimon's readers do
// not need it, since merger writes only merged rows.
const (
	sequenceOption       = "sequence.field"
	storedSequenceOption = "merger.sequence.field"
)

// withKeyRenamed returns options in which one key has another name. It leaves the given map as it is.
func withKeyRenamed(options map[string]string, from, to string) map[string]string {
	text, isSet := options[from]
	if !isSet {
		return options
	}
	options = maps.Clone(options)
	delete(options, from)
	options[to] = text
	return options
}

// schemaFile is the JSON of a file in the table's schema folder.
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

// WriteSchema stores a version of a table's definition. It fails with fs.ErrExist if a version with that ID exists.
func WriteSchema(ctx context.Context, store storage.Store, folder string, definition *schema.Table) error {
	file := schemaFile{
		Version: schemaVersion, ID: definition.ID, Fields: fieldsToJSON(definition.Fields),
		HighestFieldID: definition.Fields.HighestID(),
		PartitionKeys:  append([]string{}, definition.PartitionKeys...),
		PrimaryKeys:    append([]string{}, definition.PrimaryKey...),
		Options:        definition.Options, Comment: definition.Comment, TimeMillis: time.Now().UnixMilli(),
	}
	if movesRows(definition) {
		file.Options = withKeyRenamed(file.Options, sequenceOption, storedSequenceOption)
	}
	if definition.ID > 0 {
		// The field id of a dropped column must never be used again, so the highest id never falls.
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
		ID: file.ID, Fields: fieldsFromJSON(file.Fields),
		PrimaryKey: file.PrimaryKeys, PartitionKeys: file.PartitionKeys, Comment: file.Comment,
		Options: withKeyRenamed(file.Options, storedSequenceOption, sequenceOption),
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

// schemaIDs lists the ids of a table's definitions. It fails if the folder has snapshots, the files that commits
// create, but no definitions. Reporting such a table as missing would let CREATE TABLE put a new definition on top of
// the old data files.
func schemaIDs(ctx context.Context, store storage.Store, folder string) ([]int64, error) {
	list := func(prefix string) ([]int64, error) {
		names, err := store.List(ctx, path.Join(folder, prefix))
		return numbersIn(names, prefix), err
	}
	if ids, err := list("schema"); len(ids) > 0 || err != nil {
		return ids, err
	}
	renaming, err := ReadRenaming(ctx, store, folder)
	if err != nil {
		return nil, err
	}
	if renaming != (Renaming{}) {
		return nil, renaming.Err(store.Location(folder))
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

// SchemaAt returns the version of the table's definition that has the given id.
func (t *Table) SchemaAt(ctx context.Context, id int64) (*schema.Table, error) {
	if id == t.Schema.ID {
		return t.Schema, nil
	}
	if cached, found := t.olderSchemas.Load(id); found {
		return cached.(*schema.Table), nil
	}
	definition, err := readSchema(ctx, t.Store, t.Folder, id)
	if err != nil {
		return nil, err
	}
	t.olderSchemas.Store(id, definition)
	return definition, nil
}

// HasNewerSchema reports whether the definition has changed since the table was opened.
func (t *Table) HasNewerSchema(ctx context.Context) (bool, error) {
	_, err := t.read(ctx, numbered("schema", t.Schema.ID+1))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// ErrNotStored is wrapped by the error of CheckStored.
var ErrNotStored = errors.New("does not have the definition that the script gives it")

// CheckStored fails unless the table is stored with the columns of t.Schema. That may not be so if t.Schema was taken
// from a SQL script whose CREATE TABLE or ALTER TABLE has not been run yet.
func (t *Table) CheckStored(ctx context.Context) error {
	stored, err := readSchema(ctx, t.Store, t.Folder, t.Schema.ID)
	same := func(a, b schema.Field) bool { return a.ID == b.ID && a.Name == b.Name && a.Type.Equal(b.Type) }
	differs := err == nil && !slices.EqualFunc(stored.Fields, t.Schema.Fields, same)
	if differs || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s %w; run the job first", t.Location(), ErrNotStored)
	}
	return err
}
