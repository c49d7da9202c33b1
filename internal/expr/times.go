package expr

import (
	"strings"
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
type unit struct{ months, millis int64 }

var units = map[string]unit{
	"YEAR": {months: 12}, "QUARTER": {months: 3}, "MONTH": {months: 1}, "WEEK": {millis: 7 * value.MillisPerDay},
	"DAY": {millis: value.MillisPerDay}, "HOUR": {millis: 3_600_000}, "MINUTE": {millis: 60_000}, "SECOND": {millis: 1000},
	"MILLISECOND": {millis: 1},
}

func init() {
	define("EXTRACT", "st", func(c *call) *Expr { return c.extract(c.constant(0).S, c.args[1]) })
	for name, part := range map[string]string{
		"YEAR": "YEAR", "QUARTER": "QUARTER", "MONTH": "MONTH", "WEEK": "WEEK", "DAYOFYEAR": "DOY", "DAYOFMONTH": "DAY",
		"DAYOFWEEK": "DOW", "HOUR": "HOUR", "MINUTE": "MINUTE", "SECOND": "SECOND",
	} {
		define(name, "t", func(c *call) *Expr { return c.extract(part, c.args[0]) })
	}
	define("TIMESTAMPADD", "sit", func(c *call) *Expr { return c.shift(c.args[2], c.args[1], c.unit(c.constant(0).S)) })
	define("TIMESTAMPDIFF", "stt", bindDifference)
	define("FLOOR,CEIL,CEILING", "ts", bindTimeFloor)
	define("DATE LITERAL,TIME LITERAL,TIMESTAMP LITERAL", "s", bindTimeLiteral)

	now := func(names string, t schema.Type) {
		volatile(names, t, func(s Session) value.Value {
			v := value.Int(time.Now().UnixMilli())
			if t.Kind != schema.TimestampLTZ {
				v = s.fromWallClock(v.WallClock(s.Zone), t.Kind)
			}
			if t.Kind == schema.Time {
				return truncate(v, 0)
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
	part, session, kind := parts[name], c.scope.Session, e.Type.Kind
	return mapped(bigIntType, e, pure(func(v value.Value) value.Value {
		return value.Int(int64(part(session.wallClock(v, kind).Time())))
	}))
}

func (c *call) unit(name string) unit {
	u, known := units[name]
	if !known {
		c.Fail("use a unit from YEAR down to MILLISECOND", "%s is no length of time", name)
	}
	return u
}

func bindTimeLiteral(c *call) *Expr {
	text := c.constant(0).S
	_, fraction, _ := strings.Cut(text, ".")
	t := map[string]schema.Type{"DATE LITERAL": dateType, "TIME LITERAL": timeType, "TIMESTAMP LITERAL": timestampType}[c.Name]
	t.Precision = min(len(fraction), 9)
	v, ok := c.scope.Parse(text, &t)
	if _, exists := parseDate(text); !ok || (t.Kind != schema.Time && !exists) {
		c.Fail("the forms are DATE '2026-01-31', TIME '08:00:00' and TIMESTAMP '2026-01-31 08:00:00.000'",
			"%s is no %s", value.Excerpt(text), t.Kind)
	}
	return Constant(v, t)
}

// shift adds count units to a time. As in Flink, an instant moves in UTC.
func (c *call) shift(e, count *Expr, u unit) *Expr {
	t, session := e.Type, Session{Zone: time.UTC}
	if t.Kind == schema.Date && u.millis%value.MillisPerDay != 0 && c.Name == "TIMESTAMPADD" {
		t = schema.Type{Kind: schema.Timestamp, Precision: 6}
	}
	return combined(t, e, count, func(_ *Env, v, n value.Value) value.Value {
		millis := n.N * u.millis
		if t.Kind == schema.Date {
			millis -= millis % value.MillisPerDay
		}
		v = addMonths(session.wallClock(v, e.Type.Kind), n.N*u.months)
		v.N += millis
		return session.fromWallClock(v, t.Kind)
	})
}

// addMonths keeps the day, unless the new month is too short for it.
func addMonths(v value.Value, months int64) value.Value {
	if months == 0 {
		return v
	}
	year, month, day := v.Time().Date()
	years, rest := value.FloorDiv(int64(month)-1+months, 12)
	newYear, newMonth := year+int(years), int(rest)+1
	days := value.Days(newYear, newMonth, min(day, value.DaysIn(newYear, newMonth))) - value.Days(year, int(month), day)
	v.N += days * value.MillisPerDay
	return v
}

func bindDifference(c *call) *Expr {
	u, kind, session := c.unit(c.constant(0).S), c.unify(1, 2).Kind, Session{Zone: time.UTC}
	return combined(intType, c.args[1], c.args[2], func(_ *Env, from, to value.Value) value.Value {
		if from, to = session.wallClock(from, kind), session.wallClock(to, kind); u.months > 0 {
			return value.Int(monthsBetween(from, to) / u.months)
		}
		return value.Int(value.Wrap((to.N-from.N)/u.millis, schema.Int))
	})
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

func bindTimeFloor(c *call) *Expr {
	t, u, session := c.args[0].Type, c.unit(c.constant(1).S), c.scope.Session
	return mapped(t, c.args[0], pure(func(v value.Value) value.Value {
		v = session.wallClock(v, t.Kind)
		floor := u.floor(v)
		if c.Name != "FLOOR" && floor.N != v.N {
			floor = addMonths(floor, u.months)
			floor.N += u.millis
		}
		return session.fromWallClock(floor, t.Kind)
	}))
}

func (u unit) floor(v value.Value) value.Value {
	if u.months > 0 {
		year, month, _ := v.Time().Date()
		return value.Int(value.Days(year, int(month)-int(month-1)%int(u.months), 1) * value.MillisPerDay)
	}
	// Weeks start on Sunday, and 1970 on a Thursday.
	_, excess := value.FloorDiv(v.N+4*value.MillisPerDay, u.millis)
	return value.Int(v.N - excess)
}
