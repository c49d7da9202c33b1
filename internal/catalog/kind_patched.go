package catalog

import (
	"cmp"
	"slices"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/paimon"
	"merger/schema"
)

// patchedRangeRows is the default number of rows in a row range of a patched table: a run of consecutive rows that
// share their files. It is small, because changing one row rewrites the changed columns for the row's whole range.
const patchedRangeRows = "16384"

// patchedKind is the kind of a data-evolution table with a 'merger.key'. Data evolution is the Paimon feature that
// gives rows ids, and lets columns be rewritten separately. The table's files are those of an append table, which has
// no key. But merger merges incoming rows into the stored rows by 'merger.key', with the same rules as in a primary-key
// table.
type patchedKind struct{ appendKind }

func (patchedKind) operations(bool) []Operation { return []Operation{LookUpByKey, RowIDProcedures} }

func (patchedKind) describe(d *schema.Table) string {
	return "whose columns are patched by " + d.Options[paimon.KeyOption]
}

// forMerging returns a copy of the definition in which the columns of 'merger.key' are the primary key, and are NOT
// NULL.
func (patchedKind) forMerging(d *schema.Table) *schema.Table {
	d = new(*d)
	d.PrimaryKey = splitNames(d.Options[paimon.KeyOption])
	d.Fields = slices.Clone(d.Fields)
	for i, f := range d.Fields {
		if slices.Contains(d.PrimaryKey, f.Name) {
			d.Fields[i].Type.NotNull = true
		}
	}
	return d
}

func (k patchedKind) checkKey(d *schema.Table) error {
	if err := checkKeyOption(d); err != nil {
		return err
	}
	if err := checkBlobsAreNotAggregated(d); err != nil {
		return err
	}
	merged := k.forMerging(d)
	for _, name := range d.PartitionKeys {
		if !slices.Contains(merged.PrimaryKey, name) {
			const hint = "add it to the key, remove it from PARTITIONED BY, or use a PRIMARY KEY"
			return option.Errorf(paimon.KeyOption, hint,
				"omits the partition column %s, but a data-evolution table cannot move rows between partitions", name)
		}
	}
	return checkKeyColumns(merged)
}

func (patchedKind) checkOption(key, value string) error { return refusePrimaryKeyOption(key, value) }

func (patchedKind) setLayoutOptions(options *storedOptions) {
	const rangeRowsKey = "target-file-row-num"
	options.set(deletionVectorsKey, "true")
	options.values[rangeRowsKey] = cmp.Or(options.values[rangeRowsKey], patchedRangeRows)
}

func errKeyOptionNeedsEvolution() error {
	return option.Errorf(paimon.KeyOption, "leave out the PRIMARY KEY, and "+enableEvolutionHint,
		"needs a data-evolution table")
}

// checkKeyOption checks the columns that 'merger.key' names, and the options that it depends on.
func checkKeyOption(d *schema.Table) error {
	if !option.NewReader(d.Options).Bool(dataEvolutionKey) {
		return errKeyOptionNeedsEvolution()
	}
	if engineOf(d) == "first-row" {
		return option.Errorf(engineKey, "use a table with a PRIMARY KEY",
			"cannot be first-row with '%s', since Paimon forbids deletion vectors then", paimon.KeyOption)
	}
	key := splitNames(d.Options[paimon.KeyOption])
	for i, name := range key {
		switch at := d.Fields.Index(name); {
		case at < 0:
			hint := suggest.Hint(name, d.Fields.Names())
			return option.Errorf(paimon.KeyOption, hint, "names %q, which is no column", name)
		case slices.Index(key, name) < i:
			return option.Errorf(paimon.KeyOption, "list it once", "names %s twice", name)
		case d.Fields[at].Type.Blob:
			return option.Errorf(paimon.KeyOption, "make the key an id or a hash of the blob",
				"names the blob column %s", name)
		}
	}
	return nil
}

// checkBlobsAreNotAggregated refuses an aggregate function on a BLOB column. The merge sees only a descriptor, which
// says where the stored blob is, and not the blob's bytes.
func checkBlobsAreNotAggregated(d *schema.Table) error {
	for _, f := range d.Fields {
		if !f.Type.HasBlob() {
			continue
		}
		ownKey := fieldKey([]string{f.Name}, aggregateFunctionSuffix)
		for _, key := range []string{ownKey, "fields.default-aggregate-function"} {
			if _, isSet := d.Options[key]; isSet {
				return option.Errorf(key, "name the functions of the other columns one by one",
					"cannot apply to the blob column %s", f.Name)
			}
		}
	}
	return nil
}
