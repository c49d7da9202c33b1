package partialupdate

import (
	"slices"
	"strings"

	"merger/engine/aggregate"
	"merger/engine/seqgroup"
)

// A sequence group is a set of columns, its members, that are updated together, in the order of the events' values in
// the group's sequence fields. An event is a row on its way to the table. A plain member shows the value of the event
// with the highest sequence, and an aggregated member combines the values of all events with a function.

const lastNonNullValue = "last_non_null_value"

// readDeclaredGroups reads the options 'fields.<sequence fields>.sequence-group' = '<members>'. Only the partial-update
// engine has such groups, and the other engines ignore the options.
func (p *optionParser) readDeclaredGroups() {
	if p.rules.engine != partialUpdate {
		return
	}
	// declaredBy maps each column to the key of the option that has put the column into a group.
	declaredBy := map[int]string{}
	for _, key := range p.sortedKeys {
		rest, isFieldOption := strings.CutPrefix(key, "fields.")
		sequenceNames, declaresGroup := strings.CutSuffix(rest, "."+groupSuffix)
		if isFieldOption && declaresGroup {
			p.readDeclaredGroup(key, sequenceNames, declaredBy)
		}
	}
}

func (p *optionParser) readDeclaredGroup(key, sequenceNames string, declaredBy map[int]string) {
	r := p.rules
	sequenceColumns := p.resolve(key, strings.Split(sequenceNames, ","))
	members := p.resolve(key, strings.Split(p.String(key, ""), ","))
	// Paimon lets a group list its own sequence field among its members.
	members = slices.DeleteFunc(members, func(column int) bool { return slices.Contains(sequenceColumns, column) })
	ownOrder := seqgroup.Order{}.Then(r.fields, sequenceColumns, false)
	group := &sequenceGroup{
		sequenceColumns: sequenceColumns,
		order:           ownOrder.Then(r.fields, p.sequenceField, p.descending),
		storesStamp:     len(p.sequenceField) > 0,
	}
	for _, column := range slices.Concat(sequenceColumns, members) {
		name := r.fields[column].Name
		if r.isKey(column) {
			p.Fail(key, "take it out of the sequence-group", "names the key column %s", name)
		}
		if otherKey, taken := declaredBy[column]; taken {
			p.Fail(key, "a column belongs to one group, as a member or as a sequence field; "+
				"if both groups need the value, select it into two columns",
				"names the column %s, and so does '%s'", name, otherKey)
		}
		declaredBy[column] = key
		r.groupOf[column] = group
	}
	for _, column := range members {
		spec, hasFunction := p.functionOf(column)
		if !hasFunction {
			group.plain = append(group.plain, groupMember{column: column})
			continue
		}
		p.addAggregatedMember(group, column, spec)
		r.aggregates = true
	}
	r.declared = append(r.declared, group)
}

// readUngroupedColumns builds the group of the columns that are neither in the key nor in a declared group.
func (p *optionParser) readUngroupedColumns() {
	r := p.rules
	group := &sequenceGroup{order: seqgroup.Order{}.Then(r.fields, p.sequenceField, p.descending)}
	r.ungrouped = group
	r.aggregates = r.aggregates || r.engine == aggregation
	// Only under the merge engine deduplicate do the row's columns of sequence.field always hold the highest sequence
	// so far. The other engines store that sequence separately, as a stamp.
	if r.engine == deduplicate {
		group.sequenceColumns = p.sequenceField
	} else {
		group.storesStamp = len(p.sequenceField) > 0
	}
	for column := range r.fields {
		if r.isKey(column) || slices.Contains(group.sequenceColumns, column) || r.groupOf[column] != nil {
			continue
		}
		if r.engine == deduplicate || r.engine == firstRow {
			group.plain = append(group.plain, groupMember{column: column})
		} else {
			p.addAggregatedMember(group, column, p.ungroupedFunctionOf(column))
		}
	}
	for i, member := range group.aggregated {
		r.ungroupedMemberOf[member.column] = &group.aggregated[i]
	}
}

// ungroupedFunctionOf returns the function of an ungrouped column, under aggregation or partial-update.
func (p *optionParser) ungroupedFunctionOf(column int) aggregate.Spec {
	r := p.rules
	spec, hasFunction := p.functionOf(column)
	spec.Erasable = r.removeOnDelete
	spec.IgnoreRetract = r.engine == partialUpdate
	isSequenceField := slices.Contains(p.sequenceField, column)
	switch {
	case isSequenceField && r.engine == aggregation:
		spec.Function = "last_value"
	case isSequenceField, !hasFunction:
		spec.Function = lastNonNullValue
	case r.engine == partialUpdate && spec.Function != lastNonNullValue:
		p.Fail(spec.OptionKey, "add the column to a 'fields.<sequence>.sequence-group', or use the aggregation engine",
			"applies %s to the column %s, which is in no sequence group", spec.Function, r.fields[column].Name)
	}
	return spec
}

// functionOf looks up a column's own aggregate function, or else the table's default function.
func (p *optionParser) functionOf(column int) (spec aggregate.Spec, hasFunction bool) {
	spec.OptionKey = p.fieldOptionKey(column, "aggregate-function")
	if !p.Has(spec.OptionKey) {
		spec.OptionKey = defaultFunctionKey
	}
	spec.Function, hasFunction = p.Lookup(spec.OptionKey)
	return spec, hasFunction
}

func (p *optionParser) addAggregatedMember(group *sequenceGroup, column int, spec aggregate.Spec) {
	spec.Field = &p.rules.fields[column]
	spec.Options = p.Reader
	spec.Order = group.order
	function := aggregate.New(spec)
	if function == nil {
		return // The Reader has the error.
	}
	// In a declared group, last_value gives what a plain member gives, and a plain member need not store the sequence
	// of its value beside the row.
	if function.IsPlain() && group != p.rules.ungrouped {
		group.plain = append(group.plain, groupMember{column: column, namesLastValue: true})
		return
	}
	group.aggregated = append(group.aggregated, groupMember{column: column, function: function})
	group.membersNeedStamps = group.membersNeedStamps || function.NeedsStamps()
}
