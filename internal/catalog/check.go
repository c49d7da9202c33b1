package catalog

import (
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/internal/paimon/datafile"
	"merger/schema"
)

// reservedNames are the names of the columns that Paimon's data files and system tables (such as t$row_tracking) add to
// a table's own columns.
var reservedNames = []string{"_SEQUENCE_NUMBER", "_VALUE_KIND", "_LEVEL", "_ROW_ID", "rowkind", datafile.StateColumn}

// checkDefinition returns the first error in a definition's key, columns and options. The packages that parse the
// values of options check those values.
func checkDefinition(d *schema.Table) error {
	for _, check := range []func(*schema.Table) error{
		checkColumnNames, kindOf(d).checkKey, checkPartitionColumns, checkOptions, checkBlobsAndVectors, iceberg.Check,
	} {
		if err := check(d); err != nil {
			return err
		}
	}
	return nil
}

func checkColumnNames(d *schema.Table) error {
	for _, f := range d.Fields {
		if slices.Contains(reservedNames, f.Name) || strings.HasPrefix(f.Name, "_KEY_") {
			return option.Errorf("", "rename it", "the column name %s is reserved for the table's own files", f.Name)
		}
	}
	return nil
}

func checkPartitionColumns(d *schema.Table) error {
	for _, name := range d.PartitionKeys {
		t := d.Fields[d.Fields.Index(name)].Type
		if t.Kind.IsBytes() || t.Kind.IsFloat() || t.Kind.IsNested() {
			return option.Errorf("", "partition by a STRING, an integer or a date",
				"the partition column %s cannot be %s", name, t.Nullable())
		}
	}
	return nil
}

// checkKeyColumns checks the columns in d.PrimaryKey, which must not be empty.
func checkKeyColumns(d *schema.Table) error {
	for _, name := range d.PrimaryKey {
		if t := d.Fields[d.Fields.Index(name)].Type; t.Kind.IsNested() {
			return option.Errorf("", "make its parts columns of their own",
				"the key column %s cannot be %s", name, t.Nullable())
		}
	}
	if len(d.SortKey()) == 0 {
		return option.Errorf("", "add a key column that is no partition column",
			"the primary key has only partition columns")
	}
	return nil
}

// checkPartitionNames refuses a time or timestamp partition column if 'partition.legacy-name' is false. merger formats
// the folder names of such columns only in Paimon's legacy way.
func checkPartitionNames(t *paimon.Table) error {
	if t.Options.LegacyPartitionNames {
		return nil
	}
	fields := t.Schema.Fields
	for _, column := range fields.Indexes(t.Schema.PartitionKeys) {
		if kind := fields[column].Type.Kind; kind.IsTimestamp() || kind == schema.Time {
			return option.Errorf("partition.legacy-name", "remove it, or partition by a DATE or a STRING",
				"cannot be false with the %s partition column %s", kind, fields[column].Name)
		}
	}
	return nil
}
