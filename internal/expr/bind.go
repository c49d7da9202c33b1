package expr

import (
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	"merger/internal/base/suggest"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// Session holds the settings that expressions obey.
type Session struct {
	Zone *time.Location
	// LegacyCast makes a failed CAST null.
	LegacyCast bool
}

// Named is a column as a query sees it.
type Named struct {
	Name string
	*Expr
	// Hidden leaves it out of *.
	Hidden bool
}

// Scope is what the names of an expression can mean.
type Scope struct {
	Session
	// Table is the name or alias that may qualify a column.
	Table   string
	Columns []Named
	// Joined, if set, is a second table, whose columns lie in the same row.
	Joined *Scope
	// Aggregate, if set, binds COUNT, SUM, MIN and MAX.
	Aggregate func(*sql.Call) *Expr
}

// IsAggregate reports whether a function takes many rows.
func IsAggregate(name string) bool {
	return slices.Contains([]string{"COUNT", "SUM", "MIN", "MAX"}, name)
}

// Bind binds an expression.
func (s *Scope) Bind(node sql.Expr) *Expr { return s.bind(node).SpeltAs(s.spelling(node)) }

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
	node.Position().Fail("name a column", "* cannot stand here")
	return nil
}

// Condition binds the BOOLEAN of a WHERE.
func (s *Scope) Condition(node sql.Expr) *Expr { return needBoolean(node.Position(), s.Bind(node)) }

func needBoolean(at sql.Pos, e *Expr) *Expr {
	if e.Type.Kind != schema.Boolean && e.Type.Kind != schema.Null {
		at.Fail("compare it with something, as in x > 0", "a condition must be BOOLEAN, and this is %s", e.Type.Nullable())
	}
	return e
}

func (s *Scope) find(at sql.Pos, name string) *Expr {
	var found *Expr
	for _, c := range s.Columns {
		if c.Name == name && found != nil {
			at.Fail("rename one with AS", "there are two columns named %s", name)
		} else if c.Name == name {
			found = c.Expr
		}
	}
	return found
}

// Unqualified returns the parts of a name from its column on.
func (s *Scope) Unqualified(name *sql.Name) []string {
	parts := name.Parts
	// The table's own name may come after its catalog and database.
	if at := slices.Index(parts[:min(3, len(parts)-1)], s.Table); at >= 0 &&
		(s.find(name.Pos, parts[at+1]) != nil || s.find(name.Pos, parts[0]) == nil) {
		return parts[at+1:]
	}
	return parts
}

func (s *Scope) bindName(name *sql.Name) *Expr {
	parts := s.Unqualified(name)
	if other := s.Joined; other != nil && len(parts) == len(name.Parts) {
		switch here, there := s.find(name.Pos, parts[0]) != nil, other.find(name.Pos, parts[0]) != nil; {
		case len(other.Unqualified(name)) < len(parts), there && !here:
			return other.bindName(name)
		case there:
			name.Fail("write "+s.Table+"."+parts[0]+" or "+other.Table+"."+parts[0], "both tables have a column %s", parts[0])
		}
	}
	e := s.find(name.Pos, parts[0])
	if e == nil {
		hint := "a string takes single quotes"
		if len(s.Columns) > 0 {
			names := make([]string, len(s.Columns))
			for i, c := range s.Columns {
				names[i] = c.Name
			}
			hint = suggest.Hint(parts[0], names)
		}
		name.Fail(hint, "there is no column %s", parts[0])
	}
	for _, part := range parts[1:] {
		e = Member(name.Pos, e, part)
	}
	return e
}

// Member returns a field of a ROW.
func Member(at sql.Pos, row *Expr, name string) *Expr {
	if row.Type.Kind != schema.Row {
		at.Fail("a MAP takes ['key'], and JSON text takes JSON_VALUE", "%s has no field %s", row.Type.Nullable(), name)
	}
	fields := schema.Fields(row.Type.Fields)
	index := fields.Index(name)
	if index < 0 {
		at.Fail(suggest.Hint(name, fields.Names()), "the ROW has no field %s", name)
	}
	e := mapped(fields[index].Type, row, func(env *Env, v value.Value) value.Value { return env.members(v)[index] })
	if row.isColumn {
		e.Parts = []Part{{row.Reads[0], index}}
	}
	return e
}

// members returns a nested value's members, which are good until the next evaluation.
func (env *Env) members(v value.Value) []value.Value {
	base := len(env.stack)
	all := v.Members(env.stack)
	env.stack = all[:base]
	return all[base:]
}

func bindLiteral(l *sql.Literal) *Expr {
	switch l.Kind {
	case sql.BooleanLiteral:
		return Constant(value.Bool(l.Text == "TRUE"), booleanType)
	case sql.NumberLiteral:
		return bindNumber(l)
	case sql.TextLiteral, sql.Word:
		return Text(l.Text)
	case sql.BytesLiteral:
		data, err := hex.DecodeString(l.Text)
		if err != nil {
			l.Fail("write pairs of hexadecimal digits, as in X'0aff'", "the bytes cannot be read")
		}
		return Constant(value.Text(string(data)), bytesType)
	}
	return Constant(value.Value{}, schema.Type{})
}

func bindNumber(l *sql.Literal) *Expr {
	if strings.ContainsAny(l.Text, "eE") {
		v, ok := value.ParseFloat(l.Text, schema.Double)
		if !ok {
			l.Fail("the largest is about 1.8E308", "the number %s does not fit DOUBLE", l.Text)
		}
		return Constant(v, doubleType)
	}
	for _, t := range []schema.Type{intType, bigIntType} {
		if v, ok := value.ParseInteger(l.Text, t.Kind); ok {
			return Constant(v, t)
		}
	}
	whole, fraction, _ := strings.Cut(strings.TrimLeft(l.Text, "-0"), ".")
	t := decimalType(max(1, len(whole))+len(fraction), len(fraction))
	if whole == "" && t.Precision > value.MaxDigits {
		t.Precision--
	}
	if t.Precision > value.MaxDigits {
		l.Fail("add E0 to make it a DOUBLE", "the number has more than %d digits", value.MaxDigits)
	}
	v, _ := value.ParseDecimal(l.Text, t.Precision, t.Scale)
	return Constant(v, t)
}

func (s *Scope) bindCall(node *sql.Call) *Expr {
	if IsAggregate(node.Name) {
		if s.Aggregate == nil {
			node.Fail("a query takes it in its outermost SELECT; in a job, insert the rows as they are into a table with 'merge-engine' = 'aggregation', and set "+
				"'fields.<column>.aggregate-function'", "the aggregate %s cannot stand here", node.Name)
		}
		return s.Aggregate(node)
	}
	c := &call{Call: node, scope: s}
	if e := c.bindInterval(); e != nil {
		return e
	}
	overloads := functions[node.Name]
	if overloads == nil {
		hint := "docs/functions.md lists the functions"
		if closest := suggest.Closest(node.Name, Functions()); closest != "" {
			hint = "did you mean " + closest + "? " + hint
		}
		node.Fail(hint, "the function %s is not supported", node.Name)
	}
	for _, arg := range node.Args {
		c.args = append(c.args, s.bind(arg))
	}
	return c.resolve(overloads)
}

// Functions returns the names of all functions and operators.
func Functions() []string { return slices.Sorted(maps.Keys(functions)) }
