package datafile

import (
	"merger/internal/value"
	"merger/schema"
)

// Parquet stores a nested value as flat leaf columns, by the shredding and assembly algorithms of the Dremel paper.
// Each leaf value has two levels. Its definition level says how many of its optional or repeated ancestors are present.
// Its repetition level is the depth of the list in which the value starts a new element, or 0 if it starts a new row.

// levels describes a node in the schema of a nested column.
type levels struct {
	// definition is the definition level of a value that is present at this node.
	definition int
	// depth is the number of ARRAYs and MAPs around this node.
	depth int
}

// insideCollection returns the levels of the members of an ARRAY or a MAP that has the levels l.
func (l levels) insideCollection() levels { return levels{l.definition + 1, l.depth + 1} }

// required reports whether member i of a nested value can never be null. A MAP's members alternate between key and
// value, and keys are never null.
func required(t *schema.Type, i int) bool {
	return t.Member(i).NotNull || (t.Kind == schema.Map && i%2 == 0)
}

// shred appends a value to the leaves of its type, which start at leaves[0].
//
// The caller passes the repetition level for the first value in each leaf, and the levels of the type's parent.
func shred(leaves []leaf, t *schema.Type, notNull bool, v value.Value, repetition int, at levels) {
	if !notNull {
		if !v.Valid {
			shredAbsent(leaves, t, repetition, at)
			return
		}
		at.definition++
	}
	if !t.Kind.IsNested() {
		leaves[0].repetitions = append(leaves[0].repetitions, byte(repetition))
		leaves[0].add(v)
		return
	}
	members := v.Members(nil)
	switch {
	case t.Kind == schema.Row:
		members = append(members, make([]value.Value, len(t.Fields)-len(members))...)
	case len(members) == 0:
		shredAbsent(leaves, t, repetition, at)
	default:
		at = at.insideCollection()
	}
	leaf := 0
	for i, member := range members {
		if i > 0 && i%len(t.Fields) == 0 {
			// The next element of an ARRAY, or entry of a MAP, starts here.
			leaf = 0
			repetition = at.depth
		}
		shred(leaves[leaf:], t.Member(i), required(t, i), member, repetition, at)
		leaf += leafCount(t.Member(i))
	}
}

// shredAbsent records a null or an empty collection, which takes one pair of levels in each leaf of the type.
func shredAbsent(leaves []leaf, t *schema.Type, repetition int, at levels) {
	for i := range leafCount(t) {
		l := &leaves[i]
		l.repetitions = append(l.repetitions, byte(repetition))
		l.definitions = append(l.definitions, byte(at.definition))
	}
}

// assemble reads one value from the leaves of its type, which start at leaves[0]. It is the inverse of shred.
func assemble(leaves []*leafReader, t *schema.Type, notNull bool, at levels) value.Value {
	if !notNull {
		at.definition++
		if leaves[0].peek().DefinitionLevel() < at.definition {
			skipAbsent(leaves, t)
			return value.Value{}
		}
	}
	if !t.Kind.IsNested() {
		return fromParquet(leaves[0].form, leaves[0].next())
	}
	if t.Kind != schema.Row {
		at = at.insideCollection()
		if leaves[0].peek().DefinitionLevel() < at.definition {
			skipAbsent(leaves, t)
			return value.Nest(nil)
		}
	}
	var members []value.Value
	for {
		leaf := 0
		for i := range t.Fields {
			members = append(members, assemble(leaves[leaf:], t.Member(i), required(t, i), at))
			leaf += leafCount(t.Member(i))
		}
		if t.Kind == schema.Row || leaves[0].peek().RepetitionLevel() < at.depth {
			return value.Nest(members)
		}
	}
}

// skipAbsent consumes what shredAbsent wrote.
func skipAbsent(leaves []*leafReader, t *schema.Type) {
	for _, leaf := range leaves[:leafCount(t)] {
		leaf.next()
	}
}
