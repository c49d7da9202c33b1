package catalog

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/catalog/lifecycle"
	"merger/schema"
)

const groupSuffix = "sequence-group"

// Paimon stores the names of columns in options, so they must follow a column that is renamed or dropped.
var (
	// columnLists are the options whose values name columns.
	columnLists = strings.Fields("bucket-key sequence.field rowkind.field partial-update.remove-record-on-sequence-group merger.row-owner merger.key " + lifecycle.TimeFieldKey)
	// memberLists are the options of a column whose values name the fields of its nested rows.
	memberLists = strings.Fields("nested-key nested-sequence-field ts-field")
	// fixedOptions decide where stored rows lie, or what their hidden state says.
	fixedOptions = strings.Fields(`merge-engine bucket-key bucket-function.type partition.default-name partition.legacy-name
		rowkind.field sequence.field.sort-order merger.row-owner partial-update.remove-record-on-sequence-group
		partial-update.remove-record-on-delete aggregation.remove-record-on-delete row-tracking.enabled data-evolution.enabled
		vector.file.format merger.key`)
)

// cutFieldKey splits 'fields.a,b.suffix'. Any other key has no names.
func cutFieldKey(key string) (names []string, suffix string) {
	rest, found := strings.CutPrefix(key, "fields.")
	if list, suffix, dotted := strings.Cut(rest, "."); found && dotted {
		return splitNames(list), suffix
	}
	return nil, ""
}

func fieldKey(names []string, suffix string) string {
	return "fields." + strings.Join(names, ",") + "." + suffix
}

func splitNames(list string) []string {
	names := strings.Split(list, ",")
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	return names
}

func renamed(names []string, from, to string) []string {
	if at := slices.Index(names, from); at >= 0 {
		names[at] = to
	}
	return names
}

func (e *Edit) renameInOptions(path []string, name string) {
	old := path[len(path)-1]
	options := map[string]string{}
	for key, text := range e.Options {
		names, suffix := cutFieldKey(key)
		namesColumns := len(path) == 1 && (suffix == groupSuffix || slices.Contains(columnLists, key) || slices.Contains(typeLists, key))
		if len(path) == 1 && key == dimensionKey(old) {
			key = dimensionKey(name)
		}
		if namesColumns || (len(path) == 3 && slices.Contains(names, path[0]) && slices.Contains(memberLists, suffix)) {
			text = strings.Join(renamed(splitNames(text), old, name), ",")
		}
		if len(path) == 1 && names != nil {
			key = fieldKey(renamed(names, old, name), suffix)
		}
		options[key] = text
	}
	e.Options = options
	if len(path) == 1 {
		renamed(e.PrimaryKey, old, name)
	}
}

func (e *Edit) dropFromOptions(name string) error {
	for _, key := range slices.Sorted(maps.Keys(e.Options)) {
		names, suffix := cutFieldKey(key)
		listed := splitNames(e.Options[key])
		others := slices.DeleteFunc(slices.Clone(listed), func(member string) bool { return member == name || slices.Contains(names, member) })
		switch {
		case slices.Contains(columnLists, key) && slices.Contains(listed, name), suffix == groupSuffix && slices.Contains(names, name) && len(others) > 0:
			return option.Errorf("", "RESET that option first, or drop the group's members", "the column %s decides how others merge, in '%s'", name, key)
		case slices.Contains(typeLists, key) && slices.Contains(listed, name):
			e.Options[key] = strings.Join(others, ",")
			if len(others) == 0 {
				delete(e.Options, key)
			}
		case slices.Contains(names, name), key == dimensionKey(name):
			delete(e.Options, key)
		case suffix == groupSuffix && len(others) == 0:
			e.Options[key] = names[0] // A group cannot be empty, but may list its own sequence field.
		case suffix == groupSuffix && slices.Contains(listed, name):
			e.Options[key] = strings.Join(others, ",")
		}
	}
	return nil
}

// pinTimeField spells out the default of merge_map_with_keytime, which is the last field, before fields come and go.
func (e *Edit) pinTimeField(column string) {
	key := fieldKey([]string{column}, "ts-field")
	at := e.Fields.Index(column)
	if _, set := e.Options[key]; !set && at >= 0 && e.Options[fieldKey([]string{column}, "aggregate-function")] == "merge_map_with_keytime" {
		if t := e.Fields[at].Type; t.Kind == schema.Map && t.Member(1).Kind == schema.Row {
			e.Options[key] = t.Member(1).Fields[len(t.Member(1).Fields)-1].Name
		}
	}
}

// GroupOf returns the option of the sequence group that a column orders or belongs to, or "".
func GroupOf(d *schema.Table, column string) (key string, orders bool) {
	for key, text := range d.Options {
		if names, suffix := cutFieldKey(key); suffix == groupSuffix && slices.Contains(slices.Concat(names, splitNames(text)), column) {
			return key, slices.Contains(names, column)
		}
	}
	return "", false
}

// CheckOptionChange refuses what a table that has been written cannot take.
func CheckOptionChange(before, after map[string]string) error {
	const vectorsKey = "deletion-vectors.enabled"
	isOn := func(options map[string]string, key string) bool {
		return strings.EqualFold(strings.TrimSpace(options[key]), "true")
	}
	switch was, is := isOn(before, vectorsKey), isOn(after, vectorsKey); {
	case before["merge-engine"] != after["merge-engine"]:
	case isOn(before, nestedFiles) && !isOn(after, nestedFiles):
		return option.Errorf(nestedFiles, "leave it on", "cannot be turned off once the table has been written")
	case was && !is:
		return option.Errorf(vectorsKey, "leave it on", "cannot be turned off once the table has been written, since Paimon would show the deleted rows again")
	case is && !was && !isOn(after, "deletion-vectors.modifiable"):
		return option.Errorf(vectorsKey, "also set 'deletion-vectors.modifiable' = 'true'", "cannot be changed once the table has been written")
	}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after))) {
		names, suffix := cutFieldKey(key)
		// These two decide the order in which an aggregate keeps its elements.
		sorts := (suffix == "nested-key" || suffix == "distinct") && before[fieldKey(names, "aggregate-function")] != "" && after[fieldKey(names, "aggregate-function")] != ""
		if (sorts || slices.Contains(fixedOptions, key)) && before[key] != after[key] {
			return option.Errorf(key, "create a new table with it, and run the job into that", "cannot be changed once the table has been written")
		}
	}
	return nil
}
