package catalog

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog/lifecycle"
	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/schema"
)

const (
	// EvolvedOption is where merger records the columns that it has added automatically, when a source's records had
	// new fields. Users never set it.
	EvolvedOption = "merger.evolved-fields"

	engineKey          = "merge-engine"
	deletionVectorsKey = "deletion-vectors.enabled"
	dataEvolutionKey   = "data-evolution.enabled"
)

// mergeOptions decide how the events (incoming rows) of a key are merged into its stored row. So do all options that
// start with "fields.".
var mergeOptions = strings.Fields(`
	merge-engine sequence.field sequence.field.sort-order rowkind.field ignore-delete ignore-update-before
	deduplicate.ignore-delete first-row.ignore-delete partial-update.ignore-delete
	partial-update.remove-record-on-delete partial-update.remove-record-on-sequence-group
	aggregation.remove-record-on-delete merger.row-owner merger.tombstone-ttl`)

// fileOptions govern the files of every kind of table: their layout, their compaction and their expiry.
var fileOptions = strings.Fields(`
	bucket bucket-key bucket-function.type partition.default-name partition.legacy-name
	file.format file.compression target-file-size changelog-producer deletion-vectors.enabled
	num-sorted-run.compaction-trigger num-levels compaction.max-size-amplification-percent
	write-only write.compaction-skip snapshot.num-retained.min snapshot.num-retained.max snapshot.time-retained
	merger.orphan-age consumer.expiration-time ` + EvolvedOption)

// tuningOptions tune the writing of a table without a primary key. A statement may override them with a SQL hint, /*+
// OPTIONS(…) */.
var tuningOptions = strings.Fields(`
	target-file-size target-file-row-num file.compression compaction.min.file-num source.split.open-file-cost
	deletion-vector.index-file.target-size dynamic-partition-overwrite global-index.column-update-action
	data-evolution.compaction.split-large-files data-evolution.compaction.large-file-ratio
	data-evolution.merge-into.file-pruning data-evolution.reassign.skip-contiguous-row-count
	data-evolution.row-id-conflict-rewrite.max-size data-evolution.row-sidecar.enabled
	blob-compaction.enabled blob.target-file-size vector.target-file-size sorted-index.records-per-range`)

// readOptions tune the reading of a table without a primary key.
var readOptions = strings.Fields(`
	blob-as-descriptor scalar-index.search-mode
	data-evolution.row-sidecar.max-selected-rows data-evolution.row-sidecar.max-selection-ratio`)

// IsReadOption reports whether a query may override the option with a hint.
func IsReadOption(key string) bool { return slices.Contains(readOptions, key) }

// columnOptions decide which files hold the columns of a data-evolution table, and how manifests list those columns.
var columnOptions = []string{
	blobFieldsKey, descriptorFieldsKey, vectorFieldsKey, vectorFormatKey, nestedFilesKey,
	"data-evolution.write-cols-optimization.enabled", "merger.blob-source", paimon.KeyOption,
}

// evolutionOptions together make a data-evolution table, in which rows have ids and columns can be rewritten
// separately.
var evolutionOptions = []string{"row-tracking.enabled", dataEvolutionKey}

// unsupportedOptions are Paimon options that merger does not implement, and that would change results if merger ignored
// them. Each maps to its one harmless value, which is accepted.
var unsupportedOptions = map[string]string{
	"blob-view-field":                           "",
	"branch":                                    "main",
	"chain-table.enabled":                       "false",
	"changelog-producer.ignore-delete":          "false",
	"changelog-producer.ignore-update-before":   "false",
	"data-evolution.compaction.rewrite-row-ids": "false",
	"data-file.external-paths":                  "",
	"data-file.path-directory":                  "",
	"index-file-in-data-file-dir":               "false",
	"manifest.format":                           "avro",
	"pk-clustering-override":                    "false",
	"primary-key.nullable":                      "false",
	"sequence.snapshot-ordering":                "false",
	"type":                                      "table",
}

// normalised returns an option's value in the form in which keywords are compared: trimmed, and in lower case.
func normalised(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// isIn reports whether any of the lists has the key.
func isIn(key string, lists ...[]string) bool {
	return slices.ContainsFunc(lists, func(list []string) bool { return slices.Contains(list, key) })
}

// AffectsRows reports whether a table option can change which rows the table holds, as opposed to only tuning it.
func AffectsRows(key string) bool {
	_, isUnsupported := unsupportedOptions[key]
	return isUnsupported || AffectsMerge(key) || key == iceberg.StorageKey || strings.HasPrefix(key, "merger.") ||
		isIn(key, lifecycle.Switches, evolutionOptions, columnOptions)
}

// AffectsMerge reports whether a table option can change how the events of a key are merged.
func AffectsMerge(key string) bool {
	return slices.Contains(mergeOptions, key) || strings.HasPrefix(key, "fields.")
}

// Obeys reports whether merger reads an option in a table with this definition. merger stores other options without
// using them.
func Obeys(d *schema.Table, key string) bool {
	return AffectsRows(key) || isIn(key, fileOptions, lifecycle.Options, iceberg.Options) || kindOf(d).obeys(key)
}

// checkOptions refuses the options that are unsupported, that belong to another kind of table, or that look misspelt.
func checkOptions(d *schema.Table) error {
	kind := kindOf(d)
	for _, key := range slices.Sorted(maps.Keys(d.Options)) {
		if err := kind.checkOption(key, normalised(d.Options[key])); err != nil {
			return err
		}
		if err := checkOptionIsKnown(key, d.Options[key]); err != nil {
			return err
		}
	}
	return nil
}

// checkOptionIsKnown refuses an unsupported option, and an unknown option that resembles one that affects rows. Paimon
// would ignore such a misspelling, and silently merge by other rules. Any other unknown option is accepted.
func checkOptionIsKnown(key, text string) error {
	if harmless, isUnsupported := unsupportedOptions[key]; isUnsupported {
		if !strings.EqualFold(text, harmless) {
			return option.Errorf(key, "remove it", "is not supported")
		}
		return nil
	}
	if key == paimon.IcebergOption || isIn(key, mergeOptions, fileOptions, columnOptions, evolutionOptions) {
		return nil
	}
	hasColumnSuffix := strings.HasSuffix(key, sequenceGroupSuffix) || strings.HasSuffix(key, aggregateFunctionSuffix)
	switch {
	case suggest.Closest(key, evolutionOptions) != "":
		return option.Errorf(key, suggest.Hint(key, evolutionOptions), "is not an option")
	case suggest.Closest(key, mergeOptions) != "":
		return option.Errorf(key, suggest.Hint(key, mergeOptions), "is not an option")
	case hasColumnSuffix && !strings.HasPrefix(key, "fields."):
		return option.Errorf(key, "the options of a column start with 'fields.'", "is not an option")
	case strings.HasPrefix(key, "merger."):
		const hint = "a table takes 'merger.key', 'merger.row-owner', 'merger.tombstone-ttl', 'merger.orphan-age' " +
			"and 'merger.blob-source'; the others belong to a source"
		return option.Errorf(key, hint, "is not an option of a table")
	}
	return nil
}
