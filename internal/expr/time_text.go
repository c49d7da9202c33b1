package expr

import (
	"fmt"
	"math"
	"strings"
	"time"
	_ "time/tzdata" // The binary must not depend on the machine's zone files.

	"merger/internal/value"
	"merger/schema"
)

const defaultLayout = "yyyy-MM-dd HH:mm:ss"

func init() {
	define("DATE_FORMAT", "ts", func(c *call) *Expr {
		session, kind := c.scope.Session, c.args[0].Type.Kind
		return withPattern(c, stringType, 1, compileLayout, func(l layout, a []value.Value) value.Value {
			if kind == schema.TimestampLTZ {
				return l.format(a[0].Time().In(session.Zone))
			}
			return l.format(session.wallClock(a[0], kind).Time())
		})
	})
	standard, _ := compileLayout(defaultLayout)
	define("DATE_FORMAT", "ss", func(c *call) *Expr {
		return withPattern(c, stringType, 1, compileLayout, func(l layout, a []value.Value) value.Value {
			v, ok := standard.parseLoosely(a[0].S, time.UTC)
			return nullUnless(l.format(v.Time()), ok)
		})
	})
	define("FROM_UNIXTIME", "n?s", func(c *call) *Expr {
		c.args[0] = c.cast(0, bigIntType)
		c.withDefault(2, defaultLayout)
		return withPattern(c, stringType, 1, compileLayout, func(l layout, a []value.Value) value.Value {
			return l.format(time.Unix(a[0].N, 0).In(c.scope.Zone))
		})
	})
	volatile("UNIX_TIMESTAMP", bigIntType, func(Session) value.Value { return value.Int(time.Now().Unix()) })
	define("UNIX_TIMESTAMP", "s?s", func(c *call) *Expr {
		c.withDefault(2, defaultLayout)
		return withPattern(c, bigIntType, 1, compileLayout, func(l layout, a []value.Value) value.Value {
			if v, ok := l.parseLoosely(a[0].S, c.scope.Zone); ok {
				return value.Int(v.N / 1000)
			}
			return value.Int(math.MinInt64)
		})
	})
	plain("TO_DATE", "s", dateType, func(a []value.Value) value.Value { return nullUnless(parseDate(a[0].S)) })
	define("TO_DATE", "ss", func(c *call) *Expr {
		return withPattern(c, dateType, 1, compileLayout, func(l layout, a []value.Value) value.Value {
			v, ok := l.parseLoosely(a[0].S, time.UTC)
			return nullUnless(c.scope.fromWallClock(v, schema.Date), ok)
		})
	})
	plain("TO_TIMESTAMP", "s", timestampType, func(a []value.Value) value.Value { return nullUnless(parseTimestamp(a[0].S, 3)) })
	define("TO_TIMESTAMP", "ss", func(c *call) *Expr { return withPattern(c, timestampType, 1, compileLayout, toTimestamp) })
	define("TO_TIMESTAMP_LTZ", "n?i", bindEpoch)
	define("TO_TIMESTAMP_LTZ", "s?ss", func(c *call) *Expr {
		c.withDefault(2, defaultLayout)
		zone := c.scope.Zone
		if len(c.args) == 3 {
			zone = c.zone(2)
		}
		return withPattern(c, instantType, 1, compileLayout, func(l layout, a []value.Value) value.Value {
			v := toTimestamp(l, a)
			return nullUnless(v.Instant(zone), v.Valid)
		})
	})
	define("CONVERT_TZ", "sss", func(c *call) *Expr {
		from, to := c.zone(1), c.zone(2)
		return c.plain(stringType, func(a []value.Value) value.Value {
			v, ok := standard.parseLoosely(a[0].S, from)
			return nullUnless(standard.format(v.Time().In(to)), ok)
		})
	})
}

// toTimestamp falls back on SQL's own form, as Flink does.
func toTimestamp(l layout, a []value.Value) value.Value {
	if v, ok := l.parse(a[0].S); ok {
		return value.Int(v.N)
	}
	return nullUnless(parseTimestamp(value.Trim(a[0].S), 3))
}

func bindEpoch(c *call) *Expr {
	precision := int64(3)
	if len(c.args) == 2 {
		if precision = c.constant(1).N; precision != 0 && precision != 3 {
			c.Fail("give 0 for seconds or 3 for milliseconds", "TO_TIMESTAMP_LTZ cannot take the precision %d", precision)
		}
	}
	if c.args[0].Type.Kind == schema.Decimal {
		c.args[0] = c.cast(0, bigIntType) // Flink keeps only a float's fraction.
	}
	kind, factor := c.args[0].Type.Kind, float64(value.Pow10(3-int(precision)))
	lowest, highest := value.Days(0, 1, 1)*value.MillisPerDay, value.Days(10000, 1, 1)*value.MillisPerDay
	return mapped(instantType, c.args[0], pure(func(v value.Value) value.Value {
		millis := saturate(toFloat(v, kind, 0)*factor, schema.BigInt)
		return nullUnless(value.Int(millis), millis >= lowest && millis < highest)
	}))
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

// LoadZone returns a time zone by name or by offset.
func LoadZone(name string) (*time.Location, error) {
	offset := strings.TrimPrefix(strings.TrimPrefix(name, "GMT"), "UTC")
	if seconds, rest, ok := cutOffset(offset); ok && rest == "" {
		return time.FixedZone(name, seconds), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, fmt.Errorf("there is no time zone %s", value.Excerpt(name))
	}
	return zone, nil
}
