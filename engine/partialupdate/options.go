package partialupdate

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"merger/engine/aggregate"
	"merger/engine/seqgroup"
	"merger/internal/base/suggest"
)

const (
	defaultFunctionKey = "fields.default-aggregate-function"
	groupSuffix        = "sequence-group"
	removeOnGroupKey   = "partial-update.remove-record-on-sequence-group"
	rowOwnerKey        = "merger.row-owner"
	lastNonNull        = "last_non_null_value"
)

// fieldSuffixes are the options that Paimon defines below fields.NAME.
var fieldSuffixes = []string{
	groupSuffix, "aggregate-function", "ignore-retract", "sum.fail-on-overflow", "product.fail-on-overflow", "distinct",
	"list-agg-delimiter", "nested-key", "nested-sequence-field", "nested-key-null-strategy", "count-limit", "ts-field",
	"default-value", "stats-mode",
}

// quoteOdd shows the stray spaces of a name.
func quoteOdd(name string) string {
	if name == "" || name != strings.TrimSpace(name) {
		return strconv.Quote(name)
	}
	return name
}

func (p *parser) sortedKeys() []string { return slices.Sorted(maps.Keys(p.table.Options)) }

// checkFieldKeys refuses a misspelt suffix, which Paimon would pass over and so merge by another rule.
func (p *parser) checkFieldKeys() {
	for _, key := range p.sortedKeys() {
		rest, found := strings.CutPrefix(key, "fields.")
		if !found || key == defaultFunctionKey {
			continue
		}
		names, suffix, found := strings.Cut(rest, ".")
		if !found {
			p.Fail(key, "write 'fields.<column>.<option>' or '"+defaultFunctionKey+"'", "is not an option")
		}
		p.columns(key, strings.Split(names, ","))
		if !slices.Contains(fieldSuffixes, suffix) {
			p.Fail(key, suggest.Hint(suffix, fieldSuffixes), "ends in %s, which is not an option of a column", suffix)
		}
	}
}

func (p *parser) readRowKinds() {
	r := p.rules
	for _, prefix := range []string{"deduplicate.", "first-row.", "partial-update.", ""} {
		if p.Has(prefix + "ignore-delete") {
			r.ignoreDelete = p.Bool(prefix + "ignore-delete")
		}
	}
	if name, set := p.Lookup("rowkind.field"); set && p.columns("rowkind.field", []string{name}) != nil {
		r.rowKind = r.fields.Index(name)
		if !r.fields[r.rowKind].Type.Kind.IsText() {
			p.Fail("rowkind.field", "use a STRING column that holds +I, -U, +U or -D",
				"names the column %s, which is %s", name, r.fields[r.rowKind].Type)
		}
	}
	if r.engine == partialUpdate || r.engine == aggregation {
		r.removeOnDelete = p.Bool(r.engine + ".remove-record-on-delete")
	}
}

func (p *parser) readSequenceField() {
	const key = "sequence.field"
	p.tieBreak = p.columns(key, p.List(key, ","))
	p.descending = p.Enum("sequence.field.sort-order", "ascending", "descending") == "descending"
	if len(p.tieBreak) > 0 && p.rules.engine == firstRow {
		p.Fail(key, "remove it, or use deduplicate with 'sequence.field.sort-order' = 'descending'",
			"cannot be used with the first-row engine")
	}
	for _, column := range p.tieBreak {
		if own := p.functionKey(column); p.Has(own) {
			p.Fail(own, "remove the function", "aggregates a column of '%s'", key)
		}
	}
}

func (p *parser) functionKey(column int) string {
	return "fields." + p.table.Fields[column].Name + ".aggregate-function"
}

// functionOf returns the name of a column's function and the option that gives it.
func (p *parser) functionOf(column int) (name, key string, set bool) {
	key = p.functionKey(column)
	if !p.Has(key) {
		key = defaultFunctionKey
	}
	name, set = p.Lookup(key)
	return name, key, set
}

func (p *parser) readGroups() {
	r := p.rules
	takenBy := map[int]string{}
	for _, key := range p.sortedKeys() {
		names, found := strings.CutSuffix(strings.TrimPrefix(key, "fields."), "."+groupSuffix)
		if r.engine != partialUpdate || !found || !strings.HasPrefix(key, "fields.") {
			continue
		}
		g := &group{sequence: p.columns(key, strings.Split(names, ",")), stampHidden: len(p.tieBreak) > 0}
		members := p.columns(key, strings.Split(p.String(key, ""), ","))
		// Paimon lets a group list its own sequence field among its members.
		members = slices.DeleteFunc(members, func(column int) bool { return slices.Contains(g.sequence, column) })
		for _, column := range slices.Concat(g.sequence, members) {
			name := r.fields[column].Name
			if slices.Contains(r.key, column) {
				p.Fail(key, "take it out of the sequence-group", "names the key column %s", name)
			} else if other, taken := takenBy[column]; taken {
				p.Fail(key, "a column belongs to one group, as a member or as a sequence field; copy it if both need it",
					"names the column %s, and so does '%s'", name, other)
			}
			takenBy[column] = key
			r.groupOf[column] = g
		}
		g.order = seqgroup.Order{}.Then(r.fields, g.sequence, false).Then(r.fields, p.tieBreak, p.descending)
		for _, column := range g.sequence {
			r.sequenceOf[column] = g
		}
		for _, column := range members {
			if name, functionKey, set := p.functionOf(column); set {
				p.addFolded(g, column, aggregate.Spec{Function: name, Key: functionKey})
				r.aggregates = true
			} else {
				g.plain = append(g.plain, member{column: column})
			}
		}
		r.declared = append(r.declared, g)
	}
}

func (p *parser) addFolded(g *group, column int, spec aggregate.Spec) {
	spec.Field = &p.rules.fields[column]
	spec.Options = p.Reader
	spec.Order = g.order
	function := aggregate.New(spec)
	switch {
	case function == nil:
	case function.IsPlain() && g != p.rules.rest:
		g.plain = append(g.plain, member{column: column, isLastValue: true})
	default:
		g.folded = append(g.folded, member{column: column, function: function})
		g.stamped = g.stamped || function.Stateful()
	}
}

func (p *parser) readRest() {
	r := p.rules
	g := &group{order: seqgroup.Order{}.Then(r.fields, p.tieBreak, p.descending)}
	r.rest = g
	r.aggregates = r.aggregates || r.engine == aggregation
	if r.engine == deduplicate {
		g.sequence = p.tieBreak
	} else {
		g.stampHidden = len(p.tieBreak) > 0
	}
	for column := range r.fields {
		if slices.Contains(r.key, column) || slices.Contains(g.sequence, column) || r.groupOf[column] != nil {
			continue
		}
		if r.engine == deduplicate || r.engine == firstRow {
			g.plain = append(g.plain, member{column: column})
			continue
		}
		name, key, set := p.functionOf(column)
		switch {
		case r.engine == aggregation && slices.Contains(p.tieBreak, column):
			name = "last_value"
		case !set, slices.Contains(p.tieBreak, column):
			name = lastNonNull
		case r.engine == partialUpdate && name != lastNonNull:
			p.Fail(key, "add the column to a 'fields.<sequence>.sequence-group', or use the aggregation engine",
				"applies %s to the column %s, which is in no sequence group", name, r.fields[column].Name)
		}
		p.addFolded(g, column, aggregate.Spec{
			Function: name, Key: key, Erasable: r.removeOnDelete, IgnoreRetract: r.engine == partialUpdate,
		})
	}
	for i, m := range g.folded {
		r.restMember[m.column] = &g.folded[i]
	}
}

func (p *parser) readRemoval() {
	r := p.rules
	onDeleteKey := r.engine + ".remove-record-on-delete"
	conflict := func(key, other string) { p.Fail(key, "remove one of the two", "cannot be combined with %s", other) }
	switch {
	case r.engine != partialUpdate:
		if p.Has(rowOwnerKey) {
			p.Fail(rowOwnerKey, "set 'merge-engine' = 'partial-update'", "needs sequence groups")
		}
		for _, m := range r.rest.folded {
			if key := "fields." + r.fields[m.column].Name + ".ignore-retract"; r.removeOnDelete && p.Bool(key) {
				conflict(onDeleteKey, "'"+key+"'")
			}
		}
		return
	case r.removeOnDelete && r.ignoreDelete:
		conflict(onDeleteKey, "'ignore-delete'")
	case r.removeOnDelete && len(r.declared) > 0:
		p.Fail(onDeleteKey, "use '"+removeOnGroupKey+"' or '"+rowOwnerKey+"'", "cannot be combined with sequence groups")
	case p.Has(removeOnGroupKey) && r.ignoreDelete:
		conflict(removeOnGroupKey, "'ignore-delete'")
	case p.Has(removeOnGroupKey) && p.Has(rowOwnerKey):
		conflict(rowOwnerKey, "'"+removeOnGroupKey+"'")
	}
	for _, g := range p.groupsNamedBy(removeOnGroupKey) {
		g.removes = true
	}
	for _, g := range p.groupsNamedBy(rowOwnerKey) {
		g.owns = true
		r.hasOwners = true
	}
}

func (p *parser) groupsNamedBy(key string) []*group {
	var groups []*group
	for _, column := range p.columns(key, p.List(key, ",")) {
		if g := p.rules.sequenceOf[column]; g != nil {
			groups = append(groups, g)
			continue
		}
		p.Fail(key, "name the <sequence> of a 'fields.<sequence>.sequence-group'",
			"names the column %s, which is not the sequence field of a group", p.rules.fields[column].Name)
	}
	return groups
}
