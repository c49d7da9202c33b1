package config

import (
	"cmp"
	"slices"
	"strings"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/schema"
)

// This file binds UNNEST and LATERAL. A member is an element of an ARRAY, or an entry of a MAP.

// lateralJoin binds a join whose right side is UNNEST or a LATERAL subquery. Both may refer to the left side.
func (p *planner) lateralJoin(tables tableScope, j *sql.Join, left relation) relation {
	from := j.Right
	if kindOf(j).PadsLeft() {
		j.Fail("write CROSS JOIN or LEFT JOIN", "a %s JOIN cannot have UNNEST or LATERAL on its right", j.Kind)
	}
	left.node = left.qualified()
	rows := p.newBlock(tables, left)
	query := from.Query
	switch {
	case from.Unnest != nil && !j.Natural && j.Using == nil && (kindOf(j) == plan.InnerJoin || isAlwaysTrue(j.On)):
		rows.compute(from.Unnest.Collection)
		collection := rows.scope.Bind(from.Unnest.Collection)
		node, members := unnest(from, rows.node, collection, kindOf(j) == plan.LeftJoin)
		width := len(node.Fields())
		columns := slices.Delete(plan.Indexes(width), len(left.fields), width-len(members.fields))
		pair := pairOf(from.Pos, left, members)
		pairs := p.newBlock(tables, pair.over(picking(node, columns)))
		if !isAlwaysTrue(j.On) {
			pairs.where(j.On)
		}
		return pair.over(pairs.node)
	case from.Unnest != nil:
		query = &sql.Query{Pos: from.Pos, Selects: []*sql.Select{sql.SelectAll(from)}, Limit: -1}
	case query == nil:
		return p.joinOn(tables, j, left, p.from(tables, from))
	}
	result := rows.openSubquery(j.Pos, query).rows()
	right := relation{node: result.node, fields: result.node.Fields(), visibility: make([]visibility, result.width)}
	for range result.keys {
		right.visibility = append(right.visibility, visibility{hidden: true, needsTable: true})
	}
	return p.joinOn(tables, j, left, right.named(from), result.keys...)
}

func isAlwaysTrue(on sql.Expr) bool {
	literal, isLiteral := on.(*sql.Literal)
	return isLiteral && literal.Kind == sql.BooleanLiteral && literal.Text == "TRUE"
}

// unnest binds a FROM that is UNNEST, given its argument over an input's row. It returns each input row once for each
// member, with the members' columns last, and the names of those columns.
func unnest(from *sql.From, input plan.Node, collection *expr.Expr, isOuter bool) (plan.Node, relation) {
	node := &plan.Unnest{GivesOrdinal: from.Unnest.WithOrdinality, IsOuter: isOuter}
	t := collection.Type
	switch {
	case t.Kind == schema.Map:
		node.Members = schema.Fields{{Name: "KEY", Type: *t.Member(0)}, {Name: "VALUE", Type: *t.Member(1)}}
	case t.Kind != schema.Array:
		from.Unnest.Collection.Position().Fail("SPLIT makes an array of a text",
			"UNNEST takes an ARRAY or a MAP, and this is %s", t.Nullable())
	case t.Member(0).Kind == schema.Row:
		node.Members = slices.Clone(t.Member(0).Fields)
	default:
		node.Members = schema.Fields{{Name: cmp.Or(from.Alias, "EXPR$0"), Type: *t.Member(0)}}
	}
	for i := range node.Members {
		node.Members[i].Type = node.Members[i].Type.Nullable()
	}
	project := plan.Copying(input)
	node.Column = columnFor(project, collection)
	node.Input = project
	members := relation{fields: node.Fields()[len(project.Columns):]}.named(from)
	for i := range node.Members {
		node.Members[i].Name = strings.TrimPrefix(from.Alias+"."+members.fields[i].Name, ".")
	}
	return plan.Simplify(node), members
}
