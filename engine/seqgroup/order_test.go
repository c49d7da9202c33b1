package seqgroup

import (
	"cmp"
	"testing"

	"merger/engine/internal/testtext"
	"merger/internal/value"
	"merger/schema"
)

var fields = testtext.Fields("day INT, version INT, region STRING")

const (
	day = iota
	version
	region
)

// row parses a row of the fields from a JSON object.
func row(fields schema.Fields, text string) []value.Value {
	return testtext.Value(&schema.Type{Kind: schema.Row, Fields: fields}, text).Members(nil)
}

func ascending(columns ...int) Order { return Order{}.Then(fields, columns, false) }

func descending(columns ...int) Order { return Order{}.Then(fields, columns, true) }

func TestWhichEventIsNewer(t *testing.T) {
	const older, tie, newer = -1, 0, 1
	cases := []struct {
		name  string
		order Order
		a, b  string
		// want says what a is, compared with b.
		want int
	}{
		{"a higher value is newer", ascending(day), `{"day":10}`, `{"day":9}`, newer},
		{"descending, a higher value is older", descending(day), `{"day":10}`, `{"day":9}`, older},
		{"null is the oldest", ascending(day), `{}`, `{"day":-5}`, older},
		{"descending, null is still the oldest", descending(day), `{}`, `{"day":-5}`, older},
		{"other columns play no part", ascending(day), `{"day":1,"version":1}`, `{"day":1,"version":2}`, tie},
		{"without fields, all events tie", Order{}, `{"day":1}`, `{"day":2}`, tie},
		{"text compares by its bytes", ascending(region), `{"region":"a"}`, `{"region":"B"}`, newer},
		{"the first field decides", ascending(day, version), `{"day":2,"version":1}`, `{"day":1,"version":9}`, newer},
		{"the next field breaks a tie", ascending(day, version), `{"day":1}`, `{"day":1,"version":0}`, older},
		{
			"each field has its own direction", ascending(day).Then(fields, []int{version}, true),
			`{"day":1,"version":1}`, `{"day":1,"version":2}`, newer,
		},
		{
			"First drops the later fields", ascending(day, version).First(1),
			`{"day":1,"version":1}`, `{"day":1,"version":2}`, tie,
		},
	}
	for _, c := range cases {
		a := row(fields, c.a)
		b := row(fields, c.b)
		results := map[string]int{
			"the rows":          c.order.Compare(a, b),
			"the rows, swapped": -c.order.Compare(b, a),
			"the stamps":        c.order.CompareStamps(c.order.Stamp(a), c.order.Stamp(b)),
		}
		for what, result := range results {
			if cmp.Compare(result, 0) != c.want {
				t.Errorf("%s: %s compare as %d, want %d", c.name, what, result, c.want)
			}
		}
	}
}

func TestTheEmptyStampIsAllNulls(t *testing.T) {
	order := ascending(day, region)
	nulls := order.Stamp(row(fields, `{}`))
	if nulls == "" || order.CompareStamps(nulls, "") != 0 {
		t.Errorf("the stamp of nulls is %q", nulls)
	}
	if order.CompareStamps(order.Stamp(row(fields, `{"region":""}`)), "") <= 0 {
		t.Error("a stamp with a value is not newer than the empty stamp")
	}
}

func TestExtendingAnOrderTwiceGivesIndependentOrders(t *testing.T) {
	base := ascending(day)
	byVersion := base.Then(fields, []int{version}, false)
	byRegion := base.Then(fields, []int{region}, false)
	if base.HasColumn(version) || !byVersion.HasColumn(version) || byRegion.HasColumn(version) {
		t.Errorf("the orders have the columns %v, %v and %v", base.Columns(), byVersion.Columns(), byRegion.Columns())
	}
}

func TestAStampIsFormattedAsItsValues(t *testing.T) {
	order := ascending(region, version, day)
	if got := order.FormatStamp(order.Stamp(row(fields, `{"day":7,"region":"eu"}`))); got != `"eu", null, 7` {
		t.Errorf("got %s", got)
	}
}

func TestStampsSurviveAWiderTypeButNotAnotherOrder(t *testing.T) {
	widened := testtext.Fields("renamed DOUBLE")
	order := Order{}.Then(widened, []int{day}, false)
	convert, ok := order.StampConverter(ascending(day))
	if !ok {
		t.Fatal("the stamps of a widened column are dropped")
	}
	oldStamp := ascending(day).Stamp(row(fields, `{"day":7}`))
	if got := convert(oldStamp); got != order.Stamp(row(widened, `{"renamed":7.0}`)) {
		t.Errorf("7 has become %s", order.FormatStamp(got))
	}
	for _, other := range []Order{ascending(version), descending(day), ascending(day, version), {}} {
		if _, ok := order.StampConverter(other); ok {
			t.Errorf("the stamps of %v are kept", other)
		}
	}
}
