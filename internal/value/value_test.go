package value_test

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"merger/internal/value"
	"merger/schema"
)

func mustParse(t *testing.T, text string, typ schema.Type) value.Value {
	t.Helper()
	v, err := value.Parse(text, &typ)
	if err != nil {
		t.Fatalf("%q as %s: %v", text, typ, err)
	}
	return v
}

func format(v value.Value, typ schema.Type) string {
	if !v.Valid {
		return "null"
	}
	return string(value.AppendPlain(nil, &typ, v))
}

func decimal(precision, scale int) schema.Type {
	return schema.Type{Kind: schema.Decimal, Precision: precision, Scale: scale}
}

func TestValuesAndTheirKeysSortAlike(t *testing.T) {
	for _, c := range []struct {
		typ       schema.Type
		ascending []string
	}{
		{bigInt, []string{"-9223372036854775808", "-1", "0", "255", "256"}},
		{double, []string{"-Infinity", "-2", "-1.5", "-0.0", "0.0", "1.5", "Infinity", "NaN"}},
		{wide, []string{"-1e27", "-1", "0", "0.5", "1e9", "1e27"}},
		{value.StringType, []string{"", "B", "a", "a\x00", "a\x00b", "a\x01", "ab", "é"}},
		{timestamp, []string{"1969-12-31 23:59:59", "1970-01-01", "1970-01-01 00:00:00.000000001"}},
	} {
		key := func(v value.Value) []byte {
			return value.AppendKey(nil, schema.Fields{{Type: c.typ}}, []int{0}, []value.Value{v})
		}
		for i, first := range c.ascending {
			a := mustParse(t, first, c.typ)
			if value.Compare(&c.typ, null, a) != -1 {
				t.Errorf("NULL does not come before %q", first)
			}
			for j, second := range c.ascending {
				b := mustParse(t, second, c.typ)
				want := cmp.Compare(i, j)
				if value.Compare(&c.typ, a, b) != want || bytes.Compare(key(a), key(b)) != want {
					t.Errorf("%q and %q, or their keys, do not compare as %d", first, second, want)
				}
			}
		}
	}
}

func TestJSONOutput(t *testing.T) {
	row := schema.Type{Kind: schema.Row, Fields: []schema.Field{{Name: "a", Type: bigInt}, {Name: "b", Type: date}}}
	pair := value.Nest([]value.Value{value.Int(1), null})
	for _, c := range []struct {
		typ  schema.Type
		v    value.Value
		want string
	}{
		{boolean, value.Bool(true), `true`},
		{double, value.Float(1), `1.0`},
		{double, value.Float(3e9), `3.0E9`},
		{double, mustParse(t, "NaN", double), `"NaN"`},
		{float, value.Narrow(0.1, schema.Float), `0.1`},
		{money, value.Int(-5), `"-0.05"`},
		{value.StringType, value.Text("\"é\n\x01"), `"\"é\n\u0001"`},
		{value.BytesType, value.Text("\xff"), `"/w=="`},
		{date, value.Int(-1), `"1969-12-31"`},
		{clock, value.Int(1500), `"00:00:01.500"`},
		{instant, value.Int(0), `"1970-01-01T00:00:00Z"`},
		{schema.ArrayOf(bigInt), pair, `[1,null]`},
		{schema.MapOf(bigInt, date), pair, `{"1":null}`},
		{row, pair, `{"a":1,"b":null}`},
	} {
		if got := string(value.AppendJSON(nil, &c.typ, c.v)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.typ, got, c.want)
		}
	}
}

func TestDecimalArithmeticRoundsHalfAwayFromZero(t *testing.T) {
	whole := decimal(38, 0)
	number := func(text string) value.Value { return mustParse(t, text, whole) }
	const int64Max = "9223372036854775807"
	for _, c := range []struct {
		name string
		got  value.Value
		want string
	}{
		{"below a half", number("124").Rescale(-1, 38), "12"},
		{"a half", number("125").Rescale(-1, 38), "13"},
		{"a negative half", number("-125").Rescale(-1, 38), "-13"},
		{"a carry beyond the precision", number("995").Rescale(-1, 2), "null"},
		{"a shift beyond 64 bits", number("-5").Rescale(20, 38), "-500000000000000000000"},
		{"a sum beyond 64 bits", value.AddDecimals(number(int64Max), number("1"), 38), "9223372036854775808"},
		{"a sum beyond the precision", value.AddDecimals(number("99"), number("1"), 2), "null"},
		{"the negative of the lowest int64", number("-9223372036854775808").Negate(), "9223372036854775808"},
		{"two's complement of one byte", value.FromWide([]byte{0xfe}), "-2"},
		{"two's complement and back", value.FromWide(number("-1e20").AppendWide(nil)), "-100000000000000000000"},
	} {
		if got := format(c.got, whole); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestCastNumberMayDropDigitsAndFitNumberMayNot(t *testing.T) {
	for _, c := range []struct {
		text     string
		from, to schema.Type
		// cast and fit are the results of the two functions, or a phrase of their errors.
		cast, fit string
	}{
		{"2.00", money, tinyInt, "2", "2"},
		{"-2.90", money, tinyInt, "-2", "it has a fraction"},
		{"128", bigInt, tinyInt, "outside the type's range", "outside the type's range"},
		{"1.005", double, money, "1.01", "1.01"},
		{"16777217", bigInt, float, "1.6777216E7", "change digits before the point"},
		{"NaN", double, bigInt, "not a finite number", "not a finite number"},
	} {
		expect := func(convert func(value.Value, *schema.Type, *schema.Type) (value.Value, error), want string) {
			v, err := convert(mustParse(t, c.text, c.from), &c.from, &c.to)
			if (err == nil && format(v, c.to) != want) || (err != nil && !strings.Contains(err.Error(), want)) {
				t.Errorf("%s to %s: got %s, %v, want %s", c.text, c.to, format(v, c.to), err, want)
			}
		}
		expect(value.CastNumber, c.cast)
		expect(value.FitNumber, c.fit)
	}
}

func TestWidening(t *testing.T) {
	integer := schema.Type{Kind: schema.Int}
	for _, c := range []struct {
		column, other schema.Type
		// widens is whether other holds every value of column.
		widens bool
		// wider is the type that column gets in order to take the values of other.
		wider string
	}{
		{integer, bigInt, true, "BIGINT"},
		{bigInt, integer, false, "BIGINT"},
		{integer, double, true, "DOUBLE"},
		{integer, float, false, "DOUBLE"},
		{bigInt, double, false, "DECIMAL(38, 18)"},
		{integer, money, false, "DECIMAL(12, 2)"},
		{money, decimal(7, 3), true, "DECIMAL(7, 3)"},
		{money, decimal(6, 3), false, "DECIMAL(7, 3)"},
		{integer, value.StringType, false, "INT"},
	} {
		if got := value.Widens(c.column, c.other); got != c.widens {
			t.Errorf("Widens(%s, %s) is %v", c.column, c.other, got)
		}
		if got := value.Wider(c.column, c.other).String(); got != c.wider {
			t.Errorf("Wider(%s, %s) is %s, want %s", c.column, c.other, got, c.wider)
		}
	}
}

func TestAColumnMapFollowsFieldIDs(t *testing.T) {
	before := schema.Fields{
		{ID: 0, Name: "id", Type: tinyInt},
		{ID: 1, Name: "note", Type: value.StringType},
		{ID: 2, Name: "price", Type: money},
	}
	// The price is renamed, moved and widened. The note is dropped, and a new column takes its name.
	after := schema.Fields{
		{ID: 2, Name: "cost", Type: decimal(8, 4)},
		{ID: 0, Name: "id", Type: bigInt},
		{ID: 3, Name: "note", Type: value.StringType},
	}
	columns, ok := value.NewColumnMap(before, after)
	if !ok {
		t.Fatal("the change is refused")
	}
	got := columns.Apply(make([]value.Value, 3), []value.Value{value.Int(7), value.Text("old"), value.Int(150)})
	if want := []value.Value{value.Int(15_000), value.Int(7), null}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if _, ok := value.NewColumnMap(after, before); ok {
		t.Error("the reverse change narrows two columns, but is accepted")
	}
}

func TestDaysAgreesWithTheStandardLibrary(t *testing.T) {
	for _, year := range []int{0, 1900, 1969, 2000, 2024, 2026, 9999} {
		for month := 1; month <= 12; month++ {
			lastDay := time.Date(year, time.Month(month+1), 0, 0, 0, 0, 0, time.UTC)
			days := value.Days(year, month, lastDay.Day())
			if days*86_400 != lastDay.Unix() || value.DaysIn(year, month) != lastDay.Day() {
				t.Errorf("%v is day %d, in a month of %d days", lastDay, days, value.DaysIn(year, month))
			}
		}
	}
}

func TestLocalTimesAroundDaylightSavingTime(t *testing.T) {
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, local, want string }{
		{"winter is UTC-5", "2026-01-31 08:00", "2026-01-31T13:00:00Z"},
		{"a skipped time moves forward to 03:30", "2026-03-08 02:30", "2026-03-08T07:30:00Z"},
		{"just after the change is UTC-4", "2026-03-08 04:00", "2026-03-08T08:00:00Z"},
		{"a repeated time is its first occurrence", "2026-11-01 01:30", "2026-11-01T05:30:00Z"},
	} {
		if got := format(mustParse(t, c.local, timestamp).Instant(newYork), instant); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
