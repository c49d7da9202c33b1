package value

import "time"

// MillisPerDay is the length of a day.
const MillisPerDay = 86_400_000

// FirstDay and LastDay are 0000-01-01 and 9999-12-31, the limits of a DATE, in days since 1970-01-01.
const (
	FirstDay = -719_528
	LastDay  = 2_932_896
)

// FloorDiv divides n by a positive d and rounds down, so the remainder is never negative.
func FloorDiv(n, d int64) (quotient, remainder int64) {
	quotient = n / d
	remainder = n % d
	if remainder < 0 {
		return quotient - 1, remainder + d
	}
	return quotient, remainder
}

// DaysIn returns the number of days in a month.
func DaysIn(year, month int) int {
	switch {
	case month != 2:
		return 30 + (month+month/8)%2 // Odd months have 31 days until July, and even months from August.
	case year%4 == 0 && (year%100 != 0 || year%400 == 0):
		return 29
	}
	return 28
}

// Days returns the number of days from 1970-01-01 to a date. It is several times faster than time.Date.
func Days(year, month, day int) int64 {
	// This is Howard Hinnant's days_from_civil. It counts years from March, so that a leap day is the last day of its
	// year. Adding 400 years, which are always 146,097 days, keeps the divisions away from negative numbers.
	years := year + 400
	months := month - 3
	if months < 0 {
		years--
		months += 12
	}
	const daysBefore1970 = 719_468 + 146_097
	return int64(years*365 + years/4 - years/100 + years/400 + (153*months+2)/5 + day - 1 - daysBefore1970)
}

// Time returns a timestamp as a time.Time in UTC.
func (v Value) Time() time.Time { return time.UnixMilli(v.N).Add(time.Duration(v.Nanos)).UTC() }

// FromTime returns the timestamp for a time.Time.
func FromTime(t time.Time) Value {
	return Value{N: t.UnixMilli(), Nanos: int32(t.Nanosecond() % 1e6), Valid: true}
}

// Truncate keeps only the first precision digits of the fraction of a second, in a TIME or a timestamp.
func (v Value) Truncate(precision int) Value {
	if precision > 3 {
		v.Nanos -= v.Nanos % int32(Pow10(9-precision))
		return v
	}
	_, excess := FloorDiv(v.N, Pow10(3-precision))
	return Int(v.N - excess)
}

// WallClock converts an instant (a TIMESTAMP_LTZ) to the local time (a TIMESTAMP) in a zone.
func (v Value) WallClock(zone *time.Location) Value {
	_, offset := v.Time().In(zone).Zone()
	v.N += int64(offset) * 1000
	return v
}

// Instant converts a local time (a TIMESTAMP) in a zone to an instant (a TIMESTAMP_LTZ). It resolves changes to and
// from daylight saving time as Java does: a local time that occurs twice means the first occurrence, and a local time
// that is skipped moves forward by the length of the gap.
func (v Value) Instant(zone *time.Location) Value {
	offsetAt := func(millis int64) int64 { return Int(millis).WallClock(zone).N - millis }
	// The zone's UTC offset may change near v. Use the earlier offset, unless only the later offset leads back to v.
	offset := offsetAt(v.N - MillisPerDay)
	laterOffset := offsetAt(v.N + MillisPerDay)
	if offsetAt(v.N-offset) != offset && offsetAt(v.N-laterOffset) == laterOffset {
		offset = laterOffset
	}
	v.N -= offset
	return v
}

// appendDate appends a DATE in the format 2026-01-31.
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

// AppendTimestamp appends a timestamp in the format 2026-01-31 08:00:00.250, with the given separator in place of the
// space and exactly precision fraction digits.
func AppendTimestamp(dst []byte, v Value, precision int, separator byte) []byte {
	return appendClock(append(v.Time().AppendFormat(dst, time.DateOnly), separator), v, precision)
}

// Micros returns a time or a timestamp in microseconds.
func (v Value) Micros() int64 { return v.N*1000 + int64(v.Nanos)/1000 }
