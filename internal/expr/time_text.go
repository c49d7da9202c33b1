package expr

import (
	"fmt"
	"path"
	"strings"
	"time"
	_ "time/tzdata" // The binary must not depend on the machine's zone files.

	"merger/internal/value"
	"merger/schema"
)

const defaultLayout = "yyyy-MM-dd HH:mm:ss"

func init() {
	define("DATE_FORMAT", "time text", func(c *call) *Expr {
		session := c.session
		kind := c.args[0].Type.Kind
		return withPattern(c, stringType, compileLayout, func(l layout, a []value.Value) value.Value {
			if kind == schema.TimestampLTZ {
				return l.format(a[0].Time().In(session.Zone))
			}
			return l.format(session.toWallClock(a[0], kind).Time())
		}).usingZoneIf(kind == schema.TimestampLTZ)
	})
	define("DATE_FORMAT", "text text", func(c *call) *Expr {
		c.args[0] = c.timeFromText(timestampType, c.session.wallClockOf).convertingOffsetsIf(true)
		return withPattern(c, stringType, compileLayout, func(l layout, a []value.Value) value.Value {
			return l.format(a[0].Time())
		})
	})
	define("FROM_UNIXTIME", "number text?", func(c *call) *Expr {
		c.args[0] = c.fromEpoch(0)
		c.setDefault(1, defaultLayout)
		return withPattern(c, stringType, compileLayout, func(l layout, a []value.Value) value.Value {
			return l.format(a[0].Time().In(c.session.Zone))
		}).usingZoneIf(true)
	})
	defineVolatile("UNIX_TIMESTAMP", bigIntType, func(Session) value.Value { return value.Int(time.Now().Unix()) })
	define("UNIX_TIMESTAMP", "text text?", compileUnixTimestamp)
	define("CONVERT_TZ", "text text text", compileConvertZone)
	defineTimeReaders()
}

// defineTimeReaders adds the functions that, like TRY_CAST, are null for a text that they cannot read.
func defineTimeReaders() {
	defineSimple("TO_DATE", "text", dateType, func(a []value.Value) value.Value {
		v, err := cutToDate(value.Trim(a[0].S))
		return nullUnless(v, err == nil)
	})
	define("TO_DATE", "text text", func(c *call) *Expr {
		return withPattern(c, dateType, compileReadable, func(l layout, a []value.Value) value.Value {
			m, ok := l.parseDay(a[0].S)
			return nullUnless(c.session.fromWallClock(m.Wall, schema.Date), ok)
		})
	})
	define("TO_TIMESTAMP", "text text?", func(c *call) *Expr {
		return c.readTime(timestampType, c.session.wallClockOf).convertingOffsetsIf(true)
	})
	define("TO_TIMESTAMP_LTZ", "number integer?", func(c *call) *Expr {
		precision := int64(3)
		if len(c.args) == 2 {
			precision = c.constant(1).N
		}
		if precision != 0 && precision != 3 {
			c.Fail("give 0 for seconds or 3 for milliseconds",
				"TO_TIMESTAMP_LTZ cannot take the precision %d", precision)
		}
		return c.fromEpoch(int(precision))
	})
	define("TO_TIMESTAMP_LTZ", "text text? text?", func(c *call) *Expr {
		zone := c.session.Zone
		named := len(c.args) == 3
		if named {
			zone = c.zone(2)
		}
		return c.readTime(instantType, func(m value.Moment) value.Value { return instantOf(m, zone) }).usingZoneIf(!named)
	})
}

// readTime binds a function that reads its first argument, by the pattern in its second if there is one.
func (c *call) readTime(t schema.Type, convert func(value.Moment) value.Value) *Expr {
	if len(c.args) == 1 {
		return c.simple(t, func(a []value.Value) value.Value {
			m, err := value.ParseMoment(value.Trim(a[0].S))
			return nullUnless(convert(m).Truncate(t.Precision), err == nil)
		})
	}
	return withPattern(c, t, compileReadable, func(l layout, a []value.Value) value.Value {
		m, ok := l.parseOrStandard(a[0].S)
		return nullUnless(convert(m).Truncate(t.Precision), ok)
	})
}

// timeFromText reads the first argument as CAST does, and fails if it cannot. A blank text is null.
func (c *call) timeFromText(t schema.Type, convert func(value.Moment) value.Value) *Expr {
	return strictUnary(t, c.args[0], func(env *Env, v value.Value) value.Value {
		text := value.Trim(v.S)
		m, err := value.ParseMoment(text)
		if err != nil && text != "" {
			return c.unreadableTime(env, text, err)
		}
		return nullUnless(convert(m), err == nil)
	})
}

func (c *call) unreadableTime(env *Env, text string, cause error) value.Value {
	return env.fail(c.Pos, "%s cannot read %s: %v; TO_TIMESTAMP gives null for such a text",
		c.Name, value.Excerpt(text), cause)
}

func compileUnixTimestamp(c *call) *Expr {
	seconds := func(m value.Moment) value.Value {
		whole, _ := value.FloorDiv(instantOf(m, c.session.Zone).N, 1000)
		return value.Int(whole)
	}
	if len(c.args) == 1 {
		return c.timeFromText(bigIntType, seconds).usingZoneIf(true)
	}
	return withPatternAndEnv(c, bigIntType, compileReadable, func(env *Env, l layout, a []value.Value) value.Value {
		text := value.Trim(a[0].S)
		m, ok := l.parse(text)
		if !ok && text != "" {
			return c.unreadableTime(env, text, fmt.Errorf("it is no time of the pattern %s", value.Excerpt(a[1].S)))
		}
		return nullUnless(seconds(m), ok)
	}).usingZoneIf(true)
}

// compileConvertZone lets an offset in the text outrank the zone that it is said to be in.
func compileConvertZone(c *call) *Expr {
	from := c.zone(1)
	to := c.zone(2)
	return c.timeFromText(stringType, func(m value.Moment) value.Value {
		wall := instantOf(m, from).WallClock(to)
		precision := 0
		for wall.Truncate(precision) != wall && precision < 9 {
			precision += 3
		}
		return value.Text(string(value.AppendTimestamp(nil, wall, precision, ' ')))
	})
}

// fromEpoch reads the first argument as an instant: seconds since 1970 if precision is 0, and milliseconds if it is 3.
func (c *call) fromEpoch(precision int) *Expr {
	from := c.args[0].Type
	return strictUnary(instantType, c.args[0], func(env *Env, v value.Value) value.Value {
		millis, ok := scaledWhole(v, &from, 3-precision)
		if !ok || !inCalendar(millis) {
			return env.fail(c.Pos, "%s of %s is outside the years 0 to 9999; does it count seconds or milliseconds?",
				c.Name, describe(&from, v))
		}
		return value.Int(millis)
	})
}

// scaledWhole returns a number times 10^digits, cut toward zero, if that fits 64 bits. A float counts as it prints.
func scaledWhole(v value.Value, t *schema.Type, digits int) (int64, bool) {
	if t.Kind.IsInteger() {
		return multiply(v.N, value.Pow10(digits))
	}
	const scale = 18
	wide, err := value.CastNumber(v, t, new(decimalType(value.MaxDigits, scale)))
	if err != nil {
		return 0, false
	}
	whole, err := value.CastNumber(wide, new(decimalType(value.MaxDigits, scale-digits)), &bigIntType)
	return whole.N, err == nil
}

// inCalendar reports whether a timestamp lies in the years 0 to 9999.
func inCalendar(millis int64) bool {
	return millis >= value.FirstDay*value.MillisPerDay && millis < (value.LastDay+1)*value.MillisPerDay
}

func (c *call) zone(i int) *time.Location {
	zone, err := LoadZone(c.constant(i).S)
	if err != nil {
		c.Args[i].Position().Fail(ZoneHint, "%v", err)
	}
	return zone
}

// ZoneHint says what LoadZone takes.
const ZoneHint = "name one such as Asia/Shanghai, UTC or GMT+08:00"

// LoadZone returns a time zone by name, or by an offset of up to 18 hours. It refuses the machine's own zone.
func LoadZone(name string) (*time.Location, error) {
	if base := path.Base(name); strings.EqualFold(base, "Local") || strings.EqualFold(base, "localtime") {
		return nil, fmt.Errorf("the time zone %s would change with the machine", value.Excerpt(name))
	}
	if seconds, rest, ok := value.CutOffset(name); ok && rest == "" && name != "UTC" {
		return time.FixedZone(name, seconds), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, fmt.Errorf("there is no time zone %s", value.Excerpt(name))
	}
	return zone, nil
}
