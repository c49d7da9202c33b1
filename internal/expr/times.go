package expr

import (
	"fmt"
	"regexp"
	"time"

	"merger/internal/value"
	"merger/schema"
)

// This file defines the functions that take times apart, and that calculate with times. A wall-clock time has no time
// zone: a TIMESTAMP. An instant is a point on the UTC time line: a TIMESTAMP_LTZ.

// timeFields gives the fields that EXTRACT can take from a wall-clock time.
var timeFields = map[string]func(time.Time) int{
	"YEAR": time.Time.Year, "DAY": time.Time.Day, "DOY": time.Time.YearDay,
	"HOUR": time.Time.Hour, "MINUTE": time.Time.Minute, "SECOND": time.Time.Second,
	"MILLENNIUM":  func(t time.Time) int { return (t.Year() + 999) / 1000 },
	"CENTURY":     func(t time.Time) int { return (t.Year() + 99) / 100 },
	"DECADE":      func(t time.Time) int { return t.Year() / 10 },
	"QUARTER":     func(t time.Time) int { return int(t.Month()+2) / 3 },
	"MONTH":       func(t time.Time) int { return int(t.Month()) },
	"WEEK":        func(t time.Time) int { _, week := t.ISOWeek(); return week },
	"ISOYEAR":     func(t time.Time) int { year, _ := t.ISOWeek(); return year },
	"DOW":         func(t time.Time) int { return int(t.Weekday()) + 1 },
	"ISODOW":      func(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 },
	"MILLISECOND": func(t time.Time) int { return t.Nanosecond() / 1e6 },
	"MICROSECOND": func(t time.Time) int { return t.Nanosecond() / 1e3 },
	"NANOSECOND":  time.Time.Nanosecond,
	"EPOCH":       func(t time.Time) int { return int(t.Unix()) },
}

// period is a length of time. Months are counted separately, because they differ in length.
type period struct{ months, millis int64 }

// timeUnits gives the length of each unit that intervals, TIMESTAMPADD, TIMESTAMPDIFF and FLOOR accept.
var timeUnits = map[string]period{
	"YEAR":        {months: 12},
	"QUARTER":     {months: 3},
	"MONTH":       {months: 1},
	"WEEK":        {millis: 7 * value.MillisPerDay},
	"DAY":         {millis: value.MillisPerDay},
	"HOUR":        {millis: 3_600_000},
	"MINUTE":      {millis: 60_000},
	"SECOND":      {millis: 1000},
	"MILLISECOND": {millis: 1},
}

// extractShorthands maps functions such as DAYOFYEAR(ts) to the field that they extract.
var extractShorthands = map[string]string{
	"YEAR": "YEAR", "QUARTER": "QUARTER", "MONTH": "MONTH", "WEEK": "WEEK",
	"DAYOFYEAR": "DOY", "DAYOFMONTH": "DAY", "DAYOFWEEK": "DOW",
	"HOUR": "HOUR", "MINUTE": "MINUTE", "SECOND": "SECOND",
}

func init() {
	define("EXTRACT", "text time", func(c *call) *Expr { return c.extract(c.constant(0).S, c.args[1]) })
	for name, field := range extractShorthands {
		define(name, "time", func(c *call) *Expr { return c.extract(field, c.args[0]) })
	}
	define("TIMESTAMPADD", "text integer time", func(c *call) *Expr {
		return c.addPeriods(c.args[2], c.args[1], c.unit(c.constant(0).S))
	})
	define("TIMESTAMPDIFF", "text time time", compileTimestampDiff)
	define("FLOOR,CEIL,CEILING", "time text", compileTimeFloorOrCeiling)

	// The parser turns a literal such as DATE '2026-01-31' into a call.
	define("DATE LITERAL", "text", func(c *call) *Expr { return c.timeLiteral(schema.Date) })
	define("TIME LITERAL", "text", func(c *call) *Expr { return c.timeLiteral(schema.Time) })
	define("TIMESTAMP LITERAL", "text", func(c *call) *Expr { return c.timeLiteral(schema.Timestamp) })

	defineNow("CURRENT_TIMESTAMP,NOW,PROCTIME,CURRENT_ROW_TIMESTAMP", instantType)
	defineNow("LOCALTIMESTAMP", timestampType)
	defineNow("CURRENT_DATE", dateType)
	defineNow("CURRENT_TIME,LOCALTIME", timeType)
}

// defineNow adds a function that returns the current time as type t.
func defineNow(names string, t schema.Type) {
	defineVolatile(names, t, func(s Session) value.Value {
		now := value.Int(time.Now().UnixMilli())
		if t.Kind != schema.TimestampLTZ {
			now = s.fromWallClock(now.WallClock(s.Zone), t.Kind)
		}
		if t.Kind == schema.Time {
			return now.Truncate(0)
		}
		return now
	})
}

// extract compiles EXTRACT(name FROM e), where name is a key of timeFields.
func (c *call) extract(name string, e *Expr) *Expr {
	field := timeFields[name]
	session := c.session
	kind := e.Type.Kind
	if name == "EPOCH" && kind == schema.TimestampLTZ {
		kind = schema.Timestamp // The seconds since 1970 do not depend on the zone, so skip the conversion.
	}
	return strictUnary(bigIntType, e, infallible(func(v value.Value) value.Value {
		return value.Int(int64(field(session.toWallClock(v, kind).Time())))
	})).usingZoneIf(kind == schema.TimestampLTZ)
}

// unit returns the length of a unit of time. It fails for a name such as EPOCH, which only EXTRACT accepts.
func (c *call) unit(name string) period {
	unit, known := timeUnits[name]
	if !known {
		c.Fail("use a unit from YEAR down to MILLISECOND", "%s is not a unit with a length of time", name)
	}
	return unit
}

var secondFractionPattern = regexp.MustCompile(`:\d+[.,](\d{0,9})`)

// timeLiteral compiles a literal of the given kind. Its precision is the number of fraction digits that are written.
func (c *call) timeLiteral(kind schema.Kind) *Expr {
	text := c.constant(0).S
	t := schema.Type{Kind: kind}
	if found := secondFractionPattern.FindStringSubmatch(text); found != nil && kind != schema.Date {
		t.Precision = len(found[1])
	}
	v, err := c.caster(implicit).parse(text, &t)
	if err != nil {
		c.Fail("the forms are DATE '2026-01-31', TIME '08:00:00' and TIMESTAMP '2026-01-31 08:00:00.000'",
			"%s is no %s: %v", value.Excerpt(text), kind, err)
	}
	return Constant(v, t)
}

// times returns the period multiplied by n. It reports false if the result is longer than 10,000 years, the range of a
// DATE.
func (p period) times(n int64) (period, bool) {
	const (
		yearsMax  = 10_000
		monthsMax = 12 * yearsMax
		millisMax = 366 * yearsMax * value.MillisPerDay
	)
	months, monthsFit := multiplyChecked(p.months, n)
	millis, millisFit := multiplyChecked(p.millis, n)
	monthsFit = monthsFit && months >= -monthsMax && months <= monthsMax
	millisFit = millisFit && millis >= -millisMax && millis <= millisMax
	return period{months, millis}, monthsFit && millisFit
}

func (p period) negated() period { return period{-p.months, -p.millis} }

// addPeriods compiles e + count * unit. As in Flink, an instant is moved in UTC, so a day is always 24 hours. As SQL
// defines, a TIME wraps around at midnight. A DATE becomes a TIMESTAMP unless the unit is whole days.
func (c *call) addPeriods(e, count *Expr, unit period) *Expr {
	t := e.Type
	session := Session{Zone: time.UTC}
	if t.Kind == schema.Date && unit.millis%value.MillisPerDay != 0 {
		t = schema.Type{Kind: schema.Timestamp, Precision: 6}
	}
	if unit.millis%1000 != 0 {
		t.Precision = max(t.Precision, 3)
	}
	return strictBinary(t, e, count, func(env *Env, v, n value.Value) value.Value {
		length, ok := unit.times(n.N)
		moved := session.toWallClock(v, e.Type.Kind)
		if ok {
			moved = addMonths(moved, length.months)
			moved.N += length.millis
		}
		if !ok || (t.Kind != schema.Time && !inCalendar(moved.N)) {
			calculation := fmt.Sprintf("%s moved by %d times its interval", describe(&e.Type, v), n.N)
			return c.failOutsideCalendar(env, calculation)
		}
		return session.fromWallClock(moved, t.Kind)
	})
}

func (c *call) failOutsideCalendar(env *Env, calculation string) value.Value {
	return env.fail(c.Pos, "overflow: %s is outside the years 0 to 9999; leave out such values with CASE or WHERE",
		calculation)
}

// addMonths adds months to a wall-clock time. If the new month is too short for the day, the result is its last day.
func addMonths(v value.Value, months int64) value.Value {
	if months == 0 {
		return v
	}
	year, month, day := v.Time().Date()
	years, rest := value.FloorDiv(int64(month)-1+months, 12)
	newYear := year + int(years)
	newMonth := int(rest) + 1
	newDay := min(day, value.DaysIn(newYear, newMonth))
	days := value.Days(newYear, newMonth, newDay) - value.Days(year, int(month), day)
	v.N += days * value.MillisPerDay
	return v
}

// compileTimestampDiff compiles TIMESTAMPDIFF(unit, from, to), which counts the whole units between two times.
func compileTimestampDiff(c *call) *Expr {
	unit := c.unit(c.constant(0).S)
	t := c.unify(1, 2)
	session := Session{Zone: time.UTC}
	return strictBinary(intType, c.args[1], c.args[2], func(env *Env, a, b value.Value) value.Value {
		from := session.toWallClock(a, t.Kind)
		to := session.toWallClock(b, t.Kind)
		if unit.months > 0 {
			return value.Int(monthsBetween(from, to) / unit.months)
		}
		count := millisBetween(from, to) / unit.millis
		if !value.Fits(count, schema.Int) {
			return env.fail(c.Pos, "overflow: TIMESTAMPDIFF from %s to %s is %d, which does not fit INT; "+
				"use a larger unit, or subtract their EXTRACT(EPOCH FROM …)", describe(&t, a), describe(&t, b), count)
		}
		return value.Int(count)
	})
}

// millisBetween returns the time from one timestamp to another in milliseconds, truncated toward zero.
func millisBetween(from, to value.Value) int64 {
	millis := to.N - from.N
	switch {
	case millis > 0 && to.Nanos < from.Nanos:
		return millis - 1
	case millis < 0 && to.Nanos > from.Nanos:
		return millis + 1
	}
	return millis
}

// monthsBetween returns the number of whole months from one wall-clock time to another.
func monthsBetween(from, to value.Value) int64 {
	if to.N < from.N {
		return -monthsBetween(to, from)
	}
	start := from.Time()
	end := to.Time()
	months := int64((end.Year()-start.Year())*12 + int(end.Month()-start.Month()))
	if addMonths(from, months).N > to.N {
		months--
	}
	return months
}

// compileTimeFloorOrCeiling compiles FLOOR(time TO unit) and CEIL. An instant is rounded in the session's time zone.
func compileTimeFloorOrCeiling(c *call) *Expr {
	t := c.args[0].Type
	unit := c.unit(c.constant(1).S)
	session := c.session
	return strictUnary(t, c.args[0], func(env *Env, v value.Value) value.Value {
		wall := session.toWallClock(v, t.Kind)
		rounded := unit.floor(wall)
		if c.Name != "FLOOR" && rounded != wall {
			rounded = addMonths(rounded, unit.months)
			rounded.N += unit.millis
		}
		if !inCalendar(rounded.N) {
			return c.failOutsideCalendar(env, c.Name+" of "+describe(&t, v))
		}
		return session.fromWallClock(rounded, t.Kind)
	}).usingZoneIf(t.Kind == schema.TimestampLTZ)
}

// floor rounds a wall-clock time down to the start of its year, week, hour or whichever of timeUnits p is.
func (p period) floor(wall value.Value) value.Value {
	if p.months > 0 {
		year, month, _ := wall.Time().Date()
		firstMonth := int(month) - int(month-1)%int(p.months)
		return value.Int(value.Days(year, firstMonth, 1) * value.MillisPerDay)
	}
	// Weeks start on Sunday. 1970-01-01 was a Thursday, four days after a Sunday.
	_, excess := value.FloorDiv(wall.N+4*value.MillisPerDay, p.millis)
	return value.Int(wall.N - excess)
}
