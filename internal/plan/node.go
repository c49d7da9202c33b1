package plan

import (
	"slices"

	"merger/internal/expr"
	"merger/schema"
)

// Node is one operator of a plan, together with the tree below it.
type Node interface {
	// Fields returns the names and types of the columns that the node produces. Insert and Edit produce none.
	Fields() schema.Fields
	// Inputs returns the nodes that this node reads.
	Inputs() []Node

	// withInputs returns a copy of the node that reads other inputs, which have the same columns.
	withInputs(inputs []Node) Node
	// describe writes the node's name and all that decides its result, except for its inputs. Explain and Hash are both
	// made from this description.
	describe(d *description)
}

// Relation is something with rows that lies outside the plan: a source (Kafka topics or files), a table, or a system
// table that shows a table's metadata.
type Relation interface {
	Fields() schema.Fields
	// String names the relation for people, as in "table default.orders".
	String() string
	// Identity names the relation for Hash. It must be the same in every run that reads the same data.
	Identity() string
}

// Scan reads all rows of a relation.
type Scan struct {
	Relation Relation
	// Wanted marks the columns that the plan uses. The other columns keep their places, but need not be filled.
	// Wanted is nil until PruneColumns has set it.
	Wanted []bool
}

// Fields implements Node.
func (s *Scan) Fields() schema.Fields { return s.Relation.Fields() }

// Inputs implements Node.
func (s *Scan) Inputs() []Node { return nil }

func (s *Scan) withInputs([]Node) Node { return s }

func (s *Scan) describe(d *description) {
	d.name = "Scan"
	d.relation(s.Relation)
	var columns []string
	for i := range s.Fields() {
		if s.Wanted == nil || s.Wanted[i] {
			columns = append(columns, d.column(s.Fields(), i))
		}
	}
	d.list("columns", columns)
}

// Values is a list of rows that are written in the statement itself.
type Values struct {
	Columns schema.Fields
	// Rows has an expression for each column of each row. These expressions read no input.
	Rows [][]*expr.Expr
}

// OneEmptyRow returns the input of a SELECT that has no FROM: a single row without columns.
func OneEmptyRow() *Values { return &Values{Rows: [][]*expr.Expr{nil}} }

// Fields implements Node.
func (v *Values) Fields() schema.Fields { return v.Columns }

// Inputs implements Node.
func (v *Values) Inputs() []Node { return nil }

func (v *Values) withInputs([]Node) Node { return v }

func (v *Values) describe(d *description) {
	d.name = "Values"
	var rows []string
	for _, row := range v.Rows {
		rows = append(rows, "("+commaSeparated(d.expressions(row, nil))+")")
	}
	d.list("rows", rows)
}

// Filter keeps the rows for which a condition is TRUE.
type Filter struct {
	Input     Node
	Condition *expr.Expr
}

// Fields implements Node.
func (f *Filter) Fields() schema.Fields { return f.Input.Fields() }

// Inputs implements Node.
func (f *Filter) Inputs() []Node { return []Node{f.Input} }

func (f *Filter) withInputs(inputs []Node) Node { return &Filter{inputs[0], f.Condition} }

func (f *Filter) describe(d *description) {
	d.name = "Filter"
	d.condition("where", f.Condition, f.Input.Fields().Names())
}

// Project computes one output row from each input row.
type Project struct {
	Input   Node
	Columns schema.Fields
	// Expressions has an expression for each of Columns.
	Expressions []*expr.Expr
}

// Copying returns a projection that copies each column of a node, and to which more columns can be added.
func Copying(node Node) *Project {
	return &Project{node, slices.Clone(node.Fields()), ColumnsOf(node.Fields())}
}

// Add appends a column to a projection that is still being built, and returns the column's index.
func (p *Project) Add(name string, e *expr.Expr) int {
	p.Columns = append(p.Columns, schema.Field{Name: name, Type: e.Type})
	p.Expressions = append(p.Expressions, e)
	return len(p.Columns) - 1
}

// Fields implements Node.
func (p *Project) Fields() schema.Fields { return p.Columns }

// Inputs implements Node.
func (p *Project) Inputs() []Node { return []Node{p.Input} }

func (p *Project) withInputs(inputs []Node) Node {
	return &Project{inputs[0], p.Columns, p.Expressions}
}

// describe lists the columns that are always null separately, since an INSERT into a wide table often fills only a few
// columns.
func (p *Project) describe(d *description) {
	d.name = "Project"
	inputNames := p.Input.Fields().Names()
	var selected, null []string
	for i, e := range p.Expressions {
		if IsNull(e) {
			null = append(null, d.column(p.Columns, i))
		} else {
			selected = append(selected, d.aliased(d.expression(e, inputNames), p.Columns[i].Name))
		}
	}
	d.list("select", selected)
	if null != nil {
		d.list("null", null)
	}
}

// UnionAll gives the rows of each of its parts in turn. The parts have the same column types, and the first part's
// column names stand for all.
type UnionAll struct {
	Parts []Node
}

// Fields implements Node.
func (u *UnionAll) Fields() schema.Fields { return u.Parts[0].Fields() }

// Inputs implements Node.
func (u *UnionAll) Inputs() []Node { return u.Parts }

func (u *UnionAll) withInputs(inputs []Node) Node { return &UnionAll{inputs} }

func (u *UnionAll) describe(d *description) { d.name = "UnionAll" }

// Sort orders its input. Rows that tie keep their order.
type Sort struct {
	Input Node
	Keys  []SortKey
}

// SortKey is one entry of ORDER BY.
type SortKey struct {
	// Column is an index into the input row.
	Column     int
	Descending bool
	NullsFirst bool
}

// Fields implements Node.
func (s *Sort) Fields() schema.Fields { return s.Input.Fields() }

// Inputs implements Node.
func (s *Sort) Inputs() []Node { return []Node{s.Input} }

func (s *Sort) withInputs(inputs []Node) Node { return &Sort{inputs[0], s.Keys} }

func (s *Sort) describe(d *description) {
	d.name = "Sort"
	d.list("by", d.sortKeys(s.Fields(), s.Keys))
}

// Limit skips the first Offset rows of its input, and then gives at most Count rows.
type Limit struct {
	Input  Node
	Offset int64
	// Count is negative if there is no upper limit.
	Count int64
}

// Fields implements Node.
func (l *Limit) Fields() schema.Fields { return l.Input.Fields() }

// Inputs implements Node.
func (l *Limit) Inputs() []Node { return []Node{l.Input} }

func (l *Limit) withInputs(inputs []Node) Node { return &Limit{inputs[0], l.Offset, l.Count} }

func (l *Limit) describe(d *description) {
	d.name = "Limit"
	if l.Offset > 0 {
		d.add("offset=%d", l.Offset)
	}
	if l.Count >= 0 {
		d.add("count=%d", l.Count)
	}
}

// Scans returns the scans of a tree, from left to right.
func Scans(node Node) []*Scan { return NodesOf[*Scan](node) }
