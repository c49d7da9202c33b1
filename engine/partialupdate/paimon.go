package partialupdate

import (
	"cmp"
	"slices"

	"merger/engine/aggregate"
	"merger/internal/value"
)

// MergeAsPaimon merges the versions of a key that lie in the files of a table that Paimon has written. It gives the row
// that Paimon's reader would give, which is not always the row that merger's rules would. If the key counts as deleted,
// the result's kind is a retraction: a delete (-D), or the old row of an update (-U).
//
// There must be at least one version. The call reorders the versions, and the result may share their memory.
func (r *Rules) MergeAsPaimon(versions []value.Row) (value.Row, error) {
	slices.SortStableFunc(versions, func(a, b value.Row) int {
		return cmp.Or(r.ungrouped.order.Compare(a.Values, b.Values), cmp.Compare(a.Sequence, b.Sequence))
	})
	isRetraction := func(version value.Row) bool { return version.Kind.Retracts() }
	if r.ignoreDelete {
		if adds := slices.DeleteFunc(slices.Clone(versions), isRetraction); len(adds) > 0 {
			versions = adds
		}
	}
	if len(versions) == 1 || r.engine == firstRow {
		return versions[0], nil
	}
	if r.engine == deduplicate {
		return versions[len(versions)-1], nil
	}
	merge := &paimonMerge{rules: r, values: make([]value.Value, len(r.fields)), picked: make([]bool, len(r.fields))}
	// Paimon's partial-update starts from the values of the first version, even if that is a retraction.
	if isRetraction(versions[0]) && r.engine == partialUpdate {
		copy(merge.values, versions[0].Values)
	}
	for i := range versions {
		if err := merge.add(&versions[i]); err != nil {
			return value.Row{}, r.keyError(versions[i].Values, err)
		}
	}
	if merge.removed || !merge.hasAdd {
		return value.Row{Values: merge.values, Kind: value.Delete}, nil
	}
	return value.Row{Values: merge.values}, nil
}

// paimonMerge is one run of Paimon's merge function for partial-update or aggregation. Unlike merger's rules, that
// function stores nothing with a row but its columns.
type paimonMerge struct {
	rules  *Rules
	values []value.Value
	// picked says for each column whether a function such as first_value has picked its input; see
	// aggregate.PaimonCell.
	picked []bool
	// hasAdd is set once a version has been merged that makes the row visible.
	hasAdd bool
	// removed is set while a -D has removed the row.
	removed bool
}

func (p *paimonMerge) add(version *value.Row) error {
	r := p.rules
	for _, column := range r.key {
		p.values[column] = version.Values[column]
	}
	var groups []*sequenceGroup
	inRemovingGroup := false
	for _, group := range r.declared {
		if group.hasSequence(version.Values) {
			groups = append(groups, group)
			inRemovingGroup = inRemovingGroup || (group.removesRow && p.isNewest(group, version))
		}
	}
	if version.Kind == value.Delete && (r.removeOnDelete || inRemovingGroup) {
		copy(p.values, version.Values)
		p.removed = true
		return nil
	}
	if r.engine == aggregation || !version.Kind.Retracts() {
		p.hasAdd = true
		if len(r.declared) == 0 || inRemovingGroup {
			p.removed = false
		}
		if err := p.aggregate(r.ungrouped, version, false); err != nil {
			return err
		}
	}
	for _, group := range groups {
		if err := p.addToGroup(group, version); err != nil {
			return err
		}
	}
	return nil
}

func (p *paimonMerge) addToGroup(group *sequenceGroup, version *value.Row) error {
	newest := p.isNewest(group, version)
	for _, member := range group.plain {
		// merger treats a column with last_value as one without a function. To Paimon, last_value is an aggregate
		// function, so even a retraction with a lower sequence than the row's clears the column.
		if version.Kind.Retracts() && (newest || member.namesLastValue) {
			p.values[member.column] = value.Value{}
		} else if newest {
			p.values[member.column] = version.Values[member.column]
		}
	}
	if newest {
		for _, column := range group.sequenceColumns {
			p.values[column] = version.Values[column]
		}
	}
	return p.aggregate(group, version, !newest)
}

// isNewest reports whether a version is at least as new as the merged row, for the columns of one sequence group. It
// compares only the group's own sequence fields, since the versions are sorted by sequence.field already.
func (p *paimonMerge) isNewest(group *sequenceGroup, version *value.Row) bool {
	return group.order.First(len(group.sequenceColumns)).Compare(version.Values, p.values) >= 0
}

func (p *paimonMerge) aggregate(group *sequenceGroup, version *value.Row, late bool) error {
	for _, member := range group.aggregated {
		column := member.column
		cell := aggregate.PaimonCell{Value: p.values[column], Picked: p.picked[column]}
		input := aggregate.Input{Value: version.Values[column], Retract: version.Kind.Retracts()}
		cell, err := member.function.ApplyAsPaimon(cell, input, late)
		if err != nil {
			return p.rules.columnError(column, err)
		}
		p.values[column] = cell.Value
		p.picked[column] = cell.Picked
	}
	return nil
}
