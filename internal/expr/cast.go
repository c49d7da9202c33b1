package expr

import (
	"fmt"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

func init() {
	define("CAST,TRY_CAST", "x", func(c *call) *Expr {
		arg := c.args[0]
		convert := caster{c.scope.Session, c.Pos, explicit}.conversion(&arg.Type, c.Type)
		if convert != nil && (c.Name == "TRY_CAST" || c.scope.LegacyCast) {
			convert = orNull(convert)
		}
		return mapped(*c.Type, arg, convert).zonedIf(crossesZone(&arg.Type, c.Type))
	})
}

// orNull turns a conversion's failure into NULL.
func orNull(convert conversion) conversion {
	return func(env *Env, v value.Value) value.Value {
		earlier := env.Err
		env.Err = nil
		v = convert(env, v)
		failed := env.Err != nil
		env.Err = earlier
		return nullUnless(v, !failed)
	}
}

// Cast returns e as another type, where no CAST was written. Unlike CAST it cuts no text and no number: a value that
// the type cannot hold fails.
func (s Session) Cast(at sql.Pos, e *Expr, t schema.Type) *Expr {
	return caster{s, at, implicit}.cast(e, t).SpeltAs(e.Spelling)
}

// castMode says what a conversion may drop. In every mode a decimal is rounded to its scale, a time is cut to its
// precision, and a value outside the type's range fails.
type castMode int

const (
	// explicit is a CAST in the script. It cuts a number's fraction and the end of a text, as SQL defines.
	explicit castMode = iota
	// implicit fails instead.
	implicit
	// storing is implicit, and checks the length of text and bytes whatever their type says, since a source does not.
	storing
)

// caster builds the conversions of one place in a script.
type caster struct {
	Session
	at   sql.Pos
	mode castMode
}

func (c caster) cast(e *Expr, t schema.Type) *Expr {
	return mapped(t, e, c.conversion(&e.Type, &t)).zonedIf(crossesZone(&e.Type, &t))
}

// refuse fails for a value that the type cannot hold.
func (c caster) refuse(env *Env, v value.Value, from, to *schema.Type, cause error) value.Value {
	shown := show(from, v)
	if c.mode == explicit {
		return env.fail(c.at, "cannot cast %s to %s: %v; use TRY_CAST to get null instead", shown, to.Nullable(), cause)
	}
	return env.fail(c.at, "%s does not fit %s: %v; use a type that holds it, or convert it with CAST or TRY_CAST",
		shown, to.Nullable(), cause)
}

// show spells a value for a message.
func show(t *schema.Type, v value.Value) string {
	switch {
	case t.Kind.IsText(), t.Kind.IsBytes():
		return value.Excerpt(v.S)
	case t.Kind.IsNested():
		return value.Excerpt(string(value.AppendPlain(nil, t, v)))
	}
	return string(value.AppendPlain(nil, t, v))
}

// crossesZone reports whether a cast turns an instant into something that a wall clock shows, or the reverse.
func crossesZone(from, to *schema.Type) bool {
	switch {
	case from.Kind == schema.Null:
		return false
	case !from.Kind.IsNested():
		return (from.Kind == schema.TimestampLTZ) != (to.Kind == schema.TimestampLTZ)
	}
	for i := range from.Fields {
		target := to // Text, which spells every member.
		if to.Kind.IsNested() {
			target = to.Member(i)
		}
		if crossesZone(from.Member(i), target) {
			return true
		}
	}
	return false
}

// pure makes a conversion of a function that cannot fail.
func pure(f func(value.Value) value.Value) conversion {
	return func(_ *Env, v value.Value) value.Value { return f(v) }
}

// checked makes a conversion of a function that gives the cause of its failure.
func (c caster) checked(from, to *schema.Type, f func(value.Value) (value.Value, error)) conversion {
	return func(env *Env, v value.Value) value.Value {
		converted, err := f(v)
		if err != nil {
			return c.refuse(env, v, from, to, err)
		}
		return converted
	}
}

// conversion returns nil if the values need no change.
func (c caster) conversion(from, to *schema.Type) conversion {
	// A conversion outlives the expressions that these types belong to, and must not see them change.
	from = new(*from)
	to = new(*to)
	hint := "convert it by way of STRING, or with a function of docs/functions.md"
	switch x, y := from.Kind, to.Kind; {
	case x == schema.Null:
		return nil
	case y.IsText():
		return c.toText(from, to)
	case y.IsBytes() && (x.IsText() || x.IsBytes()):
		return c.toBytes(from, to)
	case x.IsText() && !y.IsNested():
		return c.checked(from, to, func(v value.Value) (value.Value, error) { return c.parse(v.S, to) })
	case y == schema.Boolean && x == y:
		return nil
	case y == schema.Boolean && x.IsInteger():
		return pure(func(v value.Value) value.Value { return value.Bool(v.N != 0) })
	case y.IsNumber() && x == schema.Boolean:
		return c.betweenNumbers(&schema.Type{Kind: schema.TinyInt}, to)
	case y.IsNumber() && x.IsNumber():
		return c.betweenNumbers(from, to)
	case isTemporal(x) && isTemporal(y) && (x == y || x.IsTimestamp() || y.IsTimestamp()):
		return c.betweenTimes(from, to)
	case x == y && len(from.Fields) == len(to.Fields):
		return c.betweenNested(from, to)
	case x.IsNumber() && y.IsTimestamp():
		hint = "use TO_TIMESTAMP_LTZ(n, 3) for milliseconds, or TO_TIMESTAMP_LTZ(n, 0) for seconds"
	case x.IsTimestamp() && y.IsNumber():
		hint = "use UNIX_TIMESTAMP(CAST(ts AS STRING)) for its seconds"
	}
	c.at.Fail(hint, "%s cannot be cast to %s", from.Nullable(), to.Nullable())
	return nil
}

func (c caster) betweenNumbers(from, to *schema.Type) conversion {
	x, y := from.Kind, to.Kind
	switch {
	case x <= y && (y.IsInteger() || (x.IsFloat() && y.IsFloat())):
		return nil
	case x == schema.Decimal && y == x && from.Scale == to.Scale && from.Precision <= to.Precision:
		return nil
	}
	convert := value.FitNumber
	if c.mode == explicit {
		convert = value.CastNumber
	}
	return c.checked(from, to, func(v value.Value) (value.Value, error) { return convert(v, from, to) })
}

func (c caster) betweenNested(from, to *schema.Type) conversion {
	members := make([]conversion, len(to.Fields))
	for i := range members {
		members[i] = c.conversion(from.Member(i), to.Member(i))
	}
	convert := eachMember(members)
	if to.Kind != schema.Map || members[0] == nil {
		return convert
	}
	return func(env *Env, v value.Value) value.Value {
		converted := convert(env, v)
		if env.Err == nil && nestMap(converted.Members(nil)).Len() < nestMap(v.Members(nil)).Len() {
			return c.refuse(env, v, from, to, fmt.Errorf("two of its keys are the same %s", to.Member(0).Nullable()))
		}
		return converted
	}
}

// betweenTimes goes by way of the wall clock.
func (c caster) betweenTimes(from, to *schema.Type) conversion {
	x, y := from.Kind, to.Kind
	narrows := to.Precision < from.Precision && y != schema.Date
	if x == y && !narrows {
		return nil
	}
	return c.checked(from, to, func(v value.Value) (value.Value, error) {
		if y == schema.Time {
			return c.timeOfDay(c.wallClock(v, x), to)
		}
		if x != y {
			v = c.fromWallClock(c.wallClock(v, x), y)
		}
		if narrows {
			v = v.Truncate(to.Precision)
		}
		return v, nil
	})
}

// timeOfDay is value.TimeOfDay, but a CAST cuts the digits that no TIME holds.
func (c caster) timeOfDay(wall value.Value, to *schema.Type) (value.Value, error) {
	if c.mode == explicit {
		wall.Nanos = 0
	}
	return value.TimeOfDay(wall, to.Precision)
}

// wallClock returns a date or time of any kind as a TIMESTAMP.
func (s Session) wallClock(v value.Value, kind schema.Kind) value.Value {
	switch kind {
	case schema.Date:
		return value.Int(v.N * value.MillisPerDay)
	case schema.TimestampLTZ:
		return v.WallClock(s.Zone)
	}
	return v
}

func (s Session) fromWallClock(v value.Value, kind schema.Kind) value.Value {
	switch days, millis := value.FloorDiv(v.N, value.MillisPerDay); kind {
	case schema.Date:
		return value.Int(days)
	case schema.Time:
		return value.Int(millis)
	case schema.TimestampLTZ:
		return v.Instant(s.Zone)
	}
	return v
}
