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

// This file defines the functions that convert between times and text, or times and numbers. An instant is a point on
// the UTC time line: a TIMESTAMP_LTZ.

const defaultDatePattern = "yyyy-MM-dd HH:mm:ss"

func init() {
	define("DATE_FORMAT", "time text", compileFormatTime)
	define("DATE_FORMAT", "text text", compileReformatText)
	define("FROM_UNIXTIME", "number text?", compileFromUnixTime)
	define("CONVERT_TZ", "text text text", compileConvertZone)
	defineVolatile("UNIX_TIMESTAMP", bigIntType, func(Session) value.Value { return value.Int(time.Now().Unix()) })
	define("UNIX_TIMESTAMP", "text text?", compileUnixTimestamp)
	define("TO_TIMESTAMP_LTZ", "number integer?", compileNumberToInstant)

	// Like TRY_CAST, the following functions return NULL for a text that they cannot parse.
	defineSimple("TO_DATE", "text", dateType, func(args []value.Value) value.Value {
		date, err := parseTruncatedDate(value.Trim(args[0].S))
		return nullUnless(date, err == nil)
	})
	define("TO_DATE", "text text", func(c *call) *Expr {
		return withPattern(c, dateType, parseInputPattern, func(pattern datePattern, args []value.Value) value.Value {
			moment, ok := pattern.parseDay(args[0].S)
			return nullUnless(c.session.fromWallClock(moment.Wall, schema.Date), ok)
		})
	})
	define("TO_TIMESTAMP", "text text?", func(c *call) *Expr {
		return c.parseTimeOrNull(timestampType, c.session.wallClockOf).convertingOffsetsIf(true)
	})
	define("TO_TIMESTAMP_LTZ", "text text? text?", compileTextToInstant)
}

// compileFormatTime compiles DATE_FORMAT(time, pattern). An instant is formatted in the session's time zone.
func compileFormatTime(c *call) *Expr {
	kind := c.args[0].Type.Kind
	return withPattern(c, stringType, parseDatePattern, func(pattern datePattern, args []value.Value) value.Value {
		if kind == schema.TimestampLTZ {
			return pattern.format(args[0].Time().In(c.session.Zone))
		}
		return pattern.format(c.session.toWallClock(args[0], kind).Time())
	}).usingZoneIf(kind == schema.TimestampLTZ)
}

// compileReformatText compiles DATE_FORMAT(text, pattern), which first parses the text as a TIMESTAMP.
func compileReformatText(c *call) *Expr {
	c.args[0] = c.parseTimeOrFail(timestampType, c.session.wallClockOf).convertingOffsetsIf(true)
	return withPattern(c, stringType, parseDatePattern, func(pattern datePattern, args []value.Value) value.Value {
		return pattern.format(args[0].Time())
	})
}

// compileFromUnixTime compiles FROM_UNIXTIME(seconds [, pattern]).
func compileFromUnixTime(c *call) *Expr {
	c.args[0] = c.fromEpoch(0)
	c.setDefault(1, defaultDatePattern)
	return withPattern(c, stringType, parseDatePattern, func(pattern datePattern, args []value.Value) value.Value {
		return pattern.format(args[0].Time().In(c.session.Zone))
	}).usingZoneIf(true)
}

// compileNumberToInstant compiles TO_TIMESTAMP_LTZ(number [, precision]). By default, the number is milliseconds.
func compileNumberToInstant(c *call) *Expr {
	precision := int64(3)
	if len(c.args) == 2 {
		precision = c.constant(1).N
	}
	if precision != 0 && precision != 3 {
		c.Fail("give 0 for seconds or 3 for milliseconds", "TO_TIMESTAMP_LTZ cannot take the precision %d", precision)
	}
	return c.fromEpoch(int(precision))
}

// compileTextToInstant compiles TO_TIMESTAMP_LTZ(text [, pattern [, zone]]). The default zone is the session's.
func compileTextToInstant(c *call) *Expr {
	zone := c.session.Zone
	hasZone := len(c.args) == 3
	if hasZone {
		zone = c.zone(2)
	}
	toInstant := func(moment value.Moment) value.Value { return instantOf(moment, zone) }
	return c.parseTimeOrNull(instantType, toInstant).usingZoneIf(!hasZone)
}

// parseTimeOrNull compiles a function that parses its first argument as a time and passes that time to convert. The
// second argument, if there is one, is the pattern. A text that cannot be parsed gives NULL.
func (c *call) parseTimeOrNull(t schema.Type, convert func(value.Moment) value.Value) *Expr {
	if len(c.args) == 1 {
		return c.simple(t, func(args []value.Value) value.Value {
			moment, err := value.ParseMoment(value.Trim(args[0].S))
			return nullUnless(convert(moment).Truncate(t.Precision), err == nil)
		})
	}
	return withPattern(c, t, parseInputPattern, func(pattern datePattern, args []value.Value) value.Value {
		moment, ok := pattern.parseOrStandard(args[0].S)
		return nullUnless(convert(moment).Truncate(t.Precision), ok)
	})
}

// parseTimeOrFail compiles the parsing of the first argument, in the formats that CAST accepts, and passes the parsed
// time to convert. A blank text gives NULL, and any other text that cannot be parsed is an error.
func (c *call) parseTimeOrFail(t schema.Type, convert func(value.Moment) value.Value) *Expr {
	return strictUnary(t, c.args[0], func(env *Env, v value.Value) value.Value {
		text := value.Trim(v.S)
		moment, err := value.ParseMoment(text)
		if err != nil && text != "" {
			return c.failUnreadableTime(env, text, err)
		}
		return nullUnless(convert(moment), err == nil)
	})
}

func (c *call) failUnreadableTime(env *Env, text string, cause error) value.Value {
	return env.fail(c.Pos, "%s cannot read %s: %v; TO_TIMESTAMP gives null for such a text",
		c.Name, value.Excerpt(text), cause)
}

// compileUnixTimestamp compiles UNIX_TIMESTAMP(text [, pattern]), which returns the seconds since 1970. A blank text
// gives NULL, and any other text that cannot be parsed is an error.
func compileUnixTimestamp(c *call) *Expr {
	toSeconds := func(moment value.Moment) value.Value {
		seconds, _ := value.FloorDiv(instantOf(moment, c.session.Zone).N, 1000)
		return value.Int(seconds)
	}
	if len(c.args) == 1 {
		return c.parseTimeOrFail(bigIntType, toSeconds).usingZoneIf(true)
	}
	parseByPattern := func(env *Env, pattern datePattern, args []value.Value) value.Value {
		text := value.Trim(args[0].S)
		moment, ok := pattern.parse(text)
		if !ok && text != "" {
			cause := fmt.Errorf("it is not a time that matches the pattern %s", value.Excerpt(args[1].S))
			return c.failUnreadableTime(env, text, cause)
		}
		return nullUnless(toSeconds(moment), ok)
	}
	return withPatternAndEnv(c, bigIntType, parseInputPattern, parseByPattern).usingZoneIf(true)
}

// compileConvertZone compiles CONVERT_TZ(text, fromZone, toZone). If the text has a UTC offset, fromZone is ignored.
func compileConvertZone(c *call) *Expr {
	from := c.zone(1)
	to := c.zone(2)
	return c.parseTimeOrFail(stringType, func(moment value.Moment) value.Value {
		wall := instantOf(moment, from).WallClock(to)
		// Print the fewest of 0, 3, 6 or 9 fraction digits that lose nothing.
		precision := 0
		for wall.Truncate(precision) != wall && precision < 9 {
			precision += 3
		}
		return value.Text(string(value.AppendTimestamp(nil, wall, precision, ' ')))
	})
}

// fromEpoch converts the first argument to an instant. The argument counts seconds since 1970 if precision is 0, and
// milliseconds if precision is 3.
func (c *call) fromEpoch(precision int) *Expr {
	from := c.args[0].Type
	return strictUnary(instantType, c.args[0], func(env *Env, v value.Value) value.Value {
		millis, ok := truncatedTimesPow10(v, &from, 3-precision)
		if !ok || !inCalendar(millis) {
			return env.fail(c.Pos, "%s of %s is outside the years 0 to 9999; does it count seconds or milliseconds?",
				c.Name, describe(&from, v))
		}
		return value.Int(millis)
	})
}

// truncatedTimesPow10 returns a number times 10^digits, truncated toward zero. It reports false if the result does not
// fit 64 bits. A float is taken by its printed digits, so 0.123E0 seconds is exactly 123 milliseconds.
func truncatedTimesPow10(v value.Value, t *schema.Type, digits int) (int64, bool) {
	if t.Kind.IsInteger() {
		return multiplyChecked(v.N, value.Pow10(digits))
	}
	const scale = 18
	wide, err := value.CastNumber(v, t, new(decimalType(value.MaxDigits, scale)))
	if err != nil {
		return 0, false
	}
	// Reading the same unscaled value with a smaller scale multiplies the number.
	whole, err := value.CastNumber(wide, new(decimalType(value.MaxDigits, scale-digits)), &bigIntType)
	return whole.N, err == nil
}

// inCalendar reports whether a timestamp lies in the years 0 to 9999.
func inCalendar(millis int64) bool {
	return millis >= value.FirstDay*value.MillisPerDay && millis < (value.LastDay+1)*value.MillisPerDay
}

// zone returns the time zone that the i-th argument names. The argument must be a constant.
func (c *call) zone(i int) *time.Location {
	zone, err := LoadZone(c.constant(i).S)
	if err != nil {
		c.Args[i].Position().Fail(ZoneHint, "%v", err)
	}
	return zone
}

// ZoneHint is the hint to show with an error of LoadZone.
const ZoneHint = "name one such as Asia/Shanghai, UTC or GMT+08:00"

// LoadZone returns the time zone for a name such as Asia/Shanghai, or for a UTC offset such as GMT+08:00. It refuses
// the names that mean the machine's own zone, because a job's results must not depend on where it runs.
func LoadZone(name string) (*time.Location, error) {
	if base := path.Base(name); strings.EqualFold(base, "Local") || strings.EqualFold(base, "localtime") {
		return nil, fmt.Errorf("the time zone %s depends on the machine that runs the job", value.Excerpt(name))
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
