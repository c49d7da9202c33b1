package datafile

import (
	"merger/internal/value"
	"merger/schema"
)

// levels is a place in a nested column, in Parquet's terms.
type levels struct {
	// definition counts the optional and repeated ancestors that are present.
	definition int
	// depth counts the repeated ancestors.
	depth int
}

// required reports whether the i-th member of a nested type is stored without a null flag.
func required(t *schema.Type, i int) bool {
	return t.Member(i).NotNull || (t.Kind == schema.Map && i%2 == 0)
}

// shred appends a value to the leaves of its type, which start at leaves[0].
func shred(leaves []leaf, t *schema.Type, notNull bool, v value.Value, repetition int, at levels) {
	if !notNull {
		if !v.Valid {
			shredNothing(leaves, t, repetition, at)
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
		shredNothing(leaves, t, repetition, at)
	default:
		at = levels{at.definition + 1, at.depth + 1}
	}
	leaf := 0
	for i, member := range members {
		if i > 0 && i%len(t.Fields) == 0 {
			leaf = 0
			repetition = at.depth
		}
		shred(leaves[leaf:], t.Member(i), required(t, i), member, repetition, at)
		leaf += leafCount(t.Member(i))
	}
}

func shredNothing(leaves []leaf, t *schema.Type, repetition int, at levels) {
	for i := range leafCount(t) {
		l := &leaves[i]
		l.repetitions = append(l.repetitions, byte(repetition))
		l.definitions = append(l.definitions, byte(at.definition))
	}
}

// assemble reverses shred.
func assemble(leaves []*leafReader, t *schema.Type, notNull bool, at levels) value.Value {
	if !notNull {
		at.definition++
		if leaves[0].peek().DefinitionLevel() < at.definition {
			skipNothing(leaves, t)
			return value.Value{}
		}
	}
	if !t.Kind.IsNested() {
		return fromParquet(leaves[0].form, leaves[0].next())
	}
	if t.Kind != schema.Row {
		at = (levels{at.definition + 1, at.depth + 1})
		if leaves[0].peek().DefinitionLevel() < at.definition {
			skipNothing(leaves, t)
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

func skipNothing(leaves []*leafReader, t *schema.Type) {
	for _, leaf := range leaves[:leafCount(t)] {
		leaf.next()
	}
}
