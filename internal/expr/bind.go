package expr

import (
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"merger/internal/base/suggest"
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
}

// Named is a column that an expression can refer to by name.
type Named struct {
	Name string
	*Expr
	// Hidden leaves the column out of SELECT *.
	Hidden bool
}

// Scope holds the columns that the names in an expression can refer to.
type Scope struct {
	Session
	// Table is the table name or alias that may qualify a column, as in t.id.
	Table   string
	Columns []Named
	// Joined is the scope of a second table, or nil. At evaluation, the columns of both tables are in one input row.
	Joined *Scope
	// Aggregate binds a call of COUNT, SUM, MIN or MAX. If it is nil, such a call is an error.
	Aggregate func(*sql.Call) *Expr
}

// IsAggregate reports whether the named function combines many rows into one value.
func IsAggregate(name string) bool {
	return slices.Contains([]string{"COUNT", "SUM", "MIN", "MAX"}, name)
}

// Bind resolves the names in a parsed expression, checks its types and compiles it.
func (s *Scope) Bind(node sql.Expr) *Expr {
	e := s.bind(node)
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
	switch node := node.(type) {
	case *sql.Name:
		return s.bindName(node)
	case *sql.Literal:
		return bindLiteral(node)
	case *sql.Member:
		return Member(node.Pos, s.bind(node.Of), node.Name)
	case *sql.Call:
		return s.bindCall(node)
	case *sql.Interval:
		node.Fail("write it as in ts + INTERVAL '1' DAY", "an interval can only be added to a time, or taken from one")
	}
	node.Position().Fail("name a column", "* is not allowed here")
	return nil
}

// find returns the column with the given name, or nil. It fails if the name is ambiguous.
func (s *Scope) find(at sql.Pos, name string) *Expr {
	var found *Expr
	for _, column := range s.Columns {
		if column.Name != name {
			continue
		}
		if found != nil {
			at.Fail("rename one with AS", "there are two columns named %s", name)
		}
		found = column.Expr
	}
	return found
}

// Unqualified removes the catalog, database and table from a dotted name. It returns the column, followed by the names
// of any ROW fields. For db.orders.address.city it returns address and city.
func (s *Scope) Unqualified(name *sql.Name) []string {
	parts := name.Parts
	// The table is one of the first three parts, and is never the last part.
	table := slices.Index(parts[:min(3, len(parts)-1)], s.Table)
	if table < 0 {
		return parts
	}
	// A ROW column may have the name of its table. In t.x, t means that column only if the table t has no column x.
	if s.find(name.Pos, parts[table+1]) == nil && s.find(name.Pos, parts[0]) != nil {
		return parts
	}
	return parts[table+1:]
}

func (s *Scope) bindName(name *sql.Name) *Expr {
	parts := s.Unqualified(name)
	column := parts[0]
	if joined := s.Joined; joined != nil && len(parts) == len(name.Parts) {
		inThis := s.find(name.Pos, column) != nil
		inJoined := joined.find(name.Pos, column) != nil
		qualifiedByJoined := len(joined.Unqualified(name)) < len(parts)
		if qualifiedByJoined || (inJoined && !inThis) {
			return joined.bindName(name)
		}
		if inJoined {
			hint := "write " + s.Table + "." + column + " or " + joined.Table + "." + column
			name.Fail(hint, "both tables have a column %s", column)
		}
	}
	e := s.find(name.Pos, column)
	if e == nil {
		name.Fail(s.hintForMissing(column), "there is no column %s", column)
	}
	for _, field := range parts[1:] {
		e = Member(name.Pos, e, field)
	}
	return e
}

func (s *Scope) hintForMissing(column string) string {
	if len(s.Columns) == 0 {
		return "if you mean a string, put it in single quotes"
	}
	names := make([]string, len(s.Columns))
	for i, c := range s.Columns {
		names[i] = c.Name
	}
	return suggest.Hint(column, names)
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
		if s.Aggregate == nil {
			const hint = "a query allows it only in its outermost SELECT; in a job, insert the rows as they are " +
				"into a table with 'merge-engine' = 'aggregation', and set 'fields.<column>.aggregate-function'"
			node.Fail(hint, "the aggregate %s is not allowed here", node.Name)
		}
		return s.Aggregate(node)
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
