package flow

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"merger/internal/plan"
	"merger/internal/value"
	"merger/schema"
)

// The columns of a groupedSource.
const (
	partColumn = iota + 1
	numberColumn
	floatColumn
	textColumn
	flagColumn
)

var (
	bigIntType = schema.Type{Kind: schema.BigInt}
	doubleType = schema.Type{Kind: schema.Double}
)

// newGroupedSource has long texts, so that only two fit in what a group stores with itself.
func newGroupedSource(retracts bool) *testSource {
	source := newTestSource("s", retracts, "id", "part", "number", "float", "text", "flag")
	source.idsMax = 24
	source.fields[floatColumn].Type = doubleType
	source.fields[textColumn].Type = value.StringType
	source.fields[flagColumn].Type = schema.Type{Kind: schema.Boolean}
	floats := []float64{0.1, -0.3, 1e300, -1e300, 5e-324, 7, 0, math.Copysign(0, -1), math.Inf(1), math.NaN()}
	source.draw = func(random *rand.Rand, column int) value.Value {
		switch {
		case random.IntN(8) == 0:
			return value.Value{}
		case column == numberColumn:
			return value.Int([]int64{1, 2, 3, -4, 5, 6, math.MaxInt64, math.MinInt64}[random.IntN(8)])
		case column == floatColumn:
			return value.Float(floats[random.IntN(len(floats)-2+2*random.IntN(2))])
		case column == textColumn:
			return value.Text(strings.Repeat(string(rune('a'+random.IntN(12))), 70))
		}
		return value.Int(random.Int64N(2))
	}
	return source
}

func callOf(function string, result schema.Type, arguments ...int) plan.AggregateCall {
	return plan.AggregateCall{Function: function, Arguments: arguments, Type: result, Separator: "|"}
}

func TestGroupEqualsRecomputation(t *testing.T) {
	distinct := func(call plan.AggregateCall) plan.AggregateCall {
		call.IsDistinct = true
		return call
	}
	filtered := func(call plan.AggregateCall) plan.AggregateCall {
		call.Filters = []int{flagColumn}
		return call
	}
	ordered := func(call plan.AggregateCall) plan.AggregateCall {
		call.OrderBy = []plan.SortKey{{Column: numberColumn, NullsFirst: true}}
		return call
	}
	text := value.StringType
	for name, calls := range map[string][]plan.AggregateCall{
		"no calls": nil,
		"totals": {
			callOf("COUNT", bigIntType), filtered(callOf("COUNT", bigIntType, textColumn, floatColumn)),
			callOf("SUM", doubleType, floatColumn), callOf("AVG", bigIntType, numberColumn),
		},
		"overflow": {callOf("SUM", bigIntType, numberColumn), callOf("MAX", text, textColumn)},
		"extremes": {
			filtered(callOf("MIN", doubleType, floatColumn)), callOf("MAX", doubleType, floatColumn),
			callOf("MIN", text, textColumn), callOf("MAX", text, textColumn),
			ordered(callOf("FIRST_VALUE", text, textColumn)), callOf("LAST_VALUE", text, textColumn),
		},
		"distinct": {
			distinct(callOf("COUNT", bigIntType, textColumn, flagColumn)),
			distinct(callOf("SUM", doubleType, floatColumn)),
			distinct(callOf("COUNT", bigIntType, floatColumn)), distinct(callOf("AVG", bigIntType, numberColumn)),
		},
		"lists": {
			callOf("LISTAGG", text, textColumn), ordered(filtered(callOf("LISTAGG", text, textColumn))),
			distinct(callOf("LISTAGG", text, textColumn)),
		},
	} {
		for variant := range 4 {
			source := newGroupedSource(variant&1 == 0)
			node := &plan.Aggregate{Input: source.scan(), Calls: calls}
			if variant&2 == 0 {
				node.Keys = []int{partColumn}
			}
			t.Run(fmt.Sprint(name, variant), func(t *testing.T) {
				checkRandomRuns(t, node, func() ([]testRow, int) { return groupNaively(node, source) }, source)
			})
		}
	}
}

func groupNaively(node *plan.Aggregate, source *testSource) (rows []testRow, failures int) {
	groups := map[value.Value][]testRow{}
	if node.Keys == nil {
		groups[value.Value{}] = nil
	}
	for _, row := range source.rows() {
		var key value.Value
		if node.Keys != nil {
			key = row[partColumn]
		}
		groups[key] = append(groups[key], row)
	}
	for key, members := range groups {
		row := testRow{key}[:len(node.Keys)]
		for _, call := range node.Calls {
			if result, fits := callNaively(call, source.fields, members); fits {
				row = append(row, result)
			}
		}
		if len(row) == len(node.Fields()) {
			rows = append(rows, row)
		} else {
			failures++
		}
	}
	return rows, failures
}

// valuesOf returns the first argument of each row that a call takes, in the call's order.
func valuesOf(call plan.AggregateCall, fields schema.Fields, rows []testRow) (values []value.Value) {
	rows = slices.Clone(rows)
	for _, by := range call.OrderBy {
		compare := func(a, b testRow) int { return value.Compare(&bigIntType, a[by.Column], b[by.Column]) }
		slices.SortStableFunc(rows, compare)
	}
	seen := map[string]bool{}
	for _, row := range rows {
		var key string
		isTaken := call.Filters == nil || row[flagColumn].True()
		for _, column := range call.Arguments {
			isTaken = isTaken && row[column].Valid
			text := string(value.AppendJSON(nil, &fields[column].Type, row[column]))
			key += strings.ReplaceAll(text, "-0.0", "0.0") + ","
		}
		if isTaken && !seen[key] {
			values = append(values, row[append(slices.Clip(call.Arguments), 0)[0]])
			seen[key] = call.IsDistinct
		}
	}
	return values
}

func callNaively(call plan.AggregateCall, fields schema.Fields, rows []testRow) (_ value.Value, fits bool) {
	values := valuesOf(call, fields, rows)
	compare := func(a, b value.Value) int { return value.Compare(&call.Type, a, b) }
	switch function := call.Function; {
	case function == "COUNT":
		return value.Int(int64(len(values))), true
	case values == nil:
		return value.Value{}, true
	case function == "MIN":
		return slices.MinFunc(values, compare), true
	case function == "MAX":
		return slices.MaxFunc(values, compare), true
	case function == "FIRST_VALUE":
		return values[0], true
	case function == "LAST_VALUE":
		return values[len(values)-1], true
	case function == "LISTAGG":
		var texts []string
		for _, v := range values {
			texts = append(texts, v.S)
		}
		if call.IsDistinct {
			slices.Sort(texts)
		}
		return value.Text(strings.Join(texts, "|")), true
	case call.Type.Kind == schema.Double:
		return sumFloatsNaively(values), true
	}
	sum := new(big.Int)
	for _, v := range values {
		sum.Add(sum, v.Big())
	}
	if call.Function == "AVG" {
		sum.Quo(sum, big.NewInt(int64(len(values))))
	}
	return value.Int(sum.Int64()), sum.IsInt64()
}

func sumFloatsNaively(values []value.Value) value.Value {
	var notFinite float64
	sum := new(big.Rat)
	for _, v := range values {
		if exact := new(big.Rat).SetFloat64(v.Float()); exact != nil {
			sum.Add(sum, exact)
		} else {
			notFinite += v.Float()
		}
	}
	rounded, _ := sum.Float64()
	return value.Float(cmp.Or(notFinite, rounded))
}

// newHugeGroup returns a flow with some calls over the numbers from 0 to 19,999.
func newHugeGroup(t *testing.T, retracts bool, calls ...plan.AggregateCall) (*testFlow, *testSource) {
	t.Helper()
	source := newTestSource("s", retracts, "id")
	flow := newTestFlow(t, &plan.Aggregate{Input: source.scan(), Calls: calls}, 1<<20)
	var changes []Change
	for id := range int64(20_000) {
		changes = append(changes, source.set(id, testRow{value.Int(id)}))
	}
	flow.run(map[*testSource][]Change{source: changes})
	return flow, source
}

func TestMaxOfInsertsStoresNoValues(t *testing.T) {
	flow, _ := newHugeGroup(t, false, callOf("MAX", bigIntType, 0))
	flow.expect([]testRow{{value.Int(19_999)}})
	if entries := flow.entries(); entries != 1 {
		t.Errorf("the states have %d entries, want 1", entries)
	}
}

func TestAChangeToAHugeGroupWritesLittle(t *testing.T) {
	distinct := callOf("COUNT", bigIntType, 0)
	distinct.IsDistinct = true
	flow, source := newHugeGroup(t, true, callOf("MAX", bigIntType, 0), distinct)
	var changes []Change
	for id := int64(10_000); id < 20_000; id++ {
		changes = append(changes, source.set(id, nil))
	}
	flow.run(map[*testSource][]Change{source: changes})

	for id := int64(9999); id > 9995; id-- {
		before := flow.entries()
		flow.run(map[*testSource][]Change{source: {source.set(id, nil)}})
		flow.expect([]testRow{{value.Int(id - 1), value.Int(id)}})
		if written := flow.entries() - before; written > 3 {
			t.Errorf("one change has written %d entries", written)
		}
	}
}
