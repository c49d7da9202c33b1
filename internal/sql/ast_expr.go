package sql

import (
	"slices"

	"merger/schema"
)

// Expr is a *Name, or a pointer to one of the types in this file.
type Expr = Node

// LiteralKind is the syntactic form of a literal.
type LiteralKind uint8

// The kinds of literal. Do not reorder them. Their numbers go into the hashes of expressions, and tables store such
// hashes to detect that an expression has changed.
const (
	NullLiteral LiteralKind = iota
	BooleanLiteral
	NumberLiteral
	TextLiteral
	BytesLiteral
	// Word is a keyword that is an argument, such as DAY in TIMESTAMPADD(DAY, 1, ts).
	Word
)

// Literal is a constant.
type Literal struct {
	Pos
	Kind LiteralKind
	// Text is the literal without its quotes. A negative number includes its sign.
	Text string
}

// Star is * or table.*.
type Star struct {
	Pos
	Table string
}

// Call is a call of a function or an operator. Special syntax is turned into plain arguments: for example, the
// arguments of CASE are pairs of a condition and a result, followed by the ELSE result.
type Call struct {
	Pos
	// Name is in upper case, such as UPPER, + or IS NULL.
	Name string
	Args []Expr
	// Type is the target type of CAST or TRY_CAST, or the type in a JSON function's RETURNING clause, and otherwise
	// nil.
	Type *schema.Type

	// The other fields are the clauses of an aggregate call.

	Distinct bool
	// IgnoresNulls is set by IGNORE NULLS.
	IgnoresNulls bool
	// OrderBy is the ORDER BY after the arguments, or the one in WITHIN GROUP (…).
	OrderBy []Ordering
	// Filter is the condition of FILTER (WHERE …), or nil.
	Filter Expr
}

// HasAggregateClauses reports whether the call has a clause that only an aggregate function takes.
func (c *Call) HasAggregateClauses() bool {
	return c.Distinct || c.IgnoresNulls || c.OrderBy != nil || c.Filter != nil
}

// Member reads a field from an expression of type ROW, as in items[1].price. Ident is the field's name.
type Member struct {
	Ident
	Of Expr
}

// Interval is INTERVAL 'amount' unit.
type Interval struct {
	Pos
	Amount, Unit string
	// To is the last unit of a compound interval, such as MINUTE in '1 02:30' DAY TO MINUTE, or "".
	To string
}

// Over is the call of a window function, as in ROW_NUMBER() OVER (PARTITION BY a ORDER BY b). A window that the call
// refers to by name has been filled in from the SELECT's WINDOW clause.
type Over struct {
	Pos
	Call        *Call
	PartitionBy []Expr
	OrderBy     []Ordering
}

// SubqueryKind says how an expression uses the rows of a query.
type SubqueryKind string

// The kinds of subquery.
const (
	ScalarSubquery SubqueryKind = "a scalar subquery"
	ExistsSubquery SubqueryKind = "EXISTS"
	InSubquery     SubqueryKind = "IN"
)

// Subquery is a query inside an expression. NOT IN and NOT EXISTS are a call of NOT around it.
type Subquery struct {
	Pos
	Kind SubqueryKind
	// Operands has what stands before IN: a for a IN (…), and a and b for (a, b) IN (…).
	Operands []Expr
	Query    *Query
}

// Operands returns the expressions directly inside an expression. It leaves out those inside the query of a Subquery.
// For an Over it gives the arguments of the call, and not the call itself, which is no aggregate of the SELECT.
func Operands(e Expr) (operands []Expr) {
	var orderings []Ordering
	switch e := e.(type) {
	case *Member:
		return []Expr{e.Of}
	case *Subquery:
		return e.Operands
	case *Over:
		operands = slices.Concat(Operands(e.Call), e.PartitionBy)
		orderings = e.OrderBy
	case *Call:
		operands = slices.Clip(e.Args)
		if e.Filter != nil {
			operands = append(operands, e.Filter)
		}
		orderings = e.OrderBy
	}
	for _, ordering := range orderings {
		operands = append(operands, ordering.Expr)
	}
	return operands
}

// Find returns the outermost parts of some expressions that are of type T and pass a test, from left to right. A nil
// test accepts all. Find descends as Operands does, and skips nil expressions.
func Find[T Expr](test func(T) bool, expressions ...Expr) (found []T) {
	for _, e := range expressions {
		if part, isOfType := e.(T); isOfType && (test == nil || test(part)) {
			found = append(found, part)
			continue
		}
		found = append(found, Find(test, Operands(e)...)...)
	}
	return found
}
