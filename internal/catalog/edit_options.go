package catalog

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/catalog/lifecycle"
	"merger/internal/paimon"
	"merger/schema"
)

// Paimon's options refer to columns by name, both in their keys and in their values. So renaming or dropping a column
// must also change the options.
//
// The key of a column's option has the form fields.COLUMNS.SUFFIX. An example is 'fields.paid_at.sequence-group' =
// 'amount,currency', which declares a sequence group: the columns amount and currency are its members, and they take
// the values of the event (incoming row) with the highest paid_at among those of their key. The column paid_at is the
// group's sequence field.

const (
	sequenceGroupSuffix     = "sequence-group"
	aggregateFunctionSuffix = "aggregate-function"
)

var (
	// columnListOptions are the options whose value is a list of column names.
	columnListOptions = []string{
		"bucket-key", "sequence.field", "rowkind.field", "partial-update.remove-record-on-sequence-group",
		"merger.row-owner", paimon.KeyOption, lifecycle.TimeFieldKey,
	}
	// memberListSuffixes mark the options of a column whose value names fields of the ROWs inside that column.
	memberListSuffixes = []string{"nested-key", "nested-sequence-field", "ts-field"}
	// immutableOptions decide where rows are stored, or how to interpret the state that merger stores beside a row's
	// columns in order to merge later events. They cannot change once the table has been written.
	immutableOptions = strings.Fields(`
		merge-engine bucket-key bucket-function.type partition.default-name partition.legacy-name
		rowkind.field sequence.field.sort-order merger.row-owner partial-update.remove-record-on-sequence-group
		partial-update.remove-record-on-delete aggregation.remove-record-on-delete
		row-tracking.enabled data-evolution.enabled vector.file.format merger.key`)
)

// cutFieldKey splits an option key such as 'fields.a,b.suffix'. For a key of any other form, it returns nil and "".
func cutFieldKey(key string) (columns []string, suffix string) {
	rest, hasPrefix := strings.CutPrefix(key, "fields.")
	list, suffix, hasSuffix := strings.Cut(rest, ".")
	if !hasPrefix || !hasSuffix {
		return nil, ""
	}
	return splitNames(list), suffix
}

// fieldKey is the inverse of cutFieldKey.
func fieldKey(columns []string, suffix string) string {
	return "fields." + strings.Join(columns, ",") + "." + suffix
}

func splitNames(list string) []string {
	names := strings.Split(list, ",")
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	return names
}

// renamed returns a copy of names in which from is replaced with to.
func renamed(names []string, from, to string) []string {
	names = slices.Clone(names)
	if at := slices.Index(names, from); at >= 0 {
		names[at] = to
	}
	return names
}

func renamedInList(list, from, to string) string {
	return strings.Join(renamed(splitNames(list), from, to), ",")
}

// renameInOptions updates the options and the primary key, after the field at a path has been given a new name.
func (e *Edit) renameInOptions(path []string, name string) {
	switch len(path) {
	case 1:
		e.renameColumnInOptions(path[0], name)
		e.PrimaryKey = renamed(e.PrimaryKey, path[0], name)
	case 3:
		// Options name only the fields of ROWs directly inside an ARRAY or a MAP, such as items.element.price.
		e.renameMemberInOptions(path[0], path[2], name)
	}
}

// renameColumnInOptions renames a column in the keys and in the values of all options.
func (e *Edit) renameColumnInOptions(from, to string) {
	options := map[string]string{}
	for key, text := range e.Options {
		columns, suffix := cutFieldKey(key)
		if suffix == sequenceGroupSuffix || isIn(key, columnListOptions, typeListOptions) {
			text = renamedInList(text, from, to)
		}
		if key == dimensionKey(from) {
			key = dimensionKey(to)
		}
		if columns != nil {
			key = fieldKey(renamed(columns, from, to), suffix)
		}
		options[key] = text
	}
	e.Options = options
}

func (e *Edit) renameMemberInOptions(column, from, to string) {
	for key, text := range e.Options {
		columns, suffix := cutFieldKey(key)
		if slices.Contains(columns, column) && slices.Contains(memberListSuffixes, suffix) {
			e.Options[key] = renamedInList(text, from, to)
		}
	}
}

// dropFromOptions removes a dropped column from the options. It fails if the merging of other columns depends on the
// column.
func (e *Edit) dropFromOptions(name string) error {
	for _, key := range slices.Sorted(maps.Keys(e.Options)) {
		keyColumns, suffix := cutFieldKey(key)
		valueColumns := splitNames(e.Options[key])
		isInKey := slices.Contains(keyColumns, name)
		isInValue := slices.Contains(valueColumns, name)
		isSequenceGroup := suffix == sequenceGroupSuffix
		// remaining leaves out the dropped column, and a sequence group's own sequence fields.
		remaining := slices.DeleteFunc(valueColumns, func(column string) bool {
			return column == name || slices.Contains(keyColumns, column)
		})
		ordersOtherColumns := isSequenceGroup && isInKey && len(remaining) > 0
		switch {
		case ordersOtherColumns, isInValue && slices.Contains(columnListOptions, key):
			return option.Errorf("", "RESET that option first, or drop the sequence group's members",
				"the column %s decides how others merge, in '%s'", name, key)
		case isInValue && slices.Contains(typeListOptions, key):
			e.Options[key] = strings.Join(remaining, ",")
			if len(remaining) == 0 {
				delete(e.Options, key)
			}
		case isInKey, key == dimensionKey(name):
			delete(e.Options, key)
		case isSequenceGroup && len(remaining) == 0:
			// A sequence group must have a member, so a group that has lost its last member lists its own sequence
			// field as one.
			e.Options[key] = keyColumns[0]
		case isSequenceGroup && isInValue:
			e.Options[key] = strings.Join(remaining, ",")
		}
	}
	return nil
}

// pinTimeField must be called before the fields inside a column change. The aggregate function merge_map_with_keytime
// takes its timestamps from the last field of a map's ROW, unless the option ts-field names a field. pinTimeField sets
// that option, so that adding or dropping a field cannot change which field is used.
func (e *Edit) pinTimeField(column string) {
	key := fieldKey([]string{column}, "ts-field")
	_, isSet := e.Options[key]
	function := e.Options[fieldKey([]string{column}, aggregateFunctionSuffix)]
	at := e.Fields.Index(column)
	if isSet || at < 0 || function != "merge_map_with_keytime" {
		return
	}
	if t := e.Fields[at].Type; t.Kind == schema.Map && t.Member(1).Kind == schema.Row {
		fields := t.Member(1).Fields
		e.Options[key] = fields[len(fields)-1].Name
	}
}

// SequenceGroupOf returns the option key of the sequence group that includes a column, or "" if there is none. It also
// reports whether the column is one of the group's sequence fields, as opposed to a member.
func SequenceGroupOf(d *schema.Table, column string) (key string, isSequenceField bool) {
	for key, text := range d.Options {
		sequenceFields, suffix := cutFieldKey(key)
		if suffix != sequenceGroupSuffix {
			continue
		}
		isSequenceField := slices.Contains(sequenceFields, column)
		if isSequenceField || slices.Contains(splitNames(text), column) {
			return key, isSequenceField
		}
	}
	return "", false
}

// CheckOptionChange compares a table's options before and after an ALTER TABLE. It refuses the changes that are unsafe
// once the table has data.
func CheckOptionChange(before, after map[string]string) error {
	// A new merge engine can switch deletion vectors on or off as a side effect. The switches are not checked then, so
	// that the error below names the engine.
	if before[engineKey] == after[engineKey] {
		if err := checkSwitchChanges(before, after); err != nil {
			return err
		}
	}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after))) {
		columns, suffix := cutFieldKey(key)
		functionKey := fieldKey(columns, aggregateFunctionSuffix)
		staysAggregated := before[functionKey] != "" && after[functionKey] != ""
		// These two options decide the order in which an aggregate function stores the elements of a collection.
		ordersElements := staysAggregated && (suffix == "nested-key" || suffix == "distinct")
		if before[key] != after[key] && (ordersElements || slices.Contains(immutableOptions, key)) {
			return option.Errorf(key, "create a new table with the new value, and have the job write that table",
				"cannot be changed once the table has been written")
		}
	}
	return nil
}

// checkSwitchChanges checks the options that a written table may turn on, but never off again.
func checkSwitchChanges(before, after map[string]string) error {
	isOn := func(options map[string]string, key string) bool { return normalised(options[key]) == "true" }
	hadVectors := isOn(before, deletionVectorsKey)
	hasVectors := isOn(after, deletionVectorsKey)
	switch {
	case isOn(before, nestedFilesKey) && !isOn(after, nestedFilesKey):
		return option.Errorf(nestedFilesKey, "leave it on", "cannot be turned off once the table has been written")
	case hadVectors && !hasVectors:
		return option.Errorf(deletionVectorsKey, "leave it on",
			"cannot be turned off once the table has been written, since Paimon would show the deleted rows again")
	case hasVectors && !hadVectors && !isOn(after, "deletion-vectors.modifiable"):
		return option.Errorf(deletionVectorsKey, "also set 'deletion-vectors.modifiable' = 'true'",
			"cannot be changed once the table has been written")
	}
	return nil
}
