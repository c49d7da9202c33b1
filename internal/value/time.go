package value

import "time"

// MillisPerDay is the length of a day.
const MillisPerDay = 86_400_000

// The numbers of 0000-01-01 and 9999-12-31, between which all dates lie.
const (
	FirstDay = -719_528
	LastDay  = 2_932_896
)

// FloorDiv divides, rounding down.
func FloorDiv(n, d int64) (quotient, remainder int64) {
	quotient = n / d
	remainder = n % d
	if remainder < 0 {
		return quotient - 1, remainder + d
	}
	return quotient, remainder
}

// DaysIn returns the length of a month.
func DaysIn(year, month int) int {
	switch {
	case month != 2:
		return 30 + (month+month/8)%2
	case year%4 == 0 && (year%100 != 0 || year%400 == 0):
		return 29
	}
	return 28
}

// Days returns the number of a day, counted from 1970-01-01. It is several times faster than time.Date.
func Days(year, month, day int) int64 {
	// Years that start in March end with their leap day. The shift by 400 years keeps them positive.
	y, m := year+400, month-3
	if m < 0 {
		y, m = y-1, m+12
	}
	const daysBefore1970 = 719_468 + 146_097
	return int64(y*365 + y/4 - y/100 + y/400 + (153*m+2)/5 + day - 1 - daysBefore1970)
}

// Time returns a timestamp as a time in UTC.
func (v Value) Time() time.Time { return time.UnixMilli(v.N).Add(time.Duration(v.Nanos)).UTC() }

// FromTime returns the timestamp of an instant.
func FromTime(t time.Time) Value {
	return Value{N: t.UnixMilli(), Nanos: int32(t.Nanosecond() % 1e6), Valid: true}
}

// Truncate drops the digits of a time's or a timestamp's fraction that lie beyond a precision.
func (v Value) Truncate(precision int) Value {
	if precision > 3 {
		v.Nanos -= v.Nanos % int32(Pow10(9-precision))
		return v
	}
	_, excess := FloorDiv(v.N, Pow10(3-precision))
	return Int(v.N - excess)
}

// WallClock returns the TIMESTAMP that a zone's clocks show at the instant v.
func (v Value) WallClock(zone *time.Location) Value {
	_, offset := v.Time().In(zone).Zone()
	v.N += int64(offset) * 1000
	return v
}

// Instant returns the instant at which a zone's clocks show v. As in Java, a time that happens twice is the first of
// the two, and one that is skipped moves forward by the gap.
func (v Value) Instant(zone *time.Location) Value {
	offsetAt := func(millis int64) int64 { return Int(millis).WallClock(zone).N - millis }
	before := offsetAt(v.N - MillisPerDay)
	after := offsetAt(v.N + MillisPerDay)
	if offsetAt(v.N-before) != before && offsetAt(v.N-after) == after {
		before = after
	}
	v.N -= before
	return v
}

// appendDate appends a day number as 2026-01-31.
func appendDate(dst []byte, days int64) []byte {
	return Int(days*MillisPerDay).Time().AppendFormat(dst, time.DateOnly)
}

// appendClock appends the time of day of a TIME or a timestamp, with exactly precision fraction digits.
func appendClock(dst []byte, v Value, precision int) []byte {
	layout := "15:04:05.000000000"[:len("15:04:05.")+precision]
	if precision == 0 {
		layout = time.TimeOnly
	}
	return v.Time().AppendFormat(dst, layout)
}

// AppendTimestamp appends the date, the separator and the clock.
func AppendTimestamp(dst []byte, v Value, precision int, separator byte) []byte {
	return appendClock(append(v.Time().AppendFormat(dst, time.DateOnly), separator), v, precision)
}

// Micros returns a time or a timestamp in microseconds.
func (v Value) Micros() int64 { return v.N*1000 + int64(v.Nanos)/1000 }
