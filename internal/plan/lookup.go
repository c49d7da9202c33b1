package plan

import (
	"slices"

	"merger/schema"
)

// Lookup pairs each row of its input with the rows that a stored table has at the time. Later changes of the table do
// not change the pairs.
type Lookup struct {
	// Join is an inner or a left join, whose left side is the input. Its right side is a filter and a projection of one
	// scan of the table. That side is no input, so Scans does not list that scan.
	Join *Join
}

// Table returns the right side.
func (l *Lookup) Table() Branch { return Branches(l.Join.Right)[0] }

// FindsOneRow reports whether an input row can match at most one row of the table.
func (l *Lookup) FindsOneRow() bool {
	_, right := l.Join.KeyColumns()
	return IsUniqueBy(l.Join.Right, right)
}

// Fields implements Node.
func (l *Lookup) Fields() schema.Fields { return l.Join.Fields() }

// Inputs implements Node.
func (l *Lookup) Inputs() []Node { return []Node{l.Join.Left} }

func (l *Lookup) withInputs(inputs []Node) Node {
	return &Lookup{l.Join.withInputs([]Node{inputs[0], l.Join.Right}).(*Join)}
}

func (l *Lookup) describe(d *description) {
	l.Join.describe(d)
	d.name = "Lookup"
	if d.forHash {
		d.add("%x", Hash(l.Join.Right))
		return
	}
	table := l.Table()
	d.add("in %s", table.Relation())
	d.condition("where", table.Filter, table.Input.Fields().Names())
}

func (l *Lookup) narrowed(used []bool) (Node, []int) {
	narrowed, kept := l.Join.narrowed(used)
	join := narrowed.(*Join)
	join.Right = PruneColumns(Simplify(join.Right))
	return &Lookup{join}, kept
}

func (l *Lookup) retracts() bool { return false }

// uniqueKeys has no key without columns of the input, since input rows see the table at different times.
func (l *Lookup) uniqueKeys(ofInputs [][][]int) (keys [][]int) {
	if l.FindsOneRow() {
		return ofInputs[0]
	}
	for _, leftKey := range ofInputs[0] {
		for _, rightKey := range UniqueKeys(l.Join.Right) {
			keys = append(keys, slices.Concat(leftKey, shifted(rightKey, len(l.Join.Left.Fields()))))
		}
	}
	return keys
}
