package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/schema"
)

// Some table options ask for different results, but merger would ignore them: it does not implement them, or they
// belong to another merge engine (the rule by which the rows of one key are merged). A statement that sets such an
// option is refused. NewTable accepts them, because tables from earlier releases and other engines may have them, and
// must still open.

// readerOptions change which rows Paimon's readers return, or which partitions its expiry deletes. merger does not
// implement them, so the two would disagree.
var readerOptions = []string{
	"scan.fallback-branch", "scan.primary-branch", "scan.fallback-snapshot-branch", "scan.fallback-delta-branch",
	"query-auth.enabled", "partition.timestamp-format.strict",
}

func engineOf(d *schema.Table) string { return cmp.Or(normalised(d.Options[engineKey]), "deduplicate") }

// enginesOf returns the merge engines that use an option, or nil if the option does not depend on the engine.
func enginesOf(key string) []string {
	_, suffix := cutFieldKey(key)
	switch {
	case suffix == sequenceGroupSuffix, strings.HasPrefix(key, "partial-update.remove-record-"):
		return []string{"partial-update"}
	case key == "aggregation.remove-record-on-delete":
		return []string{"aggregation"}
	case key == "fields.default-aggregate-function", suffix != "" && !isColumnMetadata(key):
		return []string{"aggregation", "partial-update"}
	}
	return nil
}

// isColumnMetadata reports whether a key is that of a column's option that does not affect how the column is merged.
func isColumnMetadata(key string) bool {
	_, suffix := cutFieldKey(key)
	return suffix == "stats-mode" || suffix == "default-value"
}

// CheckEffect fails if merger would ignore one of a table's options, although the option asks for different results.
func CheckEffect(d *schema.Table, key string) error {
	text := normalised(d.Options[key])
	if text == "" || text == "false" {
		return nil
	}
	if engines := enginesOf(key); engines != nil && !slices.Contains(engines, engineOf(d)) {
		hint := "set '" + engineKey + "' = '" + strings.Join(engines, "' or '") + "', or remove the option"
		return option.Errorf(key, hint, "has no effect in a table whose '%s' is %s", engineKey, engineOf(d))
	}
	hasChangelog := cmp.Or(normalised(d.Options["changelog-producer"]), "none") != "none"
	rest, isChangelogOption := strings.CutPrefix(key, "changelog.")
	if isChangelogOption && hasChangelog && strings.Contains(rest, "-retained") {
		return option.Errorf(key, "set 'snapshot."+rest+"' in its place",
			"is not supported, since merger deletes a changelog together with its snapshot")
	}
	if slices.Contains(readerOptions, key) {
		return option.Errorf(key, "remove it", "is not supported")
	}
	return nil
}

// Ineffective lists the options of a table that CheckEffect refuses.
func Ineffective(d *schema.Table) []string {
	keys := slices.Sorted(maps.Keys(d.Options))
	return slices.DeleteFunc(keys, func(key string) bool { return CheckEffect(d, key) == nil })
}
