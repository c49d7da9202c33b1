package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/schema"
)

// Released tables, and those of other engines, may hold options that have no effect here. Such a table must still open,
// so these options are refused where a statement gives them, and not by NewTable.

const engineKey = "merge-engine"

// readersOptions would give Paimon's readers, or its expiry, other rows than merger's.
var readersOptions = []string{
	"scan.fallback-branch", "scan.primary-branch", "scan.fallback-snapshot-branch", "scan.fallback-delta-branch",
	"query-auth.enabled", "partition.timestamp-format.strict",
}

func normalised(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func engineOf(d *schema.Table) string { return cmp.Or(normalised(d.Options[engineKey]), "deduplicate") }

// enginesOf returns the merge engines that obey an option, or nil if it belongs to no engine in particular.
func enginesOf(key string) []string {
	_, suffix := cutFieldKey(key)
	switch {
	case suffix == groupSuffix, strings.HasPrefix(key, "partial-update.remove-record-"):
		return []string{"partial-update"}
	case key == "aggregation.remove-record-on-delete":
		return []string{"aggregation"}
	case key == "fields.default-aggregate-function", suffix != "" && !isColumnNote(key):
		return []string{"aggregation", "partial-update"}
	}
	return nil
}

// isColumnNote reports whether an option of a column has no say in how the column is merged.
func isColumnNote(key string) bool {
	_, suffix := cutFieldKey(key)
	return suffix == "stats-mode" || suffix == "default-value"
}

// CheckEffect fails if an option of a table would be passed over, although it asks for other results.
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
	if rest, found := strings.CutPrefix(key, "changelog."); found && hasChangelog && strings.Contains(rest, "-retained") {
		return option.Errorf(key, "set 'snapshot."+rest+"' in its place",
			"is not supported, since merger deletes a changelog together with its snapshot")
	}
	if slices.Contains(readersOptions, key) {
		return option.Errorf(key, "remove it", "is not supported")
	}
	return nil
}

// Ineffective lists the options of a table that CheckEffect refuses.
func Ineffective(d *schema.Table) []string {
	keys := slices.Sorted(maps.Keys(d.Options))
	return slices.DeleteFunc(keys, func(key string) bool { return CheckEffect(d, key) == nil })
}
