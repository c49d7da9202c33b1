package expr

import (
	"fmt"
	"slices"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

func init() {
	define("CAST,TRY_CAST", "any", func(c *call) *Expr {
		arg := c.args[0]
		convert := c.caster(explicit).conversion(&arg.Type, c.Type)
		if convert != nil && (c.Name == "TRY_CAST" || c.session.LegacyCast) {
			convert = nullOnFailure(convert)
		}
		return compileConversion(arg, *c.Type, convert)
	})
}

// nullOnFailure returns a conversion that gives NULL where convert fails.
func nullOnFailure(convert conversion) conversion {
	return func(env *Env, v value.Value) value.Value {
		earlier := env.Err
		env.Err = nil
		v = convert(env, v)
		failed := env.Err != nil
		env.Err = earlier
		return nullUnless(v, !failed)
	}
}

// Cast returns e converted to type t, where the script has no CAST, as for the branches of a UNION ALL. Unlike CAST, it
// truncates neither text nor numbers: a value that t cannot hold is an error.
func (s Session) Cast(at sql.Pos, e *Expr, t schema.Type) *Expr {
	return caster{Session: s, at: at, mode: implicit}.cast(e, t).WithFingerprint(e.Fingerprint)
}

// castMode says what a conversion may lose. In every mode, a decimal is rounded to the target's scale, a time is
// truncated to the target's precision, and a value outside the target's range is an error.
type castMode int

const (
	// explicit is for a CAST in the script. It truncates a number's fraction and a text that is too long, as SQL
	// defines.
	explicit castMode = iota
	// implicit reports an error where explicit would truncate.
	implicit
	// storing is for a value that goes into a table's column. It is like implicit, but does not trust the declared
	// length of text and bytes, because nothing checks that length when a source's records are decoded.
	storing
)

// caster builds the conversions for one position in a script.
type caster struct {
	Session
	at   sql.Pos
	mode castMode
}

// cast returns the node that converts e to type t. It adds no node if e has that type already.
func (c caster) cast(e *Expr, t schema.Type) *Expr {
	if sameType(e.Type, t) && c.conversion(&e.Type, &t) == nil {
		return e.withType(t)
	}
	op := &operator{
		name:     "CONVERT",
		at:       c.at,
		settings: fmt.Sprintf("%s mode %d", t.Nullable(), c.mode),
		zone:     c.Zone,
		format:   formatImplicitCast(e.Type, t),
		compile:  func(args []*Expr) *Expr { return c.compile(args[0], t) },
	}
	return op.apply(e)
}

// formatImplicitCast returns the printer of a conversion that the script does not write. The conversion is printed as a
// CAST, or not at all if the type stays the same.
func formatImplicitCast(from, to schema.Type) func([]fragment) fragment {
	return func(args []fragment) fragment {
		if sameType(from, to) {
			return args[0]
		}
		return formatCast("CAST", args[0], to)
	}
}

func (c caster) compile(e *Expr, t schema.Type) *Expr {
	return compileConversion(e, t, c.conversion(&e.Type, &t))
}

// compileConversion applies a conversion to e, and records whether the session's time zone affects the result.
func compileConversion(e *Expr, t schema.Type, convert conversion) *Expr {
	usesZone := convertsAny(&e.Type, &t, func(from, to schema.Kind) bool {
		return (from == schema.TimestampLTZ) != (to == schema.TimestampLTZ)
	})
	convertsOffsets := convertsAny(&e.Type, &t, func(from, to schema.Kind) bool {
		return from.IsText() && to == schema.Timestamp
	})
	return strictUnary(t, e, convert).usingZoneIf(usesZone).convertingOffsetsIf(convertsOffsets)
}

// convertsAny reports whether a cast converts any value, or any member of a nested value, between two kinds for which
// matches returns true.
func convertsAny(from, to *schema.Type, matches func(from, to schema.Kind) bool) bool {
	if from.Kind == schema.Null {
		return false
	}
	if !from.Kind.IsNested() {
		return matches(from.Kind, to.Kind)
	}
	for i := range from.Fields {
		target := to // A cast of a nested value to text converts each member to text.
		if to.Kind.IsNested() {
			target = to.Member(i)
		}
		if convertsAny(from.Member(i), target, matches) {
			return true
		}
	}
	return false
}

// failConversion records the error for a value that the target type cannot hold.
func (c caster) failConversion(env *Env, v value.Value, from, to *schema.Type, cause error) value.Value {
	format := "%s does not fit %s: %v; use a type that holds it, or convert it with CAST or TRY_CAST"
	if c.mode == explicit {
		format = "cannot cast %s to %s: %v; use TRY_CAST to get null instead"
	}
	return env.fail(c.at, format, describe(from, v), to.Nullable(), cause)
}

// describe formats a value for an error message.
func describe(t *schema.Type, v value.Value) string {
	switch {
	case t.Kind.IsText(), t.Kind.IsBytes():
		return value.Excerpt(v.S)
	case t.Kind.IsNested():
		return value.Excerpt(string(value.AppendPlain(nil, t, v)))
	}
	return string(value.AppendPlain(nil, t, v))
}

// infallible makes a conversion from a function that cannot fail.
func infallible(f func(value.Value) value.Value) conversion {
	return func(_ *Env, v value.Value) value.Value { return f(v) }
}

// fallible makes a conversion from a function that returns an error for a value that does not fit.
func (c caster) fallible(from, to *schema.Type, f func(value.Value) (value.Value, error)) conversion {
	return func(env *Env, v value.Value) value.Value {
		converted, err := f(v)
		if err != nil {
			return c.failConversion(env, v, from, to, err)
		}
		return converted
	}
}

// conversion returns the conversion between two types, or nil if the values need no change. It reports a mistake in the
// script if SQL has no such cast.
func (c caster) conversion(from, to *schema.Type) conversion {
	// The conversion keeps these pointers, so it gets copies that the caller cannot change.
	from = new(*from)
	to = new(*to)
	source := from.Kind
	target := to.Kind
	hint := "convert it by way of STRING, or with a function of docs/reference/functions.md"
	switch {
	case source == schema.Null:
		return nil
	case target.IsText():
		return c.toText(from, to)
	case target.IsBytes() && (source.IsText() || source.IsBytes()):
		return c.toBytes(from, to)
	case source.IsText() && !target.IsNested():
		return c.fallible(from, to, func(v value.Value) (value.Value, error) { return c.parse(v.S, to) })
	case source == schema.Boolean && target == schema.Boolean:
		return nil
	case source.IsInteger() && target == schema.Boolean:
		return infallible(func(v value.Value) value.Value { return value.Bool(v.N != 0) })
	case source == schema.Boolean && target.IsNumber():
		return c.betweenNumbers(&schema.Type{Kind: schema.TinyInt}, to)
	case source.IsNumber() && target.IsNumber():
		return c.betweenNumbers(from, to)
	case isTemporal(source) && isTemporal(target) && (source == target || source.IsTimestamp() || target.IsTimestamp()):
		return c.betweenTimes(from, to)
	case source == target && len(from.Fields) == len(to.Fields):
		return c.betweenNested(from, to)
	case source.IsNumber() && target.IsTimestamp():
		hint = "use TO_TIMESTAMP_LTZ(n, 3) for milliseconds, or TO_TIMESTAMP_LTZ(n, 0) for seconds"
	case source.IsTimestamp() && target.IsNumber():
		hint = "use UNIX_TIMESTAMP(CAST(ts AS STRING)) for its seconds"
	}
	c.at.Fail(hint, "%s cannot be cast to %s", from.Nullable(), to.Nullable())
	return nil
}

func (c caster) betweenNumbers(from, to *schema.Type) conversion {
	// All integers are held as int64 and all floats as float64, so widening within either family changes no value.
	sameFamily := to.Kind.IsInteger() || (from.Kind.IsFloat() && to.Kind.IsFloat())
	if sameFamily && from.Kind <= to.Kind {
		return nil
	}
	bothDecimal := from.Kind == schema.Decimal && to.Kind == schema.Decimal
	if bothDecimal && from.Scale == to.Scale && from.Precision <= to.Precision {
		return nil
	}
	convert := value.FitNumber
	if c.mode == explicit {
		convert = value.CastNumber
	}
	return c.fallible(from, to, func(v value.Value) (value.Value, error) { return convert(v, from, to) })
}

func (c caster) betweenNested(from, to *schema.Type) conversion {
	conversions := make([]conversion, len(to.Fields))
	for i := range conversions {
		conversions[i] = c.conversion(from.Member(i), to.Member(i))
	}
	convert := convertMembers(conversions)
	convertsMapKeys := to.Kind == schema.Map && conversions[0] != nil
	if !convertsMapKeys {
		return convert
	}
	return func(env *Env, v value.Value) value.Value {
		converted := convert(env, v)
		if env.Err == nil && makeMap(converted.Members(nil)).Len() < makeMap(v.Members(nil)).Len() {
			cause := fmt.Errorf("two of its keys are the same %s", to.Member(0).Nullable())
			return c.failConversion(env, v, from, to, cause)
		}
		return converted
	}
}

// convertMembers returns the conversion of a nested value, given a conversion for each field of its type. It returns
// nil if no field needs converting.
func convertMembers(conversions []conversion) conversion {
	if !slices.ContainsFunc(conversions, func(convert conversion) bool { return convert != nil }) {
		return nil
	}
	return func(env *Env, v value.Value) value.Value {
		members := v.Members(nil)
		for i, member := range members {
			if convert := conversions[i%len(conversions)]; convert != nil && member.Valid {
				members[i] = convert(env, member)
			}
		}
		return value.Nest(members)
	}
}
