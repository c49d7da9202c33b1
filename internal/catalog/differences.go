package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/internal/paimon"
	"merger/schema"
)

// Differences describes how a stored definition differs from a wanted one, in phrases about the stored table such as
// "it has no column price". Comments, default values and secret options are ignored.
func Differences(stored, wanted *schema.Table) (differences []string) {
	add := func(format string, args ...any) { differences = append(differences, fmt.Sprintf(format, args...)) }
	for _, f := range wanted.Fields {
		at := stored.Fields.Index(f.Name)
		switch {
		case at < 0:
			add("it has no column %s", f.Name)
		case !stored.Fields[at].Type.Equal(f.Type):
			add("its column %s is %s", f.Name, stored.Fields[at].Type)
		}
	}
	if names := stored.Fields.Names(); len(differences) == 0 && !slices.Equal(names, wanted.Fields.Names()) {
		add("its columns are %s", strings.Join(names, ", "))
	}
	if !slices.Equal(stored.PrimaryKey, wanted.PrimaryKey) {
		add("its primary key is (%s)", strings.Join(stored.PrimaryKey, ", "))
	}
	if !slices.Equal(stored.PartitionKeys, wanted.PartitionKeys) {
		add("it is partitioned by (%s)", strings.Join(stored.PartitionKeys, ", "))
	}
	for _, key := range DifferingOptions(stored, wanted) {
		if text, isStored := stored.Options[key]; isStored {
			add("its '%s' is '%s'", key, text)
		} else {
			add("it has no '%s'", key)
		}
	}
	return differences
}

// DifferingOptions lists the options that only one of two definitions has, or that they give different values. It
// leaves out secrets, and EvolvedOption, which merger sets by itself.
func DifferingOptions(stored, wanted *schema.Table) []string {
	all := map[string]string{}
	maps.Copy(all, wanted.Options)
	maps.Copy(all, stored.Options)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool {
		have, isStored := stored.Options[key]
		want, isWanted := wanted.Options[key]
		return key == EvolvedOption || HoldsSecret(stored, key) || (isStored == isWanted && have == want)
	})
}

// RowRules returns a copy of a definition that has only the options that affect how rows are merged, each in a
// canonical form. If the RowRules of two definitions have no Differences, the same INSERT gives the same rows in both
// tables.
func RowRules(d *schema.Table) *schema.Table {
	rules := new(*d)
	rules.Options = map[string]string{}
	for key, text := range d.Options {
		affectsRows := (AffectsMerge(key) || key == paimon.KeyOption) && !isColumnMetadata(key)
		if !affectsRows || CheckEffect(d, key) != nil {
			continue
		}
		if canonical, isDefault := canonicalValue(key, text); !isDefault {
			rules.Options[key] = canonical
		}
	}
	return rules
}

// canonicalValue returns the value of a merge option in a form that is the same for all values with the same meaning.
func canonicalValue(key, text string) (canonical string, isDefault bool) {
	_, suffix := cutFieldKey(key)
	switch {
	case suffix == "list-agg-delimiter":
		return text, false // Spaces and letter case matter here.
	case suffix == sequenceGroupSuffix:
		return strings.Join(slices.Sorted(slices.Values(splitNames(text))), ","), false
	case slices.Contains(columnListOptions, key), slices.Contains(memberListSuffixes, suffix):
		return strings.Join(splitNames(text), ","), false
	}
	canonical = normalised(text)
	return canonical, slices.Contains([]string{"false", "deduplicate", "ascending"}, canonical)
}
