package catalog

import (
	"slices"
	"strconv"

	"merger/internal/base/option"
	"merger/internal/paimon"
	"merger/schema"
)

// defaultBuckets is the number of buckets that a primary-key table gets if it does not set a fixed number.
const defaultBuckets = "8"

// primaryKeyKind is the kind of a table with a PRIMARY KEY.
type primaryKeyKind struct{}

func (primaryKeyKind) operations(bool) []Operation {
	return []Operation{Follow, Rescale, LookUpByKey, Retract}
}

func (primaryKeyKind) describe(d *schema.Table) string {
	return "with " + d.Options["bucket"] + " buckets"
}

func (primaryKeyKind) forMerging(d *schema.Table) *schema.Table { return d }

func (primaryKeyKind) checkKey(d *schema.Table) error {
	if _, isSet := d.Options[paimon.KeyOption]; isSet {
		return errKeyOptionNeedsEvolution()
	}
	return checkKeyColumns(d)
}

func (primaryKeyKind) checkColumn(f schema.Field) error {
	if f.Type.IsVector() {
		return option.Errorf("", "declare it ARRAY",
			"the vector column %s is not supported in a table with a primary key", f.Name)
	}
	return nil
}

func (primaryKeyKind) checkOption(key, value string) error {
	if slices.Contains(evolutionOptions, key) && value != "false" {
		return option.Errorf(key, "remove it, or the PRIMARY KEY", "is not supported in a table with a primary key")
	}
	return nil
}

func (primaryKeyKind) obeys(string) bool { return false }

func (primaryKeyKind) canOverride(string) bool { return false }

// contradictingOptions contradict the files that merger writes for a primary-key table. If they were stored, Paimon
// would misread the table, or refuse to open it.
var contradictingOptions = []string{
	"deletion-vectors.bitmap64", "file.format.per.level", "full-compaction.delta-commits", "streaming-read-overwrite",
}

func (primaryKeyKind) stores(key string) bool { return !slices.Contains(contradictingOptions, key) }

func (primaryKeyKind) setLayoutOptions(options *storedOptions) {
	// Deletion vectors mark the rows of a file that have been replaced or deleted. Paimon forbids them in a first-row
	// table, which keeps the first row of each key and so needs none.
	options.set(deletionVectorsKey, strconv.FormatBool(!options.is(engineKey, "first-row")))
	options.set("num-levels", strconv.Itoa(paimon.Levels))
	// -1 and -2 are Paimon's modes without a fixed number of buckets (dynamic and postponed), which merger does not
	// have.
	if options.is("bucket", "", "-1", "-2") {
		options.set("bucket", defaultBuckets)
	}
	// merger's changelog always has the whole row before and after a change, which is what Paimon calls lookup.
	if options.is("changelog-producer", "input", "full-compaction") {
		options.set("changelog-producer", "lookup")
	}
}

// readFileOptions checks the bucket function. The package paimon has parsed all other options for a primary-key table's
// files.
func (primaryKeyKind) readFileOptions(t *Table) error {
	switch t.Options.BucketFunction {
	case "hive":
		return option.Errorf("bucket-function.type", "use default or mod", "is hive, which is not supported")
	case "mod":
		fields := t.Schema.Fields
		bucketKey := t.Options.BucketKey
		keyType := fields[fields.Index(bucketKey[0])].Type.Kind
		if len(bucketKey) > 1 || (keyType != schema.Int && keyType != schema.BigInt) {
			return option.Errorf("bucket-function.type", "name one INT or BIGINT column in 'bucket-key'",
				"is mod, which needs one INT or BIGINT column")
		}
	}
	return nil
}
