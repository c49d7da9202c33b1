package expr

import (
	"strconv"

	"merger/internal/base/suggest"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

func init() {
	// ROW(a, b) has no names for its fields, so they get Flink's names EXPR$0, EXPR$1 and so on.
	define("ROW", "any...", func(c *call) *Expr {
		t := schema.Type{Kind: schema.Row}
		for i, arg := range c.args {
			t.Fields = append(t.Fields, schema.Field{Name: "EXPR$" + strconv.Itoa(i), Type: arg.Type.Nullable()})
		}
		return calledOnNull(t, c.args, nestArguments)
	})
}

// Member returns the expression row.name, which reads one field of a ROW.
func Member(at sql.Pos, row *Expr, name string) *Expr {
	if row.Type.Kind != schema.Row {
		at.Fail("a MAP takes ['key'], and JSON text takes JSON_VALUE", "%s has no field %s", row.Type.Nullable(), name)
	}
	fields := schema.Fields(row.Type.Fields)
	index := fields.Index(name)
	if index < 0 {
		at.Fail(suggest.Hint(name, fields.Names()), "the ROW has no field %s", name)
	}
	op := &operator{name: "FIELD", at: at, settings: strconv.Itoa(index)}
	op.format = func(args []fragment) fragment {
		return atom(args[0].operand(atomPrecedence) + "." + sql.QuoteNameIfNeeded(name))
	}
	op.compile = func(args []*Expr) *Expr {
		row := args[0]
		e := strictUnary(fields[index].Type, row, func(env *Env, v value.Value) value.Value {
			return env.members(v)[index]
		}).addingNoFailure()
		if column, isColumn := row.AsColumn(); isColumn {
			e.Parts = []Part{{Column: column, Field: index}}
		}
		return e
	}
	return op.apply(row)
}

// WithMember returns a ROW in which the field at index is replaced by member, as UPDATE … SET row.field = … needs. If
// the ROW is NULL, the other fields of the result are NULL.
func WithMember(row *Expr, index int, member *Expr) *Expr {
	t := row.Type
	op := &operator{name: "WITH_FIELD", settings: strconv.Itoa(index)}
	op.format = func(args []fragment) fragment {
		return formatFunction(op.name, []fragment{args[0], atom(sql.QuoteText(t.Fields[index].Name)), args[1]})
	}
	op.compile = func(args []*Expr) *Expr {
		row := args[0]
		member := args[1]
		e := derive(t, args, func(env *Env) value.Value {
			members := row.Eval(env).Members(nil)
			members = append(members, make([]value.Value, len(t.Fields)-len(members))...)
			members[index] = member.Eval(env).Stored()
			return value.Nest(members)
		})
		// The column's other fields are only copied, so Parts, which lists what the expression reads, leaves them out.
		if row.isColumn {
			e.Parts = member.Parts
		}
		return e
	}
	return op.apply(row, member)
}
