package expr

import (
	"encoding/hex"
	"strings"
	"time"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// Session holds the settings of a script that affect the results of expressions.
type Session struct {
	// Zone is the time zone in which instants are converted to and from wall-clock times.
	Zone *time.Location
	// LegacyCast makes a CAST return NULL instead of failing, like TRY_CAST.
	LegacyCast bool
	// NarrowsNumbers lets Assign take a number of a wider type than the column's, if its value fits. It is set in a
	// statement with a SUM, whose type is wider than in Flink.
	NarrowsNumbers bool
}

// Bind resolves the names in a parsed expression, checks its types and compiles it.
func (s *Scope) Bind(node sql.Expr) *Expr {
	e := s.bind(node)
	if s.Resolve != nil {
		return e // Only what is computed straight from a source's row has a fingerprint.
	}
	return e.WithFingerprint(s.fingerprint(node))
}

// Condition is like Bind for an expression that must be BOOLEAN, such as a WHERE clause.
func (s *Scope) Condition(node sql.Expr) *Expr {
	e := s.Bind(node)
	requireBoolean(node.Position(), e)
	return e
}

func requireBoolean(at sql.Pos, e *Expr) {
	if e.Type.Kind != schema.Boolean && e.Type.Kind != schema.Null {
		at.Fail("compare it with something, as in x > 0",
			"a condition must be BOOLEAN, and this is %s", e.Type.Nullable())
	}
}

func (s *Scope) bind(node sql.Expr) *Expr {
	if s.Resolve != nil {
		if e := s.Resolve(node); e != nil {
			return e
		}
	}
	switch node := node.(type) {
	case *sql.Name:
		return s.bindName(node)
	case *sql.Literal:
		return bindLiteral(node)
	case *sql.Member:
		return Member(node.Pos, s.bind(node.Of), node.Name)
	case *sql.Call:
		return s.bindCall(node)
	case *sql.Subquery:
		node.Fail("a subquery can stand in the select list, WHERE, HAVING or ON of a query; "+
			"to change rows by another table, use MERGE INTO", "a subquery is not supported here")
	case *sql.Over:
		node.Fail("put it in the select list of a subquery, or in QUALIFY", "a window function is not allowed here")
	case *sql.Interval:
		node.Fail("write it as in ts + INTERVAL '1' DAY", "an interval can only be added to a time, or taken from one")
	}
	node.Position().Fail("name a column", "* is not allowed here")
	return nil
}

func bindLiteral(literal *sql.Literal) *Expr {
	switch literal.Kind {
	case sql.BooleanLiteral:
		return Constant(value.Bool(literal.Text == "TRUE"), booleanType)
	case sql.NumberLiteral:
		return bindNumber(literal)
	case sql.TextLiteral, sql.Word:
		return Text(literal.Text)
	case sql.BytesLiteral:
		data, err := hex.DecodeString(literal.Text)
		if err != nil {
			literal.Fail("write pairs of hexadecimal digits, as in X'0aff'", "the bytes cannot be read")
		}
		return Constant(value.Text(string(data)), bytesType)
	}
	return Constant(value.Value{}, schema.Type{})
}

// bindNumber types a number as Flink does. A number with an exponent is a DOUBLE. Any other number has the first of
// the types INT, BIGINT and DECIMAL that holds it.
func bindNumber(literal *sql.Literal) *Expr {
	text := literal.Text
	if strings.ContainsAny(text, "eE") {
		v, ok := value.ParseFloat(text, schema.Double)
		if !ok {
			literal.Fail("the largest is about 1.8E308", "the number %s does not fit DOUBLE", text)
		}
		return Constant(v, doubleType)
	}
	for _, t := range []schema.Type{intType, bigIntType} {
		if v, ok := value.ParseInteger(text, t.Kind); ok {
			return Constant(v, t)
		}
	}
	whole, fraction, _ := strings.Cut(strings.TrimLeft(text, "-0"), ".")
	t := decimalType(max(1, len(whole))+len(fraction), len(fraction))
	if whole == "" && t.Precision > value.MaxDigits {
		t.Precision-- // The zero before the point counts as a digit only while there is room for it.
	}
	if t.Precision > value.MaxDigits {
		literal.Fail("add E0 to make it a DOUBLE", "the number has more than %d digits", value.MaxDigits)
	}
	v, _ := value.ParseDecimal(text, t.Precision, t.Scale)
	return Constant(v, t)
}

func (s *Scope) bindCall(node *sql.Call) *Expr {
	if IsAggregate(node.Name) {
		node.Fail("an aggregate can stand in the select list, HAVING or ORDER BY, and not inside another aggregate",
			"the aggregate %s is not allowed here", node.Name)
	}
	if node.HasAggregateClauses() {
		node.Fail("DISTINCT, ORDER BY, IGNORE NULLS and FILTER belong to aggregates such as COUNT",
			"%s is not an aggregate function", node.Name)
	}
	if e := s.bindIntervalArithmetic(node); e != nil {
		return e
	}
	op := functionOperator(node, s.Session)
	args := make([]*Expr, len(node.Args))
	for i, arg := range node.Args {
		args[i] = s.bind(arg)
	}
	return op.apply(args...)
}
