package expr_test

import (
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/expr"
	"merger/internal/value"
)

func TestAsInListRecognisesEqualitiesWithConstants(t *testing.T) {
	for _, c := range []struct {
		text, subject string
		constants     []value.Value
	}{
		{"s = 'a'", "s", []value.Value{value.Text("a")}},
		{"7 = n", "n", []value.Value{value.Int(7)}},
		{"big IN (1, NULL, 2)", "big", []value.Value{value.Int(1), value.Int(2)}},
		{"n = 1 OR n IN (2, 3)", "n", []value.Value{value.Int(1), value.Int(2), value.Int(3)}},
		{"n IN (3000000000, 1)", "n", []value.Value{value.Int(3_000_000_000), value.Int(1)}},
		{"price = 1.5", "price", []value.Value{value.Int(15_000)}},
		{"r.y IN ('a', 'b')", "r.y", []value.Value{value.Text("a"), value.Text("b")}},
		{"n % 4 = 1", "n % 4", []value.Value{value.Int(1)}},
	} {
		subject, constants, ok := mustBind(t, c.text).AsInList()
		if !ok {
			t.Errorf("%s is not recognised", c.text)
			continue
		}
		if got := subject.SQL(columns.Names()); got != c.subject || !slices.Equal(constants, c.constants) {
			t.Errorf("%s: got %s in %v, want %s in %v", c.text, got, constants, c.subject, c.constants)
		}
	}
}

func TestAsInListRefusesOtherConditions(t *testing.T) {
	for _, text := range []string{
		"ok", "n > 1", "n <> 1", "n NOT IN (1, 2)", "n = big", "n IN (1, big)", "n = 1 OR big = 1", "n = 1 AND ok",
		"1 = 1", "f = 0", "UUID() = 'a'",
	} {
		if _, _, ok := mustBind(t, text).AsInList(); ok {
			t.Errorf("%s is taken for an IN list", text)
		}
	}
}

func TestCanFail(t *testing.T) {
	for text, want := range map[string]bool{
		"n > 17 AND s IN ('a', 'b')": false,
		"NOT (r.x IS NULL)":          false,
		"s LIKE 'a%'":                false,
		"UPPER(s) = 'A'":             false,
		"CAST(n AS BIGINT) = big":    false,
		"n + 1 > 0":                  true,
		"ok AND 1 / n = 1":           true,
		"CAST(s AS INT) IS NULL":     true,
		"n > s":                      true,
		"REGEXP(s, r.y)":             true,
		"s -> VARCHAR(2)":            true,
	} {
		if got := mustBind(t, text).CanFail(); got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestMayHoldUsesTheStatisticsOfAFile(t *testing.T) {
	// In this file, n runs from 10 to 20 and is never NULL. Nothing is known about the other columns.
	extents := func(column int) expr.Extent {
		if column != columns.Index("n") {
			return expr.Extent{}
		}
		return expr.Extent{Min: value.Int(10), Max: value.Int(20), NoNulls: true}
	}
	for text, want := range map[string]bool{
		"n = 10":              true,
		"n = 21":              false,
		"n < 10":              false,
		"n <= 10":             true,
		"20 < n":              false,
		"n IN (1, 15)":        true,
		"n BETWEEN 21 AND 30": false,
		"n IS NULL":           false,
		"n IS NOT NULL":       true,
		"n = NULL":            false,
		"n = 21 AND s = 'a'":  false,
		"n = 21 OR s = 'a'":   true,
		"n + 1 = 100":         true, // Only a plain column is compared with the statistics.
	} {
		if got := mustBind(t, text).MayHold(extents); got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestSelectCombinesIndexLookups(t *testing.T) {
	// Only n has an index. The table has the rows 0 to 9, and in each row n is the row's number.
	lookUp := func(probe *expr.Probe) *roaring.Bitmap {
		if probe.Column != columns.Index("n") {
			return nil
		}
		rows := roaring.New()
		for n := range int64(10) {
			inRange := (!probe.Low.Valid || n >= probe.Low.N) && (!probe.High.Valid || n <= probe.High.N)
			if inRange && !probe.Null {
				rows.Add(uint32(n))
			}
		}
		return rows
	}
	const anyRow = "any row"
	for text, want := range map[string]string{
		"n = 3":             "{3}",
		"n > 2 AND n < 5":   "{3,4}",
		"n IN (1, 8)":       "{1,8}",
		"n IS NULL":         "{}",
		"n = 3 AND s = 'a'": "{3}",
		"n = 3 OR s = 'a'":  anyRow,
		"n <> 3":            anyRow,
	} {
		got := anyRow
		if rows := mustBind(t, text).Select(lookUp); rows != nil {
			got = rows.String()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestAnExpressionKnowsWhatItReads(t *testing.T) {
	e := mustBind(t, "r.y || s || CAST(n AS STRING)")
	if want := columns.Indexes([]string{"n", "s", "r"}); !slices.Equal(e.Reads, want) {
		t.Errorf("it reads the columns %v, want %v", e.Reads, want)
	}
	if onlyY := (expr.Part{Column: columns.Index("r"), Field: 1}); !slices.Contains(e.Parts, onlyY) {
		t.Errorf("it reads the parts %v, which lack %v", e.Parts, onlyY)
	}
	if e.Volatile || !mustBind(t, "RAND() + n").Volatile {
		t.Error("only the expression with RAND must be volatile")
	}
}
