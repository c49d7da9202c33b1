package partialupdate

import (
	"cmp"
	"fmt"
	"slices"

	"merger/engine/aggregate"
	"merger/internal/value"
)

// adopt takes a finished row from another table. Folding it gives the hidden state of a single event, and the values are
// then put back as they were.
func (f *Folder) adopt(e *value.Event) error {
	e.Kind = value.Insert
	err := f.apply(e)
	e.Kind = value.Adopt
	f.assign(e)
	f.show(true)
	return err
}

// AsPaimon merges the versions of a key that lie in Paimon's files as Paimon's reader does, which is not always as merger
// would. The versions, of which there is at least one, are used up. The result is a retraction unless the key is visible.
func (r *Rules) AsPaimon(versions []value.Row) (value.Row, error) {
	slices.SortStableFunc(versions, func(a, b value.Row) int {
		return cmp.Or(r.rest.order.Compare(a.Values, b.Values), cmp.Compare(a.Sequence, b.Sequence))
	})
	if kept := slices.DeleteFunc(slices.Clone(versions), func(v value.Row) bool { return v.Kind.Retracts() }); r.ignoreDelete && len(kept) > 0 {
		versions = kept
	}
	if len(versions) == 1 || r.engine == firstRow {
		return versions[0], nil
	} else if r.engine == deduplicate {
		return versions[len(versions)-1], nil
	}
	m := &paimonMerge{Rules: r, values: make([]value.Value, len(r.fields)), started: make([]bool, len(r.fields))}
	if versions[0].Kind.Retracts() && r.engine == partialUpdate {
		copy(m.values, versions[0].Values)
	}
	for i := range versions {
		m.add(&versions[i])
		if m.err != nil {
			return value.Row{}, fmt.Errorf("key %s: %w", r.describeKey(versions[i].Values), m.err)
		}
	}
	if m.removed || !m.added {
		return value.Row{Values: m.values, Kind: value.Delete}, nil
	}
	return value.Row{Values: m.values}, nil
}

// paimonMerge is one pass of Paimon's merge function, which knows no more than the values.
type paimonMerge struct {
	*Rules
	values         []value.Value
	started        []bool
	added, removed bool
	err            error
}

func (m *paimonMerge) add(v *value.Row) {
	retracts := v.Kind.Retracts()
	for _, column := range m.key {
		m.values[column] = v.Values[column]
	}
	touched := slices.DeleteFunc(slices.Clone(m.declared), func(g *group) bool {
		return !slices.ContainsFunc(g.sequence, func(column int) bool { return v.Values[column].Valid })
	})
	removing := slices.ContainsFunc(touched, func(g *group) bool { return g.removes && m.isNewest(g, v) })
	if v.Kind == value.Delete && (m.removeOnDelete || removing) {
		copy(m.values, v.Values)
		m.removed = true
		return
	}
	if m.engine == aggregation || !retracts {
		m.added = true
		m.removed = m.removed && len(m.declared) > 0 && !removing
		m.aggregate(m.rest, v, false)
	}
	for _, g := range touched {
		newest := m.isNewest(g, v)
		for _, member := range g.plain {
			if retracts && (newest || member.isLastValue) {
				m.values[member.column] = value.Value{}
			} else if newest {
				m.values[member.column] = v.Values[member.column]
			}
		}
		for i := 0; newest && i < len(g.sequence); i++ {
			m.values[g.sequence[i]] = v.Values[g.sequence[i]]
		}
		m.aggregate(g, v, !newest)
	}
}

func (m *paimonMerge) isNewest(g *group, v *value.Row) bool {
	return g.order.First(len(g.sequence)).Compare(v.Values, m.values) >= 0
}

func (m *paimonMerge) aggregate(g *group, v *value.Row, late bool) {
	for _, member := range g.folded {
		at := member.column
		in := aggregate.Input{Value: v.Values[member.column], Retract: v.Kind.Retracts()}
		total, err := member.function.AsPaimon(m.values[at], in, late, &m.started[at])
		m.values[at] = total
		if err != nil && m.err == nil {
			m.err = fmt.Errorf("column %s: %w", m.fields[at].Name, err)
		}
	}
}
