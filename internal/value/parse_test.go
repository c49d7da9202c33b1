package value_test

import (
	"math/big"
	"strings"
	"testing"
	"time"

	"merger/internal/value"
	"merger/schema"
)

var (
	boolean    = schema.Type{Kind: schema.Boolean}
	tinyInt    = schema.Type{Kind: schema.TinyInt}
	bigInt     = schema.Type{Kind: schema.BigInt}
	float      = schema.Type{Kind: schema.Float}
	double     = schema.Type{Kind: schema.Double}
	money      = schema.Type{Kind: schema.Decimal, Precision: 6, Scale: 2}
	wide       = schema.Type{Kind: schema.Decimal, Precision: 38, Scale: 10}
	date       = schema.Type{Kind: schema.Date}
	clock      = schema.Type{Kind: schema.Time, Precision: 3}
	microClock = schema.Type{Kind: schema.Time, Precision: 6}
	timestamp  = schema.Type{Kind: schema.Timestamp, Precision: 9}
	instant    = schema.Type{Kind: schema.TimestampLTZ, Precision: 0}
)

// The two outcomes of a case.
const (
	parsesAs  = false
	failsWith = true
)

// parseCases lists texts that must all parse to the same value, or must all fail for the same reason.
var parseCases = []struct {
	typ   schema.Type
	fails bool
	// want is the value as merger prints it, or a phrase of the error.
	want string
	// texts are the inputs, separated by |.
	texts string
}{
	{boolean, parsesAs, "true", "true|TRUE|t|T|Yes|y|1| true "},
	{boolean, parsesAs, "false", "false|F|NO|n|0"},
	{boolean, failsWith, "a boolean is", "maybe||2|NULL|tr|-1"},

	{bigInt, parsesAs, "1000", "1000|+1000|01000|1000.0|1000.|1e3|1E+3|0.1e4|10000e-1|1000.000000000000000000000000"},
	{bigInt, parsesAs, "9007199254740993", "9007199254740993.0|9.007199254740993e15"},
	{bigInt, parsesAs, "-9223372036854775808", "-9223372036854775808|-9223372036854775808.0"},
	{bigInt, parsesAs, "0", "0|-0|0.0|0e-999999|0e999999"},
	{bigInt, failsWith, "fraction", "2.9|.5|1e-1|1.0000000000000000000000001|1e-999999"},
	{bigInt, failsWith, "range", "9223372036854775808|-9223372036854775809|1e19|1e999999|18446744073709551617"},
	{bigInt, failsWith, "a number has", "|-|.|1 000|7 kg|0x10|1_000|1e|e3|1.2.3|NaN"},
	{bigInt, failsWith, "decimal comma", "1,000|1234,50|1.234,5|1 234,5"},
	{bigInt, failsWith, "ASCII", "−3|１２３"},
	{tinyInt, failsWith, "range", "128|-129|2.56e2"},

	{money, parsesAs, "9999.99", "9999.99|9999.994|9.99999e3"},
	{money, parsesAs, "-1.01", "-1.005|-1.0050000000000000000000001"},
	{money, failsWith, "range", "12345.67|9999.995|-1e4|1e99"},
	{wide, parsesAs, "1234567890123456789012345678.0000000001", "1234567890123456789012345678.00000000005"},

	{double, parsesAs, "Infinity", "Infinity|+inf|INF"},
	{double, parsesAs, "NaN", "NaN|nan|-NaN"},
	{double, failsWith, "range", "1e309|-1e999"},
	{double, failsWith, "a number has", "10d|1.5f|0x1p3|1_0|"},
	{float, failsWith, "range", "1e40|3.5e38"},

	{date, parsesAs, "2026-01-05", "2026-01-05|2026-1-5|2026/01/05|2026.1.5|20260105|" +
		"5 Jan 2026|05-JAN-2026|5. January 2026|" +
		"Jan 5, 2026|january 5 2026|2026-01-05Z|2026-01-05 00:00:00|2026-01-05T00:00:00.000Z"},
	{date, parsesAs, "9999-12-31", "infinity"},
	{date, parsesAs, "0001-01-01", "-infinity"},
	{date, failsWith, "no such day", "2026-02-29|2026-04-31|2026-13-01|0000-00-00|20260230|31 Apr 2026|1900-02-29"},
	{date, failsWith, "ambiguous", "01/02/2026|31.01.2026|1-2-26|26-01-31"},
	{date, failsWith, "time of day", "2026-01-05 08:00|2026-01-05 00:00:00.000001"},
	{date, failsWith, "a date has", "|2026|2026-01|2026-01/05|2026-01-055|20484|" +
		"5 Jan 26|Jan 2026|5 Janx 2026|Jan 52026"},

	{clock, parsesAs, "08:00:00.250", "08:00:00.250|8:00:00.25|08:00:00,250|08:00:00.2509|10:00:00.25+02|08:00:00.25Z"},
	{clock, parsesAs, "00:30:00.000", "00:30|12:30 AM|23:30-01:00"},
	{clock, failsWith, "no such time", "25:00|08:60|08:00:60|13:00 PM"},
	{clock, failsWith, "range", "24:00:00"},
	{clock, failsWith, "a time has", "|8|080000|08:|08:00:|08:00.5|08:00 sharp"},
	{microClock, parsesAs, "08:00:00.250000", "08:00:00.250000"},
	{microClock, failsWith, "milliseconds", "08:00:00.250001"},

	{timestamp, parsesAs, "2026-01-31T08:00:00.000000000",
		"2026-01-31 08:00:00|2026-01-31T08:00|2026/1/31 8:00 AM|" +
			"2026-01-31T08:00:00Z|2026-01-31T10:00:00+02:00|20260131T080000"},
	{timestamp, parsesAs, "2026-02-01T00:00:00.000000000", "2026-02-01|2026-01-31 24:00:00"},
	{timestamp, parsesAs, "1969-12-31T23:59:59.123456789",
		"1969-12-31 23:59:59.123456789|1969-12-31 23:59:59.1234567899"},
	{timestamp, failsWith, "no such day", "2026-02-31 08:00:00"},
	{timestamp, failsWith, "a time has", "2026-01-31 08|2026-01-31T|2026-01-31 08:00:00 EST|2026-01-31 08:00:00+02:0"},
	{timestamp, failsWith, "a date has", "1767225600|20260131|1767225600000"},
	{instant, parsesAs, "2026-01-31T08:00:00Z",
		"2026-01-31T08:00:00Z|2026-01-31 08:00:00+00|2026-01-31 10:00 +0200|" +
			"2026-01-31t02:30:00-05:30|2026-01-31 08:00:00 UTC|2026-01-31 09:00:00 GMT+1|2026-01-31 13:53:28+05:53:28"},
	{instant, parsesAs, "9999-12-31T23:59:59Z", "infinity"},
	{instant, failsWith, "ambiguous", "2026-01-31 08:00:00|2026-01-31"},
	{instant, failsWith, "at most 18:00", "2026-01-31 08:00:00+24:00|2026-01-31 08:00:00+01:60"},
}

func TestATextIsReadExactlyOrRefusedWithItsCause(t *testing.T) {
	for _, s := range parseCases {
		for text := range strings.SplitSeq(s.texts, "|") {
			v, err := value.Parse(text, &s.typ)
			got := string(value.AppendPlain(nil, &s.typ, v))
			if s.fails && (err == nil || !strings.Contains(err.Error(), s.want)) {
				t.Errorf("%q as %s: got %s, %v; want an error with %q", text, s.typ, got, err, s.want)
			} else if !s.fails && (err != nil || got != s.want) {
				t.Errorf("%q as %s: got %s, %v; want %s", text, s.typ, got, err, s.want)
			}
		}
	}
}

func TestFirstDayAndLastDay(t *testing.T) {
	if first, last := value.Days(0, 1, 1), value.Days(9999, 12, 31); first != value.FirstDay || last != value.LastDay {
		t.Errorf("the calendar runs from day %d to day %d", first, last)
	}
}

// FuzzParse checks that a printed value parses back to itself, and compares Parse with the standard library.
func FuzzParse(f *testing.F) {
	for _, s := range parseCases {
		for text := range strings.SplitSeq(s.texts, "|") {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, typ := range []schema.Type{boolean, bigInt, float, money, wide, date, clock} {
			v, err := value.Parse(text, &typ)
			if err != nil {
				continue
			}
			printed := string(value.AppendPlain(nil, &typ, v))
			if again, err := value.Parse(printed, &typ); err != nil || again != v {
				t.Errorf("%q as %s prints as %s, which reads as %v, %v", text, typ, printed, again, err)
			}
		}
		if v, err := value.Parse(text, &bigInt); err == nil && v.N != 0 && len(text) < 1000 {
			if exact, ok := new(big.Rat).SetString(value.Trim(text)); !ok || exact.Cmp(big.NewRat(v.N, 1)) != 0 {
				t.Errorf("%q is %v, and was read as %d", text, exact, v.N)
			}
		}
		v, err := value.Parse(text, &instant)
		want, wantErr := time.Parse(time.RFC3339Nano, text)
		if wantErr == nil && err == nil && !v.Time().Equal(want) {
			t.Errorf("%q is %v, and was read as %v", text, want, v.Time())
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for text, typ := range map[string]schema.Type{
		"1767225600": bigInt, "1234.56": money, "2026-01-31": date, "2026-01-31 08:00:00.250": timestamp,
	} {
		b.Run(typ.Kind.String(), func(b *testing.B) {
			for b.Loop() {
				if _, err := value.Parse(text, &typ); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
