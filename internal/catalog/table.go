package catalog

import (
	"context"
	"maps"
	"path"
	"slices"

	"merger/engine/dataevolution"
	"merger/engine/partialupdate"
	"merger/internal/base/option"
	"merger/internal/catalog/deadletter"
	"merger/internal/catalog/lifecycle"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// Table is a Paimon table whose definition merger has checked, and can write.
type Table struct {
	*paimon.Table
	// Name is the table's name in logs and errors.
	Name string
	// Rules says how an event (an incoming row) is merged into the stored row of its key.
	Rules *partialupdate.Rules
	// Key names the columns by which events are merged: the primary key, or the columns in 'merger.key'. It is empty in
	// an append table.
	Key []string
	// EventKey holds the positions of the columns of Key that are not partition columns. A bucket's events are sorted
	// by them.
	EventKey []int
	// Keyless holds the options of a table without a primary key. It is nil in a table with one.
	Keyless *dataevolution.Options
	// Lifecycle says which tags are created, and which partitions and rows expire, as time passes.
	Lifecycle lifecycle.Policy
	// upgrades caches the results of Upgrade.
	upgrades partialupdate.Upgrades
}

// NewTable checks a definition, which must be stored already, or have got the options that describe merger's files from
// WithLayout. It reads and writes nothing. Its errors are of type *option.Error.
func NewTable(name string, place Place, definition *schema.Table) (*Table, error) {
	kind := kindOf(definition)
	if err := checkDefinition(definition); err != nil {
		return nil, err
	}
	merged := forMerging(definition)
	rules, err := partialupdate.New(merged)
	if err != nil {
		return nil, err
	}
	table, err := paimon.NewTable(place.Store, place.Folder, definition)
	if err != nil {
		return nil, err
	}
	if table.MovesRows {
		rules = rules.WithRowCheck(func() func([]value.Value) error { return newPartitionCheck(table) })
	}
	t := &Table{
		Table: table, Name: name, Rules: rules,
		Key: merged.PrimaryKey, EventKey: merged.Fields.Indexes(merged.SortKey()),
	}
	if err := kind.readFileOptions(t); err != nil {
		return nil, err
	}
	t.Lifecycle, err = lifecycle.Parse(definition)
	if err != nil {
		return nil, err
	}
	if err := checkPartitionNames(table); err != nil {
		return nil, err
	}
	return t, nil
}

// newPartitionCheck returns a function, for one goroutine, that fails if the table's store cannot hold the folder of a
// row's partition. If a table's rows move between partitions, only the merged row tells which folder is needed.
func newPartitionCheck(table *paimon.Table) func(row []value.Value) error {
	router := table.NewRouter()
	return func(row []value.Value) error {
		router.Partition(row)
		return router.CheckPartition()
	}
}

// Place returns the table's folder.
func (t *Table) Place() Place { return Place{t.Store, t.Folder} }

// WithOverrides returns the table with some options changed, for one statement. It ignores the options for which
// CanOverride is false.
func (t *Table) WithOverrides(options map[string]string) (*Table, error) {
	definition := new(*t.Schema)
	definition.Options = maps.Clone(definition.Options)
	for key, text := range options {
		if t.CanOverride(key) {
			definition.Options[key] = text
		}
	}
	return NewTable(t.Name, t.Place(), definition)
}

// CanOverride reports whether a statement that writes the table may override the option.
func (t *Table) CanOverride(key string) bool { return kinds[t.Kind].canOverride(key) }

// Upgrade returns the conversion of rows that were written with an older definition to the table's definition. The
// result is cached, and Upgrade is safe for concurrent use.
func (t *Table) Upgrade(ctx context.Context, olderSchemaID int64) (*partialupdate.Upgrade, error) {
	return t.upgrades.From(olderSchemaID, func() ([]*schema.Table, error) {
		versions, err := t.SchemasFrom(ctx, olderSchemaID)
		for i := range versions {
			versions[i] = forMerging(versions[i])
		}
		return versions, err
	})
}

// NumberFields returns a copy of the columns in which each column, and each field of a ROW, has an id. Ids start at 1.
func NumberFields(fields schema.Fields) schema.Fields { return numberFields(fields, true, new(int)) }

// numberFields assigns the ids after *highest, depth first. The argument areNamed is false for the members of an ARRAY
// or a MAP, which get no ids themselves.
func numberFields(fields []schema.Field, areNamed bool, highest *int) []schema.Field {
	fields = slices.Clone(fields)
	for i := range fields {
		if areNamed {
			*highest++
			fields[i].ID = *highest
		}
		fields[i].Type.Fields = numberFields(fields[i].Type.Fields, fields[i].Type.Kind == schema.Row, highest)
	}
	return fields
}

// DeadLettersAt returns the place of a table's dead-letter table, which holds the input records that the table could
// not take. It is in the same database.
func DeadLettersAt(table Place) Place {
	return Place{table.Store, path.Join(table.Folder, "..", path.Base(table.String())+deadletter.Suffix)}
}

// DeadLetters returns this table's dead-letter table. The caller passes the definitions that are stored at
// DeadLettersAt. If there are none, the result is a table that has yet to be created.
func (t *Table) DeadLetters(stored []*schema.Table) (*Table, error) {
	name := t.Name + deadletter.Suffix
	place := DeadLettersAt(t.Place())
	if len(stored) == 0 {
		definition, _ := WithLayout(deadletter.Definition(t.Schema))
		return NewTable(name, place, definition)
	}
	definition := stored[len(stored)-1]
	if !IsDeadLetters(definition) {
		return nil, option.Errorf("", "give one of the two tables another name",
			"%s is where the dead letters of %s go, but it holds something else", name, t.Name)
	}
	return NewTable(name, place, definition)
}

// IsDeadLetters reports whether a definition has the columns and the key of a dead-letter table.
func IsDeadLetters(d *schema.Table) bool {
	wanted := deadletter.Definition(d)
	wanted.Options = d.Options
	return len(Differences(d, wanted)) == 0
}
