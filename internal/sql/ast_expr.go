package sql

import "merger/schema"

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
