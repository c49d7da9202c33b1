package config

import (
	"slices"

	"merger/internal/plan"
	"merger/internal/sql"
)

// A product is a list of tables with commas or CROSS JOIN between them, whose equalities are in WHERE. A factor is one
// of those tables.

// isProduct reports whether a join pairs all rows of two sides that do not depend on each other.
func isProduct(j *sql.Join) bool {
	hasCondition := j.On != nil || j.Using != nil || j.Natural
	return !hasCondition && j.Right.Unnest == nil && !j.Right.Lateral
}

type factor struct {
	relation
	// at is the position of the comma or the JOIN before the factor.
	at   sql.Pos
	from *sql.From
	// start is the index of the factor's first column in the product's row.
	start int
}

// product binds a product. It joins the factors in the order of the script, but postpones one that no equality of where
// links with those before it.
func (p *planner) product(tables tableScope, j *sql.Join, where sql.Expr) relation {
	var all relation
	var pending []factor
	var add func(at sql.Pos, from *sql.From)
	add = func(at sql.Pos, from *sql.From) {
		if from.Join != nil && from.Alias == "" && isProduct(from.Join) {
			add(at, from.Join.Left)
			add(from.Join.Pos, from.Join.Right)
			return
		}
		r := p.fromWhere(tables, from, where)
		pending = append(pending, factor{r, at, from, len(all.fields)})
		all = pairOf(from.Pos, all, r)
	}
	add(j.Pos, &sql.From{Join: j})
	equalities := p.equalityColumns(all, where)

	var node plan.Node
	// joined lists the columns of the product's row in the order in which node has them.
	var joined []int
	// left is the only factor of node, or nil once it has several.
	var left *sql.From
	for len(pending) > 0 {
		next := max(0, slices.IndexFunc(pending, func(f factor) bool { return f.isLinked(joined, equalities) }))
		f := pending[next]
		pending = slices.Delete(pending, next, next+1)
		if node == nil {
			node = f.qualified()
			left = f.from
		} else {
			node = plan.NewJoin(f.at, plan.InnerJoin, plan.Simplify(plan.Copying(node)), f.qualified(), nil)
			node = tables.ttls.applyToJoin(node, left, f.from)
			left = nil
		}
		for i := range f.fields {
			joined = append(joined, f.start+i)
		}
	}
	places := make([]int, len(joined))
	for place, column := range joined {
		places[column] = place
	}
	return all.over(picking(node, places))
}

// equalityColumns returns the columns that the two sides of each equality in a condition read.
func (p *planner) equalityColumns(r relation, condition sql.Expr) (equalities [][2][]int) {
	scope := p.scope(r, plan.ColumnsOf(r.fields))
	for _, conjunct := range conjunctsOf(condition) {
		// A conjunct that needs more than these columns is of no use here. Its mistakes are reported later.
		attempt(func() {
			if key, isEquality := scope.Bind(conjunct).AsJoinKey(); isEquality {
				equalities = append(equalities, [2][]int{key.Left.Reads, key.Right.Reads})
			}
		})
	}
	return equalities
}

// isLinked reports whether one of some equalities has the factor on one side, and only joined columns on the other.
func (f factor) isLinked(joined []int, equalities [][2][]int) bool {
	isOwn := func(columns []int) bool {
		return len(columns) > 0 && slices.Min(columns) >= f.start && slices.Max(columns) < f.start+len(f.fields)
	}
	isJoined := func(columns []int) bool {
		isMissing := func(column int) bool { return !slices.Contains(joined, column) }
		return len(columns) > 0 && !slices.ContainsFunc(columns, isMissing)
	}
	return slices.ContainsFunc(equalities, func(sides [2][]int) bool {
		return (isOwn(sides[0]) && isJoined(sides[1])) || (isOwn(sides[1]) && isJoined(sides[0]))
	})
}

// conjunctsOf splits a condition at its ANDs. A nil condition has no conjuncts.
func conjunctsOf(condition sql.Expr) []sql.Expr {
	if call, isCall := condition.(*sql.Call); isCall && call.Name == "AND" {
		return append(conjunctsOf(call.Args[0]), conjunctsOf(call.Args[1])...)
	}
	if condition == nil {
		return nil
	}
	return []sql.Expr{condition}
}
