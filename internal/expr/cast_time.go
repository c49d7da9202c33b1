package expr

import (
	"merger/internal/value"
	"merger/schema"
)

// A wall-clock time is what a calendar and a clock show, with no time zone: a TIMESTAMP. An instant is a point on the
// UTC time line: a TIMESTAMP_LTZ. The session's time zone converts between the two.

// betweenTimes converts between dates, times and timestamps by way of the wall-clock time.
func (c caster) betweenTimes(from, to *schema.Type) conversion {
	losesDigits := to.Precision < from.Precision && to.Kind != schema.Date
	if from.Kind == to.Kind && !losesDigits {
		return nil
	}
	return c.fallible(from, to, func(v value.Value) (value.Value, error) {
		if to.Kind == schema.Time {
			return c.timeOfDay(c.toWallClock(v, from.Kind), to)
		}
		if from.Kind != to.Kind {
			v = c.fromWallClock(c.toWallClock(v, from.Kind), to.Kind)
		}
		if losesDigits {
			v = v.Truncate(to.Precision)
		}
		return v, nil
	})
}

// timeOfDay returns the TIME of a wall-clock time. A TIME holds only milliseconds: an explicit CAST drops finer digits,
// and any other conversion fails if finer digits remain after truncating to the precision of the target type.
func (c caster) timeOfDay(wall value.Value, to *schema.Type) (value.Value, error) {
	if c.mode == explicit {
		wall.Nanos = 0
	}
	return value.TimeOfDay(wall, to.Precision)
}

// toWallClock converts a date, time or timestamp of the given kind to a wall-clock time.
func (s Session) toWallClock(v value.Value, kind schema.Kind) value.Value {
	switch kind {
	case schema.Date:
		return value.Int(v.N * value.MillisPerDay)
	case schema.TimestampLTZ:
		return v.WallClock(s.Zone)
	}
	return v
}

// fromWallClock converts a wall-clock time to a date, time or timestamp of the given kind.
func (s Session) fromWallClock(wall value.Value, kind schema.Kind) value.Value {
	days, millisOfDay := value.FloorDiv(wall.N, value.MillisPerDay)
	switch kind {
	case schema.Date:
		return value.Int(days)
	case schema.Time:
		return value.Int(millisOfDay)
	case schema.TimestampLTZ:
		return wall.Instant(s.Zone)
	}
	return wall
}
