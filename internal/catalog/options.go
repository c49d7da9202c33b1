package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog/lifecycle"
	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/schema"
)

const (
	defaultBuckets = "8"
	// EvolvedOption is merger's own record of the columns that follow a source's fields. No user writes it.
	EvolvedOption = "merger.evolved-fields"
)

// mergeOptions decide what a table holds, as do those that start with "fields.".
var mergeOptions = strings.Fields(`merge-engine sequence.field sequence.field.sort-order rowkind.field ignore-delete
	ignore-update-before deduplicate.ignore-delete first-row.ignore-delete partial-update.ignore-delete
	partial-update.remove-record-on-delete partial-update.remove-record-on-sequence-group
	aggregation.remove-record-on-delete merger.row-owner merger.tombstone-ttl`)

// fileOptions are the others that merger obeys.
var fileOptions = strings.Fields(`bucket bucket-key bucket-function.type partition.default-name partition.legacy-name
	file.format file.compression target-file-size changelog-producer num-sorted-run.compaction-trigger num-levels
	compaction.max-size-amplification-percent write-only write.compaction-skip deletion-vectors.enabled
	snapshot.num-retained.min snapshot.num-retained.max snapshot.time-retained merger.orphan-age consumer.expiration-time ` + EvolvedOption)

// tuningOptions belong to tables without a key, and a statement may override them.
var tuningOptions = strings.Fields(`target-file-size target-file-row-num file.compression compaction.min.file-num source.split.open-file-cost
	deletion-vector.index-file.target-size dynamic-partition-overwrite global-index.column-update-action
	data-evolution.compaction.split-large-files data-evolution.compaction.large-file-ratio data-evolution.merge-into.file-pruning
	data-evolution.reassign.skip-contiguous-row-count data-evolution.row-id-conflict-rewrite.max-size blob-compaction.enabled
	blob.target-file-size vector.target-file-size sorted-index.records-per-range data-evolution.row-sidecar.enabled`)

// readOptions are those of such tables that a query may override.
var readOptions = strings.Fields(`blob-as-descriptor scalar-index.search-mode data-evolution.row-sidecar.max-selected-rows
	data-evolution.row-sidecar.max-selection-ratio`)

// IsReadOption reports whether an option is one of them.
func IsReadOption(key string) bool { return slices.Contains(readOptions, key) }

// columnOptions decide which files hold a column, and how they are listed.
var columnOptions = []string{
	blobFields, descriptorFields, vectorFields, vectorFormat, nestedFiles, "data-evolution.write-cols-optimization.enabled", "merger.blob-source", paimon.KeyOption,
}

// trackingOptions give a table without a key its row ids and its column files.
var trackingOptions = []string{"row-tracking.enabled", "data-evolution.enabled"}

// keyedOptions are those that a table without a key cannot have, beside the merge options, each with its harmless value.
var keyedOptions = map[string]string{"bucket": "-1", "bucket-key": "", "changelog-producer": "none"}

// unsupported are the options that would change results if they were ignored, each with the one value that is harmless.
var unsupported = map[string]string{
	"primary-key.nullable": "false", "sequence.snapshot-ordering": "false",
	"data-evolution.compaction.rewrite-row-ids": "false",
	"index-file-in-data-file-dir":               "false", "pk-clustering-override": "false", "chain-table.enabled": "false",
	"branch": "main", "type": "table", "manifest.format": "avro", "changelog-producer.ignore-delete": "false",
	"changelog-producer.ignore-update-before": "false",
	"data-file.path-directory":                "", "data-file.external-paths": "", "blob-view-field": "",
}

// unstored are the options that contradict merger's layout, so that Paimon would misread the table or refuse it.
var unstored = []string{"deletion-vectors.bitmap64", "file.format.per.level", "full-compaction.delta-commits", "streaming-read-overwrite"}

// DecidesRows reports whether a table option has a say in what the table holds.
func DecidesRows(key string) bool {
	_, refused := unsupported[key]
	return refused || key == iceberg.StorageKey || slices.Contains(lifecycle.Switches, key) || DecidesMerge(key) ||
		slices.Contains(trackingOptions, key) || slices.Contains(columnOptions, key) || strings.HasPrefix(key, "merger.")
}

// DecidesMerge reports whether an option has a say in how a key's events are merged.
func DecidesMerge(key string) bool {
	return slices.Contains(mergeOptions, key) || strings.HasPrefix(key, "fields.")
}

// Obeys reports whether merger reads a table option.
func Obeys(d *schema.Table, key string) bool {
	return DecidesRows(key) || slices.Contains(fileOptions, key) || slices.Contains(lifecycle.Options, key) || slices.Contains(iceberg.Options, key) ||
		(len(d.PrimaryKey) == 0 && (slices.Contains(tuningOptions, key) || IsReadOption(key) || strings.HasPrefix(key, "deletion-vectors.") || strings.HasSuffix(key, dimensionSuffix)))
}

// checkKeyed refuses an option that belongs to the other kind of table.
func checkKeyed(d *schema.Table, key string) error {
	text := strings.TrimSpace(d.Options[key])
	harmless, needsKey := keyedOptions[key]
	merges := (slices.Contains(mergeOptions, key) && key != "ignore-delete") || (strings.HasPrefix(key, "fields.") && !strings.HasSuffix(key, ".stats-mode"))
	switch {
	case len(d.PrimaryKey) > 0 && slices.Contains(trackingOptions, key) && !strings.EqualFold(text, "false"):
		return option.Errorf(key, "remove it, or the PRIMARY KEY", "is not supported in a table with a primary key")
	case len(d.PrimaryKey) == 0 && ((merges && d.Options[paimon.KeyOption] == "") || (needsKey && !strings.EqualFold(text, harmless))):
		return option.Errorf(key, "add PRIMARY KEY (…) NOT ENFORCED, or remove the option", "is not supported in a table without a primary key")
	}
	return nil
}

func checkOptions(d *schema.Table) error {
	options := d.Options
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if err := checkKeyed(d, key); err != nil {
			return err
		}
		switch harmless, refused := unsupported[key]; {
		case refused && !strings.EqualFold(options[key], harmless):
			return option.Errorf(key, "remove it", "is not supported")
		case refused, key == paimon.IcebergOption, slices.Contains(mergeOptions, key), slices.Contains(fileOptions, key), slices.Contains(columnOptions, key):
		case !slices.Contains(trackingOptions, key) && suggest.Closest(key, trackingOptions) != "":
			return option.Errorf(key, suggest.Hint(key, trackingOptions), "is not an option")
		case suggest.Closest(key, mergeOptions) != "":
			// Paimon would pass over it, and merge by another rule.
			return option.Errorf(key, suggest.Hint(key, mergeOptions), "is not an option")
		case !strings.HasPrefix(key, "fields.") && (strings.HasSuffix(key, "sequence-group") || strings.HasSuffix(key, "aggregate-function")):
			return option.Errorf(key, "the options of a column start with 'fields.'", "is not an option")
		case strings.HasPrefix(key, "merger."):
			return option.Errorf(key, "a table takes 'merger.key', 'merger.row-owner', 'merger.tombstone-ttl', 'merger.orphan-age' and 'merger.blob-source'; the others belong to a source",
				"is not an option of a table")
		}
	}
	return nil
}

// WithLayout returns a definition with the options that merger's files need, and says where they override its own.
func WithLayout(d *schema.Table) (laidOut *schema.Table, overrides []string) {
	laidOut = new(*d)
	options := map[string]string{}
	laidOut.Options = options
	for _, key := range slices.Sorted(maps.Keys(d.Options)) {
		if HoldsSecret(d, key) || (len(d.PrimaryKey) > 0 && slices.Contains(unstored, key)) {
			overrides = append(overrides, fmt.Sprintf("'%s' is not stored", key))
		} else {
			options[key] = d.Options[key]
		}
	}
	is := func(key string, values ...string) bool {
		return slices.Contains(values, strings.ToLower(strings.TrimSpace(options[key])))
	}
	set := func(key, value string) {
		if old, given := options[key]; given && !is(key, value) {
			overrides = append(overrides, fmt.Sprintf("'%s' is stored as '%s', not '%s'", key, value, old))
		}
		options[key] = value
	}
	if kind, given := options[iceberg.StorageKey]; given && is(iceberg.StorageKey, "disabled") {
		delete(options, paimon.IcebergOption)
	} else if given {
		delete(options, iceberg.StorageKey)
		options[paimon.IcebergOption] = kind
		overrides = append(overrides, fmt.Sprintf("'%s' is stored as '%s'", iceberg.StorageKey, paimon.IcebergOption))
	}
	if !is("file.format", "") {
		set("file.format", "parquet")
	}
	if len(d.PrimaryKey) == 0 {
		if !is(paimon.KeyOption, "") {
			set("deletion-vectors.enabled", "true")
			options["target-file-row-num"] = cmp.Or(options["target-file-row-num"], patchedRangeRows)
		}
		return laidOut, overrides
	}
	// Paimon forbids vectors on a first-row table, whose rows never change.
	set("deletion-vectors.enabled", strconv.FormatBool(!is("merge-engine", "first-row")))
	set("num-levels", strconv.Itoa(paimon.Levels))
	if is("bucket", "", "-1", "-2") {
		set("bucket", defaultBuckets)
	}
	if is("changelog-producer", "input", "full-compaction") {
		set("changelog-producer", "lookup")
	}
	return laidOut, overrides
}
