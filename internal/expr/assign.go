package expr

import (
	"errors"
	"slices"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// assignable reports whether INSERT converts between two types without a CAST.
func assignable(from, to *schema.Type) bool {
	x, y := from.Kind, to.Kind
	switch {
	case x == schema.Null:
		return true
	case x.IsNumber() && y.IsNumber():
		return x <= y || (x == schema.Decimal && y.IsFloat())
	case x.IsNested():
		memberFits := func(a, b schema.Field) bool { return assignable(&a.Type, &b.Type) }
		return x == y && slices.EqualFunc(from.Fields, to.Fields, memberFits)
	case x.IsTimestamp():
		return y.IsTimestamp() || (x == schema.Timestamp && isTemporal(y))
	}
	return x == y || (x.IsText() && y.IsText()) || (x.IsBytes() && y.IsBytes())
}

// Assign returns e as a column stores it: a value that the column cannot hold fails, and every failure of e names the
// column. A literal may also fill a column of a narrower kind.
func (s Session) Assign(at sql.Pos, e *Expr, column schema.Field) *Expr {
	if !assignable(&e.Type, &column.Type) && !fitsLiterally(e, column.Type) {
		at.Fail("write CAST(… AS "+column.Type.Nullable().String()+"), and check the order: columns match by position",
			"the column %s is %s, and cannot take %s", column.Name, column.Type.Nullable(), e.Type.Nullable())
	}
	converted := caster{s, at, storing}.cast(e, column.Type)
	stored := mapped(column.Type, converted, storable(at, &column.Type))
	cannotFail := stored.isConstant || (converted.isColumn && !column.Type.Kind.IsNested()) || stored.isColumn
	if cannotFail {
		return stored
	}
	named := *stored
	named.checksColumn = (e.isColumn || e.checksColumn) && onlyChecksLength(&e.Type, &column.Type)
	named.Eval = func(env *Env) value.Value {
		failedBefore := env.Err != nil
		v := stored.Eval(env)
		if env.Err == nil || failedBefore {
			return v
		}
		if f, is := errors.AsType[*Failure](env.Err); is {
			f.column = column.Name
		}
		return v
	}
	return &named
}

// onlyChecksLength reports whether storing leaves every value that it takes as it is.
func onlyChecksLength(from, to *schema.Type) bool {
	return (from.Kind.IsText() || from.Kind.IsBytes()) && !pads(from, to) && from.Precision <= to.Precision
}

func fitsLiterally(e *Expr, t schema.Type) bool {
	v, constant := e.AsConstant()
	return constant && ((e.Type.Kind.IsInteger() && t.Kind.IsInteger() && value.Fits(v.N, t.Kind)) ||
		(e.Type.Kind == schema.Double && t.Kind == schema.Float))
}

// storable returns what makes a value of type t the one that a data file gives back, or nil if it is already. Local
// state would otherwise differ from a rebuild.
func storable(at sql.Pos, t *schema.Type) conversion {
	switch {
	case t.Kind.IsTimestamp() && t.Precision <= 6:
		unit := int32(1e6)
		if t.Precision > 3 {
			unit = 1e3
		}
		return func(_ *Env, v value.Value) value.Value {
			v.Nanos -= v.Nanos % unit
			return v
		}
	case !t.Kind.IsNested():
		return nil
	case t.IsVector():
		return func(env *Env, v value.Value) value.Value {
			if v.Len() != t.Precision || slices.Contains(env.members(v), value.Value{}) {
				return env.fail(at, "it takes vectors of %d elements, none of them null, and this one has %d",
					t.Precision, v.Len())
			}
			return v
		}
	}
	members := make([]conversion, len(t.Fields))
	required := make([]bool, len(t.Fields))
	for i := range members {
		members[i] = storable(at, t.Member(i))
		required[i] = t.Member(i).NotNull || (t.Kind == schema.Map && i == 0)
	}
	convert := eachMember(members)
	if !slices.Contains(required, true) {
		return convert
	}
	return func(env *Env, v value.Value) value.Value {
		for i, m := range env.members(v) {
			if !m.Valid && required[i%len(required)] {
				return env.fail(at, "%s holds a null as a map's key or a NOT NULL member; fill it with COALESCE",
					show(t, v))
			}
		}
		if convert != nil {
			return convert(env, v)
		}
		return v
	}
}

// eachMember returns the conversion of a nested value whose members take the given ones in turn. Nil changes nothing.
func eachMember(conversions []conversion) conversion {
	if !slices.ContainsFunc(conversions, func(f conversion) bool { return f != nil }) {
		return nil
	}
	return func(env *Env, v value.Value) value.Value {
		members := v.Members(nil)
		for i, m := range members {
			if f := conversions[i%len(conversions)]; f != nil && m.Valid {
				members[i] = f(env, m)
			}
		}
		return value.Nest(members)
	}
}
