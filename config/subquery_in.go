package config

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/schema"
)

// This file computes the value of x IN (subquery) in SQL's three-valued logic. It is TRUE if the subquery has a row
// that equals x. Otherwise it is NULL if some row might equal x, because they differ only where one of them is NULL.
// Otherwise it is FALSE.

// inColumnsMax bounds the columns of an IN whose value is needed. Each column doubles the work of mightMatchRow.
const inColumnsMax = 6

// isIn returns the value of an IN for the block's row.
func (b *block) isIn(use *sql.Subquery, operands []*expr.Expr, rows subqueryRows) *expr.Expr {
	at := use.Pos
	requireSteady(at, operands...)
	compared := b.inKeys(use, operands, rows)
	matching := rows
	matching.keys = slices.Concat(rows.keys, compared)
	var mightMatch *expr.Expr
	switch {
	case len(compared) == 1:
		mightMatch = b.mightMatchValue(at, rows, compared[0])
	case len(compared) <= inColumnsMax:
		mightMatch = b.mightMatchRow(at, rows, compared)
	default:
		use.Fail("write EXISTS or NOT EXISTS", "here IN can compare at most %d columns", inColumnsMax)
	}
	unknown := plan.Null(schema.Type{Kind: schema.Boolean})
	isMatch := b.hasMatch(at, matching)
	result := b.scope.Call(at, "CASE", isMatch, expr.Boolean(true), mightMatch, unknown, expr.Boolean(false))
	return result.FailingWith(leftSides(compared)...)
}

// mightMatchValue returns the condition that the subquery has a row for which one comparison is NULL.
func (b *block) mightMatchValue(at sql.Pos, rows subqueryRows, compared expr.JoinKey) *expr.Expr {
	summary := b.summarize(at, rows, func(inner *block) []sql.Item {
		countValues := aggregateCall(at, "COUNT", inner.syntaxFor(at, "value", compared.Right))
		return []sql.Item{hasRows(at, "has_rows"), hasMoreRows(at, countValues, "has_null")}
	})
	columns := b.attach(at, summary)
	hasAnyRow := columns[0]
	hasNull := columns[1]
	isNull := b.scope.Call(at, "IS NULL", compared.Left)
	return b.scope.Call(at, "OR", hasNull, expr.And(hasAnyRow, isNull))
}

// mightMatchRow returns the condition that the subquery has a row for which none of some comparisons is FALSE.
//
// To find such rows by equalities, both sides are repeated for each set of the compared columns, with NULLs in that
// set. An outer row then meets an inner row if its own set is where the inner row is NULL, and the other way round.
func (b *block) mightMatchRow(at sql.Pos, rows subqueryRows, compared []expr.JoinKey) *expr.Expr {
	outerValues := leftSides(slices.Concat(rows.keys, compared))
	domain := (&subquery{at: at, outer: b}).domain(outerValues)
	domainColumns := plan.ColumnsOf(domain.Fields())

	left := &plan.UnionAll{}
	right := &plan.UnionAll{}
	var keys []expr.JoinKey
	for set := range 1 << len(compared) {
		outer := plan.Copying(domain)
		inner := &plan.Project{Input: rows.node}
		keys = nil
		addKey := func(outerValue, innerValue *expr.Expr, matchesNull bool) {
			keys = append(keys, expr.JoinKey{
				Left:        expr.Column(outer.Add("key", outerValue), outerValue.Type),
				Right:       expr.Column(inner.Add("key", innerValue), innerValue.Type),
				MatchesNull: matchesNull,
			})
		}
		for i, key := range rows.keys {
			addKey(domainColumns[i], key.Right, key.MatchesNull)
		}
		for i, key := range compared {
			outerValue := domainColumns[len(rows.keys)+i]
			isInSet := set&(1<<i) != 0
			addKey(b.scope.Call(at, "IS NULL", outerValue), expr.Boolean(isInSet), false)
			if isInSet {
				addKey(plan.Null(outerValue.Type), plan.Null(key.Right.Type), true)
			} else {
				addKey(outerValue, key.Right, true)
			}
		}
		left.Parts = append(left.Parts, outer)
		right.Parts = append(right.Parts, inner)
	}

	met := subqueryRows{node: plan.NewJoin(at, plan.SemiJoin, plan.Simplify(left), plan.Simplify(right), nil, keys...)}
	for i, e := range outerValues {
		met.keys = append(met.keys, expr.JoinKey{Left: e, Right: domainColumns[i], MatchesNull: true})
	}
	return b.hasMatch(at, met)
}
