package catalog

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"merger/engine/dataevolution"
	"merger/engine/partialupdate"
	"merger/internal/base/option"
	"merger/internal/catalog/deadletter"
	"merger/internal/catalog/lifecycle"
	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/internal/paimon/datafile"
	"merger/schema"
)

// Table is a table that merger can write.
type Table struct {
	*paimon.Table
	// Name is for people.
	Name  string
	Rules *partialupdate.Rules
	// Key is the primary key or the 'merger.key', and EventKey has the places of its columns that order a bucket's events.
	Key      []string
	EventKey []int
	// Keyless is nil if the table has a primary key.
	Keyless   *dataevolution.Options
	Lifecycle lifecycle.Policy
	upgrades  partialupdate.Upgrades
}

// reservedNames are the columns that data files and system tables add.
var reservedNames = []string{"_SEQUENCE_NUMBER", "_VALUE_KIND", "_LEVEL", "_ROW_ID", "rowkind", datafile.StateColumn}

// NewTable checks a definition that has merger's layout. Its errors are of type *option.Error.
func NewTable(name string, place Place, definition *schema.Table) (*Table, error) {
	if err := checkPatched(definition); err != nil {
		return nil, err
	}
	merged := keyed(definition)
	if err := checkColumns(merged); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkOptions(definition), checkDedicated(definition), iceberg.Check(definition)); err != nil {
		return nil, err
	}
	rules, err := partialupdate.New(merged)
	if err != nil {
		return nil, err
	}
	table, err := paimon.NewTable(place.Store, place.Folder, definition)
	if err != nil {
		return nil, err
	}
	t := &Table{Table: table, Name: name, Rules: rules, Key: merged.PrimaryKey, EventKey: merged.Fields.Indexes(merged.SortKey())}
	r := option.NewReader(definition.Options)
	if !table.HasKey() {
		t.Keyless = new(dataevolution.ParseOptions(r, table.Options))
		if r.Err() != nil {
			return nil, r.Err()
		}
	}
	t.Lifecycle, err = lifecycle.Parse(definition)
	if err != nil {
		return nil, err
	}
	return t, checkRouting(table)
}

// Tuned returns the table with some options changed for one statement. Only those that Tunes accepts have an effect.
func (t *Table) Tuned(options map[string]string) (*Table, error) {
	definition := new(*t.Schema)
	definition.Options = maps.Clone(definition.Options)
	for key, text := range options {
		if t.Tunes(key) {
			definition.Options[key] = text
		}
	}
	return NewTable(t.Name, t.Place(), definition)
}

// Tunes reports whether a statement can override an option.
func (t *Table) Tunes(key string) bool {
	return !t.HasKey() && (slices.Contains(tuningOptions, key) || key == "blob-as-descriptor")
}

func checkColumns(d *schema.Table) error {
	for _, f := range d.Fields {
		if slices.Contains(reservedNames, f.Name) || strings.HasPrefix(f.Name, "_KEY_") {
			return option.Errorf("", "rename it", "the column name %s is reserved for the table's own files", f.Name)
		}
	}
	for _, name := range d.PartitionKeys {
		t := d.Fields[d.Fields.Index(name)].Type
		if len(d.PrimaryKey) > 0 && !slices.Contains(d.PrimaryKey, name) {
			return option.Errorf("", "add it to the primary key, or remove it from PARTITIONED BY",
				"the primary key omits the partition column %s, so a key could move between partitions, which is not supported", name)
		} else if t.Kind.IsBytes() || t.Kind.IsFloat() || t.Kind.IsNested() {
			return option.Errorf("", "partition by a STRING, an integer or a date", "the partition column %s cannot be %s", name, t.Nullable())
		}
	}
	for _, name := range d.PrimaryKey {
		if t := d.Fields[d.Fields.Index(name)].Type; t.Kind.IsNested() {
			return option.Errorf("", "make its parts columns of their own", "the key column %s cannot be %s", name, t.Nullable())
		}
	}
	if len(d.PrimaryKey) > 0 && len(d.SortKey()) == 0 {
		return option.Errorf("", "add a key column that is no partition column", "the primary key has only partition columns")
	}
	return nil
}

func checkRouting(t *paimon.Table) error {
	o := &t.Options
	fields := t.Schema.Fields
	isWhole := func(name string) bool {
		return slices.Contains([]schema.Kind{schema.Int, schema.BigInt}, fields[fields.Index(name)].Type.Kind)
	}
	switch {
	case !t.HasKey():
	case o.BucketFunction == "hive":
		return option.Errorf("bucket-function.type", "use default or mod", "is hive, which is not supported")
	case o.BucketFunction == "mod" && (len(o.BucketKey) > 1 || !isWhole(o.BucketKey[0])):
		return option.Errorf("bucket-function.type", "name one in 'bucket-key'", "is mod, which needs one INT or BIGINT column")
	}
	for _, column := range fields.Indexes(t.Schema.PartitionKeys) {
		if k := fields[column].Type.Kind; !o.LegacyPartitionNames && (k.IsTimestamp() || k == schema.Time) {
			return option.Errorf("partition.legacy-name", "remove it, or partition by a DATE or a STRING",
				"cannot be false with the %s partition column %s", k, fields[column].Name)
		}
	}
	return nil
}

// NumberFields gives ids, from 1, to columns and to the fields of their ROWs.
func NumberFields(fields schema.Fields) schema.Fields { return numberFields(fields, true, new(int)) }

func numberFields(fields []schema.Field, named bool, highest *int) []schema.Field {
	fields = slices.Clone(fields)
	for i := range fields {
		if named {
			*highest++
			fields[i].ID = *highest
		}
		fields[i].Type.Fields = numberFields(fields[i].Type.Fields, fields[i].Type.Kind == schema.Row, highest)
	}
	return fields
}

// Place returns where the table is.
func (t *Table) Place() Place { return Place{t.Store, t.Folder} }

// DeadLettersAt returns the place of a table's dead letters, which is beside it.
func DeadLettersAt(table Place) Place {
	return Place{table.Store, path.Join(table.Folder, "..", path.Base(table.String())+deadletter.Suffix)}
}

// DeadLetters returns the table of this one's dead letters, given the definitions that are stored in its place.
func (t *Table) DeadLetters(stored []*schema.Table) (*Table, error) {
	name := t.Name + deadletter.Suffix
	place := DeadLettersAt(t.Place())
	definition, _ := WithLayout(deadletter.Definition(t.Schema))
	if len(stored) > 0 {
		definition = stored[len(stored)-1]
		if !IsDeadLetters(definition) {
			return nil, option.Errorf("", "give one of the two tables another name", "%s is where the dead letters of %s go, but it holds something else", name, t.Name)
		}
	}
	return NewTable(name, place, definition)
}

// IsDeadLetters reports whether a definition is that of dead letters.
func IsDeadLetters(d *schema.Table) bool {
	wanted := deadletter.Definition(d)
	wanted.Options = d.Options
	return len(Differences(d, wanted)) == 0
}
