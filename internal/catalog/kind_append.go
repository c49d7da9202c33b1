package catalog

import (
	"slices"
	"strings"

	"merger/engine/dataevolution"
	"merger/internal/base/option"
	"merger/internal/catalog/lifecycle"
	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/schema"
)

// appendKind is the kind of a table that has neither a PRIMARY KEY nor a 'merger.key'.
type appendKind struct{}

func (appendKind) operations(hasEvolution bool) []Operation {
	operations := []Operation{Overwrite, MergeInto, EditInPlace}
	if hasEvolution {
		operations = append(operations, RowIDProcedures, EditByRowID)
	}
	return operations
}

func (appendKind) describe(*schema.Table) string {
	return "which has no primary key and appends every row"
}

func (appendKind) forMerging(d *schema.Table) *schema.Table { return d }

func (appendKind) checkKey(d *schema.Table) error {
	if _, isSet := d.Options[paimon.KeyOption]; isSet {
		return checkKeyOption(d) // The option is set but empty, which checkKeyOption refuses.
	}
	return nil
}

func (appendKind) checkColumn(schema.Field) error { return nil }

// checkOption refuses the merge options too, because an append table merges nothing. It accepts 'ignore-delete', which
// discards a source's deletes before they reach the table.
func (appendKind) checkOption(key, value string) error {
	isMergeOption := slices.Contains(mergeOptions, key) && key != "ignore-delete"
	isColumnOption := strings.HasPrefix(key, "fields.") && !strings.HasSuffix(key, ".stats-mode")
	if isMergeOption || isColumnOption {
		return errNeedsPrimaryKey(key, removeOptionHint)
	}
	return refusePrimaryKeyOption(key, value)
}

func (appendKind) obeys(key string) bool {
	return isIn(key, tuningOptions, readOptions) ||
		strings.HasPrefix(key, "deletion-vectors.") || strings.HasSuffix(key, dimensionSuffix)
}

func (appendKind) canOverride(key string) bool {
	return slices.Contains(tuningOptions, key) || key == "blob-as-descriptor"
}

func (appendKind) stores(string) bool { return true }

func (appendKind) setLayoutOptions(*storedOptions) {}

func (appendKind) readFileOptions(t *Table) error {
	r := option.NewReader(t.Schema.Options)
	t.Keyless = new(dataevolution.ParseOptions(r, t.Options))
	return r.Err()
}

const removeOptionHint = "remove the option"

// primaryKeyOptions configure what only a primary-key table has: hash buckets and a changelog. Each maps to the value
// that turns the feature off, which every table accepts.
var primaryKeyOptions = map[string]string{"bucket": "-1", "bucket-key": "", "changelog-producer": "none"}

// refusePrimaryKeyOption fails for an option that needs the files of a primary-key table.
func refusePrimaryKeyOption(key, value string) error {
	off, needsPrimaryKey := primaryKeyOptions[key]
	switch {
	case needsPrimaryKey && value != off:
		return errNeedsPrimaryKey(key, removeOptionHint)
	case key == paimon.IcebergOption:
		return errNeedsPrimaryKey(iceberg.StorageKey, removeOptionHint) // Users write the option under this name.
	case key == lifecycle.RowAgeKey && value != "":
		return errNeedsPrimaryKey(key, "use '"+lifecycle.PartitionAgeKey+"'")
	}
	return nil
}

func errNeedsPrimaryKey(key, alternative string) error {
	return option.Errorf(key, "add PRIMARY KEY (…) NOT ENFORCED, or "+alternative,
		"is not supported in a table without a primary key")
}
