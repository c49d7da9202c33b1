package expr

import (
	"fmt"
	"regexp"
	"time"

	"merger/internal/value"
	"merger/schema"
)

// parts are what EXTRACT can take out of a time.
var parts = map[string]func(time.Time) int{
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

// unit is a length of time, in months or in milliseconds.
type period struct{ months, millis int64 }

var timeUnits = map[string]period{
	"YEAR": {months: 12}, "QUARTER": {months: 3}, "MONTH": {months: 1}, "WEEK": {millis: 7 * value.MillisPerDay},
	"DAY": {millis: value.MillisPerDay}, "HOUR": {millis: 3_600_000}, "MINUTE": {millis: 60_000}, "SECOND": {millis: 1000},
	"MILLISECOND": {millis: 1},
}

func init() {
	define("EXTRACT", "text time", func(c *call) *Expr { return c.extract(c.constant(0).S, c.args[1]) })
	for name, part := range map[string]string{
		"YEAR": "YEAR", "QUARTER": "QUARTER", "MONTH": "MONTH", "WEEK": "WEEK", "DAYOFYEAR": "DOY", "DAYOFMONTH": "DAY",
		"DAYOFWEEK": "DOW", "HOUR": "HOUR", "MINUTE": "MINUTE", "SECOND": "SECOND",
	} {
		define(name, "time", func(c *call) *Expr { return c.extract(part, c.args[0]) })
	}
	define("TIMESTAMPADD", "text integer time", func(c *call) *Expr { return c.addPeriods(c.args[2], c.args[1], c.unit(c.constant(0).S)) })
	define("TIMESTAMPDIFF", "text time time", compileDifference)
	define("FLOOR,CEIL,CEILING", "time text", compileTimeFloor)
	define("DATE LITERAL,TIME LITERAL,TIMESTAMP LITERAL", "text", compileTimeLiteral)

	now := func(names string, t schema.Type) {
		defineVolatile(names, t, func(s Session) value.Value {
			v := value.Int(time.Now().UnixMilli())
			if t.Kind != schema.TimestampLTZ {
				v = s.fromWallClock(v.WallClock(s.Zone), t.Kind)
			}
			if t.Kind == schema.Time {
				return v.Truncate(0)
			}
			return v
		})
	}
	now("CURRENT_TIMESTAMP,NOW,PROCTIME,CURRENT_ROW_TIMESTAMP", instantType)
	now("LOCALTIMESTAMP", timestampType)
	now("CURRENT_DATE", dateType)
	now("CURRENT_TIME,LOCALTIME", timeType)
}

func (c *call) extract(name string, e *Expr) *Expr {
	part := parts[name]
	session := c.session
	kind := e.Type.Kind
	if name == "EPOCH" && kind == schema.TimestampLTZ {
		kind = schema.Timestamp // An instant is as far from 1970 in every zone.
	}
	return strictUnary(bigIntType, e, infallible(func(v value.Value) value.Value {
		return value.Int(int64(part(session.toWallClock(v, kind).Time())))
	})).usingZoneIf(kind == schema.TimestampLTZ)
}

func (c *call) unit(name string) period {
	u, known := timeUnits[name]
	if !known {
		c.Fail("use a unit from YEAR down to MILLISECOND", "%s is no length of time", name)
	}
	return u
}

var literalFraction = regexp.MustCompile(`:\d+[.,](\d{0,9})`)

func compileTimeLiteral(c *call) *Expr {
	text := c.constant(0).S
	t := map[string]schema.Type{"DATE LITERAL": dateType, "TIME LITERAL": timeType, "TIMESTAMP LITERAL": timestampType}[c.Name]
	t.Precision = 0
	if found := literalFraction.FindStringSubmatch(text); found != nil && t.Kind != schema.Date {
		t.Precision = len(found[1])
	}
	v, err := c.caster(implicit).parse(text, &t)
	if err != nil {
		c.Fail("the forms are DATE '2026-01-31', TIME '08:00:00' and TIMESTAMP '2026-01-31 08:00:00.000'",
			"%s is no %s: %v", value.Excerpt(text), t.Kind, err)
	}
	return Constant(v, t)
}

// times returns n of a unit. It reports false if that is more than lies between any two dates.
func (u period) times(n int64) (period, bool) {
	const yearsMax = 10_000
	months, monthsFit := multiply(u.months, n)
	millis, millisFit := multiply(u.millis, n)
	within := func(n, limit int64) bool { return n >= -limit && n <= limit }
	return period{months, millis},
		monthsFit && millisFit && within(months, 12*yearsMax) && within(millis, 366*yearsMax*value.MillisPerDay)
}

// shift adds count units to a time. As in Flink, an instant moves in UTC. As SQL defines, a TIME goes round the clock.
func (c *call) addPeriods(e, count *Expr, u period) *Expr {
	t := e.Type
	session := Session{Zone: time.UTC}
	if t.Kind == schema.Date && u.millis%value.MillisPerDay != 0 {
		t = schema.Type{Kind: schema.Timestamp, Precision: 6}
	}
	if u.millis%1000 != 0 {
		t.Precision = max(t.Precision, 3)
	}
	return strictBinary(t, e, count, func(env *Env, v, n value.Value) value.Value {
		length, ok := u.times(n.N)
		moved := session.toWallClock(v, e.Type.Kind)
		if ok {
			moved = addMonths(moved, length.months)
			moved.N += length.millis
		}
		if !ok || (t.Kind != schema.Time && !inCalendar(moved.N)) {
			return c.outsideCalendar(env, fmt.Sprintf("%s moved by %d times its interval", describe(&e.Type, v), n.N))
		}
		return session.fromWallClock(moved, t.Kind)
	})
}

func (c *call) outsideCalendar(env *Env, calculation string) value.Value {
	return env.fail(c.Pos, "overflow: %s is outside the years 0 to 9999; leave out such values with CASE or WHERE",
		calculation)
}

// addMonths keeps the day, unless the new month is too short for it.
func addMonths(v value.Value, months int64) value.Value {
	if months == 0 {
		return v
	}
	year, month, day := v.Time().Date()
	years, rest := value.FloorDiv(int64(month)-1+months, 12)
	newYear := year + int(years)
	newMonth := int(rest) + 1
	days := value.Days(newYear, newMonth, min(day, value.DaysIn(newYear, newMonth))) - value.Days(year, int(month), day)
	v.N += days * value.MillisPerDay
	return v
}

func compileDifference(c *call) *Expr {
	u := c.unit(c.constant(0).S)
	t := c.unify(1, 2)
	session := Session{Zone: time.UTC}
	return strictBinary(intType, c.args[1], c.args[2], func(env *Env, a, b value.Value) value.Value {
		from := session.toWallClock(a, t.Kind)
		to := session.toWallClock(b, t.Kind)
		if u.months > 0 {
			return value.Int(monthsBetween(from, to) / u.months)
		}
		count := millisBetween(from, to) / u.millis
		if !value.Fits(count, schema.Int) {
			return env.fail(c.Pos, "overflow: TIMESTAMPDIFF from %s to %s is %d, which does not fit INT; "+
				"use a larger unit, or subtract their EXTRACT(EPOCH FROM …)", describe(&t, a), describe(&t, b), count)
		}
		return value.Int(count)
	})
}

// millisBetween counts whole milliseconds.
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

func monthsBetween(from, to value.Value) int64 {
	if to.N < from.N {
		return -monthsBetween(to, from)
	}
	a, b := from.Time(), to.Time()
	months := int64((b.Year()-a.Year())*12 + int(b.Month()-a.Month()))
	if addMonths(from, months).N > to.N {
		months--
	}
	return months
}

func compileTimeFloor(c *call) *Expr {
	t := c.args[0].Type
	u := c.unit(c.constant(1).S)
	session := c.session
	return strictUnary(t, c.args[0], func(env *Env, v value.Value) value.Value {
		wall := session.toWallClock(v, t.Kind)
		rounded := u.floor(wall)
		if c.Name != "FLOOR" && rounded != wall {
			rounded = addMonths(rounded, u.months)
			rounded.N += u.millis
		}
		if !inCalendar(rounded.N) {
			return c.outsideCalendar(env, c.Name+" of "+describe(&t, v))
		}
		return session.fromWallClock(rounded, t.Kind)
	}).usingZoneIf(t.Kind == schema.TimestampLTZ)
}

func (u period) floor(v value.Value) value.Value {
	if u.months > 0 {
		year, month, _ := v.Time().Date()
		return value.Int(value.Days(year, int(month)-int(month-1)%int(u.months), 1) * value.MillisPerDay)
	}
	// Weeks start on Sunday, and 1970 on a Thursday.
	_, excess := value.FloorDiv(v.N+4*value.MillisPerDay, u.millis)
	return value.Int(v.N - excess)
}

func (u period) negated() period { return period{-u.months, -u.millis} }
