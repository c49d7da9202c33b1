package plan

import (
	"slices"

	"merger/schema"
)

// Unnest gives each input row once for each member of an ARRAY or a MAP in one of its columns, followed by the columns
// of that member.
type Unnest struct {
	Input Node
	// Column is the input's column that holds the members.
	Column int
	// Members has a field for an element, for each field of an element that is a ROW, or for a key and its value.
	Members schema.Fields
	// GivesOrdinal adds a last column with the member's number, from 1.
	GivesOrdinal bool
	// IsOuter gives a row that has no members once, with nulls, as LEFT JOIN UNNEST does.
	IsOuter bool
}

// Fields implements Node.
func (u *Unnest) Fields() schema.Fields {
	fields := slices.Concat(u.Input.Fields(), u.Members)
	if u.GivesOrdinal {
		fields = append(fields, schema.Field{Name: "ORDINALITY", Type: schema.Type{Kind: schema.Int}})
	}
	return fields
}

// Inputs implements Node.
func (u *Unnest) Inputs() []Node { return []Node{u.Input} }

func (u *Unnest) withInputs(inputs []Node) Node {
	copied := *u
	copied.Input = inputs[0]
	return &copied
}

func (u *Unnest) describe(d *description) {
	d.name = "Unnest"
	d.add("%s", d.column(u.Input.Fields(), u.Column))
	if u.GivesOrdinal {
		d.add("numbered")
	}
	if u.IsOuter {
		d.add("outer")
	}
}

func (u *Unnest) narrowed(used []bool) (Node, []int) {
	width := len(u.Input.Fields())
	input := narrow(u.Input, alsoMarked(used[:width], []int{u.Column}))
	narrowed := u.withInputs([]Node{input.input}).(*Unnest)
	narrowed.Column = input.place(u.Column)
	kept := input.kept
	for place := width; place < len(used); place++ {
		kept = append(kept, place)
	}
	return narrowed, kept
}

func (u *Unnest) retracts() bool { return false }

func (u *Unnest) uniqueKeys(ofInputs [][][]int) (keys [][]int) {
	if !u.GivesOrdinal {
		return nil
	}
	for _, key := range ofInputs[0] {
		keys = append(keys, slices.Concat(key, []int{len(u.Fields()) - 1}))
	}
	return keys
}
