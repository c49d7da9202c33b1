package plan

import (
	"slices"

	"merger/schema"
)

// Rank is ROW_NUMBER with an upper bound. It gives the first rows of each partition of its input.
type Rank struct {
	Input Node
	// Partition lists the columns of PARTITION BY.
	Partition []int
	Order     []SortKey
	// NewestFirst decides between rows that tie in Order and come from a source without a key: the row that has arrived
	// last comes first.
	NewestFirst bool
	// Count is the highest row number that is given. It is at least 1.
	Count int64
	// GivesNumber adds a last column with the row number, from 1.
	GivesNumber bool
}

// Fields implements Node.
func (r *Rank) Fields() schema.Fields {
	if !r.GivesNumber {
		return r.Input.Fields()
	}
	number := schema.Field{Name: "ROW_NUMBER", Type: schema.Type{Kind: schema.BigInt, NotNull: true}}
	return append(slices.Clone(r.Input.Fields()), number)
}

// Inputs implements Node.
func (r *Rank) Inputs() []Node { return []Node{r.Input} }

func (r *Rank) withInputs(inputs []Node) Node {
	copied := *r
	copied.Input = inputs[0]
	return &copied
}

func (r *Rank) describe(d *description) {
	d.name = "Rank"
	input := r.Input.Fields()
	d.add("first=%d", r.Count)
	d.list("of-each", d.columns(input, r.Partition))
	order := d.sortKeys(input, r.Order)
	if r.NewestFirst {
		order = append(order, "newest first")
	}
	d.list("by", order)
	if r.GivesNumber {
		d.add("numbered")
	}
}

func (r *Rank) narrowed(used []bool) (Node, []int) {
	width := len(r.Input.Fields())
	input := narrow(r.Input, alsoMarked(used[:width], slices.Concat(r.Partition, columnsOfSortKeys(r.Order))))
	narrowed := r.withInputs([]Node{input.input}).(*Rank)
	narrowed.Partition = input.places(r.Partition)
	narrowed.Order = input.sortKeys(r.Order)
	narrowed.GivesNumber = r.GivesNumber && used[width]
	if narrowed.GivesNumber {
		return narrowed, append(input.kept, width)
	}
	return narrowed, input.kept
}

func (r *Rank) retracts() bool { return true }

func (r *Rank) uniqueKeys() [][]int {
	keys := UniqueKeys(r.Input)
	switch {
	case r.Count == 1:
		return append(keys, r.Partition)
	case r.GivesNumber:
		return append(keys, slices.Concat(r.Partition, []int{len(r.Input.Fields())}))
	}
	return keys
}
