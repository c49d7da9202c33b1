package expr

import (
	"errors"
	"fmt"
	"slices"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// This file has the operations that prepare a value for a table's column, as INSERT and UPDATE need.

// Assign returns e converted to the type of a table's column. A value that the column cannot hold is an error, and
// every error of evaluating e then names the column.
//
// If the conversion needs a CAST, Assign reports a mistake in the script at once, before any row is evaluated. As an
// exception, a constant may fill a column of a narrower type.
func (s Session) Assign(at sql.Pos, e *Expr, column schema.Field) *Expr {
	if !s.assignable(&e.Type, &column.Type) && !isNarrowableConstant(e, column.Type) {
		target := column.Type.Nullable()
		at.Fail("write CAST(… AS "+target.String()+"), and check the order: columns match by position",
			"the column %s is %s, and cannot take %s", column.Name, target, e.Type.Nullable())
	}
	// A large VALUES list assigns many constants. Each conversion is computed here and gives a constant, so building an
	// operator for it would be wasted.
	if e.isConstant {
		if folded := s.compileAssign(at, e, column); folded.isConstant {
			return folded
		}
	}
	op := &operator{
		name:     "ASSIGN",
		at:       at,
		settings: column.Type.Nullable().String(),
		zone:     s.Zone,
		format:   formatImplicitCast(e.Type, column.Type),
		compile:  func(args []*Expr) *Expr { return s.compileAssign(at, args[0], column) },
	}
	return op.apply(e)
}

func (s Session) compileAssign(at sql.Pos, e *Expr, column schema.Field) *Expr {
	converted := caster{Session: s, at: at, mode: storing}.compile(e, column.Type)
	stored := strictUnary(column.Type, converted, toStoredForm(at, &column.Type))
	cannotFail := stored.isConstant || stored.isColumn || (converted.isColumn && !column.Type.Kind.IsNested())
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
		if err, ok := errors.AsType[*evalError](env.Err); ok {
			err.column = column.Name
		}
		return v
	}
	return &named
}

// assignable reports whether INSERT converts from one type to another without a CAST.
func (s Session) assignable(from, to *schema.Type) bool {
	isSameFamily := (from.Kind.IsInteger() && to.Kind.IsInteger()) || (from.Kind.IsFloat() && to.Kind.IsFloat())
	switch {
	case from.Kind == schema.Null, s.NarrowsNumbers && isSameFamily:
		return true
	case from.Kind.IsNumber() && to.Kind.IsNumber():
		// The numeric kinds are declared in the order TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL.
		return from.Kind <= to.Kind || (from.Kind == schema.Decimal && to.Kind.IsFloat())
	case from.Kind.IsNested():
		fieldAssignable := func(a, b schema.Field) bool { return s.assignable(&a.Type, &b.Type) }
		return from.Kind == to.Kind && slices.EqualFunc(from.Fields, to.Fields, fieldAssignable)
	case from.Kind.IsTimestamp():
		return to.Kind.IsTimestamp() || (from.Kind == schema.Timestamp && isTemporal(to.Kind))
	case from.Kind.IsText():
		return to.Kind.IsText()
	case from.Kind.IsBytes():
		return to.Kind.IsBytes()
	}
	return from.Kind == to.Kind
}

// isNarrowableConstant reports whether e is an integer constant that fits t, or a DOUBLE constant for a FLOAT column.
// SQL has no literals of the narrower types.
func isNarrowableConstant(e *Expr, t schema.Type) bool {
	v, isConstant := e.AsConstant()
	if !isConstant {
		return false
	}
	if e.Type.Kind.IsInteger() && t.Kind.IsInteger() {
		return value.Fits(v.N, t.Kind)
	}
	return e.Type.Kind == schema.Double && t.Kind == schema.Float
}

// onlyChecksLength reports whether an assignment between the types changes no value, and only rejects long values.
func onlyChecksLength(from, to *schema.Type) bool {
	return (from.Kind.IsText() || from.Kind.IsBytes()) && !pads(from, to) && from.Precision <= to.Precision
}

// toStoredForm returns the conversion that turns a value of type t into the value that reading it back from a data
// file would give. It returns nil if no value changes. The conversion fails for a value that a data file cannot hold.
//
// Without this step, a row in the local state (the cache of a table's rows on the local disk) could differ from the
// same row after that cache is rebuilt from the table's files.
func toStoredForm(at sql.Pos, t *schema.Type) conversion {
	switch {
	case t.Kind.IsTimestamp() && t.Precision <= 6:
		// Parquet stores these timestamps in milliseconds or in microseconds.
		unitNanos := int32(1e6)
		if t.Precision > 3 {
			unitNanos = 1e3
		}
		return func(_ *Env, v value.Value) value.Value {
			v.Nanos -= v.Nanos % unitNanos
			return v
		}
	case t.IsVector():
		return func(env *Env, v value.Value) value.Value {
			if v.Len() != t.Precision || slices.Contains(env.members(v), value.Value{}) {
				return env.fail(at, "the column takes vectors of %d elements, none of them null, and this one has %d",
					t.Precision, v.Len())
			}
			return v
		}
	case t.Kind.IsNested():
		return nestedToStoredForm(at, t)
	}
	return nil
}

// nestedToStoredForm applies toStoredForm to each member, and rejects a NULL map key or a NULL in a NOT NULL member.
func nestedToStoredForm(at sql.Pos, t *schema.Type) conversion {
	conversions := make([]conversion, len(t.Fields))
	required := make([]bool, len(t.Fields))
	for i := range t.Fields {
		conversions[i] = toStoredForm(at, t.Member(i))
		required[i] = t.Member(i).NotNull || (t.Kind == schema.Map && i == 0)
	}
	convert := convertMembers(conversions)
	if !slices.Contains(required, true) {
		return convert
	}
	return func(env *Env, v value.Value) value.Value {
		for i, member := range env.members(v) {
			if !member.Valid && required[i%len(required)] {
				return env.fail(at, "%s holds a null as a map's key or a NOT NULL member; fill it with COALESCE",
					describe(t, v))
			}
		}
		if convert == nil {
			return v
		}
		return convert(env, v)
	}
}

// OrDefault returns an expression of type t that replaces a NULL result of e by fallback, which is the column's
// default. A nil e stands for the constant NULL.
//
// Set sparse if the rows come from a source in which an absent field means "keep the stored value". The NULL of an
// absent field is then not replaced.
func OrDefault(e, fallback *Expr, t schema.Type, sparse bool) *Expr {
	if e == nil {
		e = Constant(value.Value{}, t)
	}
	op := &operator{name: "OR_DEFAULT", settings: fmt.Sprint(t.Nullable(), sparse)}
	op.format = func(args []fragment) fragment { return formatFunction(op.name, args) }
	op.compile = func(args []*Expr) *Expr {
		given := args[0]
		fallback := args[1]
		return derive(t, args, func(env *Env) value.Value {
			v := given.Eval(env)
			if v.Valid || (sparse && !v.Given()) {
				return v
			}
			return fallback.Eval(env)
		})
	}
	return op.apply(e, fallback).WithFingerprint(e.Fingerprint)
}

// Convert returns e as type t, which ALTER TABLE has widened the column to. The argument convert must be the result
// of value.Converter for the two types.
func Convert(e *Expr, convert value.Conversion, t schema.Type) *Expr {
	op := &operator{
		name: "WIDEN",
		// The conversion matches the fields of a ROW by their ids.
		settings: fmt.Sprint(t.Nullable(), fieldIDs(e.Type), fieldIDs(t)),
		format:   formatImplicitCast(e.Type, t),
		compile:  func(args []*Expr) *Expr { return strictUnary(t, args[0], infallible(convert)) },
	}
	return op.apply(e)
}

// fieldIDs returns the ids of all fields that are nested in a type.
func fieldIDs(t schema.Type) []int {
	var ids []int
	for _, field := range t.Fields {
		ids = append(ids, field.ID)
		ids = append(ids, fieldIDs(field.Type)...)
	}
	return ids
}
