package plan

import "merger/internal/expr"

// Output is an expression together with the column of the result row that it fills.
type Output struct {
	// Column is an index into the result row.
	Column int
	*expr.Expr
}
