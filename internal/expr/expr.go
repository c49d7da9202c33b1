// Package expr binds parsed SQL expressions to columns and types, and evaluates them.
//
// A bound expression, an [Expr], is a tree of columns, constants and calls. A planner can print the tree
// ([Expr.SQL]), hash it ([Expr.Hash]) and rewrite it ([Expr.Substitute]). Each node also holds a closure, Eval, which
// is compiled from the node's arguments when the node is built. Evaluation only calls closures and never walks the
// tree.
//
// Result types follow Flink's rules. Where Flink would wrap around, truncate or return NULL for a value that does not
// fit its type, evaluation reports an error in [Env.Err].
//
// Binding reports a mistake in the script through [sql.Pos.Fail], which panics. Callers recover with [sql.Catch].
//
// An Expr never changes once it is built, so goroutines may share it. Each goroutine needs its own [Env].
package expr

import (
	"fmt"
	"slices"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// Env is the state of evaluation: the input row, and the first error.
type Env struct {
	// Row is the row that column references read.
	Row []value.Value
	// Err is the first error of an evaluation. While Err is set, results are meaningless. The caller resets Err.
	Err error
	// stack holds the arguments of the calls in progress, so that a call allocates no slice.
	stack []value.Value
}

// evalError is an error that evaluation met in a row's values, such as an overflow or a division by zero.
type evalError struct {
	// at is the position in the script of the call that failed.
	at sql.Pos
	// column names the table column that the value was computed for. It is empty unless the failure was within the
	// result of Session.Assign.
	column string
	cause  string
}

func (f *evalError) Error() string {
	if f.column == "" {
		return fmt.Sprintf("%s: %s", f.at, f.cause)
	}
	return fmt.Sprintf("%s: column %s: %s", f.at, f.column, f.cause)
}

// fail records an evalError, unless an earlier error is recorded. It returns NULL for the caller to return.
func (env *Env) fail(at sql.Pos, format string, args ...any) value.Value {
	if env.Err == nil {
		env.Err = &evalError{at: at, cause: fmt.Sprintf(format, args...)}
	}
	return value.Value{}
}

// Expr is a bound expression: a column, a constant, or a call whose arguments are other expressions.
//
// A view that uses one of its input's columns twice shares that column's expression. So the tree is really a directed
// acyclic graph, and code that walks it must not visit a shared node once for each path. [Expr.Nodes] does it right.
type Expr struct {
	Type schema.Type
	// Eval computes the expression for env.Row. A text result may share memory with the row.
	Eval func(env *Env) value.Value
	// Reads lists the indexes of the columns that the result depends on, in ascending order.
	Reads []int
	// Parts is like Reads, but names a single field of a ROW column if only that field is read. It is not sorted.
	Parts []Part
	// Volatile is set if the result also depends on the clock or on random numbers.
	Volatile bool
	// UsesZone is set if the result depends on the session's time zone. It stays set after constant folding.
	UsesZone bool
	// Fingerprint identifies the expression as the script wrote it, ignoring white space, aliases and implicit casts.
	// It is empty for a column that the script has not referred to by name. A table stores digests of the fingerprints
	// of the expressions that compute its bucket key (the columns whose hash picks a row's bucket), so the fingerprint
	// of an expression must never change. For any other purpose, use Hash.
	Fingerprint string

	// call is the operator and the arguments. It is nil for a column and for a constant.
	call *callNode

	// The fields below are what compilation has found out about the closure.

	// isColumn is set if Eval returns the column Reads[0] unchanged. A cast that changes no value keeps it set.
	isColumn bool
	// isConstant is set if Eval always returns the same value and never fails.
	isConstant bool
	// neverFails is set if Eval is known never to set env.Err.
	neverFails bool
	// argumentsNeverFail is set if no argument of the call can fail.
	argumentsNeverFail bool
	// checksColumn is set if Eval either returns the column Reads[0] unchanged or fails.
	checksColumn bool
	// convertsOffsets is set if text is parsed as a TIMESTAMP. A text that has a UTC offset is then converted to the
	// session's time zone. No other text depends on the zone, so UsesZone is not set.
	convertsOffsets bool
	predicate
}

// Part is a whole column, or one field of a ROW column.
type Part struct {
	Column int
	// Field is the index of the field in the ROW, or negative for the whole column.
	Field int
}

// Column returns the expression that reads one column of the row.
func Column(index int, t schema.Type) *Expr {
	return &Expr{
		Type:       t,
		Eval:       func(env *Env) value.Value { return env.Row[index] },
		Reads:      []int{index},
		Parts:      []Part{{Column: index, Field: -1}},
		isColumn:   true,
		neverFails: true,
	}
}

// Reference returns the expression by which an outer query refers to a column that an inner query computes.
//
// The result is a Column with the type and the fingerprint of the inner expression. If the inner expression is a
// constant, the result is that constant, because some functions need a constant argument while they are bound.
func Reference(index int, inner *Expr) *Expr {
	if inner.isConstant {
		return inner
	}
	return Column(index, inner.Type).WithFingerprint(inner.Fingerprint)
}

// Constant returns the expression whose value is always v.
func Constant(v value.Value, t schema.Type) *Expr {
	return &Expr{
		Type:       t,
		Eval:       func(*Env) value.Value { return v },
		isConstant: true,
		neverFails: true,
	}
}

// Text returns a constant STRING.
func Text(s string) *Expr { return Constant(value.Text(s), stringType) }

// ReadsOnly reports whether the result of e is determined by the given columns alone.
func (e *Expr) ReadsOnly(columns []int) bool {
	isOther := func(column int) bool { return !slices.Contains(columns, column) }
	return !e.Volatile && !slices.ContainsFunc(e.Reads, isOther)
}

// CanFail reports whether evaluating e may set env.Err. It may report true for an expression that never fails, but
// never false for an expression that can.
func (e *Expr) CanFail() bool { return !e.neverFails }

// AsColumn returns the index of a column, if e returns that column's value unchanged.
func (e *Expr) AsColumn() (int, bool) {
	if !e.isColumn {
		return 0, false
	}
	return e.Reads[0], true
}

// AsCheckedColumn is like AsColumn, but also accepts an expression that fails for some values of the column, such as
// a text that is too long, and returns all other values unchanged.
func (e *Expr) AsCheckedColumn() (int, bool) {
	if !e.isColumn && !e.checksColumn {
		return 0, false
	}
	return e.Reads[0], true
}

// AsLosslessColumn returns the column that e copies or casts, if no two of its values give the same result.
func (e *Expr) AsLosslessColumn() (column int, isCopy bool) {
	if column, isCopy := e.AsCheckedColumn(); isCopy {
		return column, true
	}
	if end, isStart := e.AsWindowStart(); isStart {
		return end.AsLosslessColumn()
	}
	name, args, _ := e.AsCall()
	if !slices.Contains([]string{"CAST", "CONVERT", "ASSIGN", "WIDEN"}, name) {
		return 0, false
	}
	from := args[0].Type
	to := e.Type
	isWholeText := to.Kind == schema.VarChar && to.Precision == schema.Unbounded
	// A number that does not fit an integer type, or a text that is too long to assign, is an error.
	isChecked := (from.Kind.IsInteger() && (to.Kind.IsInteger() || to.Kind == schema.Decimal)) ||
		(name != "CAST" && from.Kind.IsText() && to.Kind == schema.VarChar)
	if !value.Widens(from, to) && !isChecked && (!isWholeText || !from.Kind.IsInteger()) {
		return 0, false
	}
	return args[0].AsLosslessColumn()
}

// AsConstant returns the value of e, if e is a constant.
func (e *Expr) AsConstant() (value.Value, bool) {
	if !e.isConstant {
		return value.Value{}, false
	}
	return e.Eval(nil), true
}
