package expr_test

import (
	"slices"
	"strings"
	"testing"

	"merger/internal/expr"
	"merger/internal/value"
)

func TestPrintingGivesTheSQLThatWasWritten(t *testing.T) {
	for text := range strings.Lines(strings.TrimSpace(`
		n + big * 2
		(n + big) * 2
		n - (big - 1)
		-(n + 1) < -5
		ok AND (n = 1 OR n IS NULL)
		NOT (n IN (1, 2))
		n BETWEEN 1 AND big + 1
		s LIKE 'it''s!%' ESCAPE '!'
		s IS DISTINCT FROM r.y
		s IS JSON ARRAY
		CASE WHEN ok THEN 1.50 WHEN n > 0 THEN 2.0E0 ELSE NULL END
		TRY_CAST(s AS DECIMAL(5, 2))
		COALESCE(UPPER(s), 'none') || s
		MAP['k', n]['k']
		TRIM(LEADING '0' FROM s)
		POSITION('a' IN s)
		EXTRACT(HOUR FROM z)
		FLOOR(z TO DAY) > TIMESTAMP '2026-01-31 08:00:00.5'
		TIMESTAMPADD(DAY, n, DATE '2026-01-31')
		z - n * INTERVAL '1 02' DAY TO HOUR
		z < CURRENT_TIMESTAMP
		JSON_VALUE(s, '$.a' RETURNING INT DEFAULT 0 ON EMPTY ERROR ON ERROR)
		JSON_OBJECT('a' VALUE n, 'b' VALUE X'00ff' ABSENT ON NULL)`)) {
		text = strings.TrimSpace(text)
		if got := mustBind(t, text).SQL(columns.Names()); got != text {
			t.Errorf("got  %s\nwant %s", got, text)
		}
	}
}

func TestPrintingShowsWhatBindingHasDone(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"layout is normalised", "((n))!=  1", "n <> 1"},
		{"constants are folded", "n > 60 * 60", "n > 3600"},
		{"a constant that fails is not folded", "n > 1 / 0", "n > 1 / 0"},
		{"a keyword as a name is quoted", "`order`[1]", "`order`[1]"},
		{"an assignment that converts is a CAST", "n -> BIGINT", "CAST(n AS BIGINT)"},
		{"an assignment of the same type is not shown", "n + 1 -> INT", "n + 1"},
	} {
		if got := mustBind(t, c.text).SQL(columns.Names()); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
	if got := mustBind(t, "n + big").SQL([]string{"id"}); got != "id + $1" {
		t.Errorf("with a name for the first column only: got %s", got)
	}
}

func TestHashIgnoresWhatCannotChangeTheResult(t *testing.T) {
	for _, pair := range [][2]string{
		{"n+1", "\n  ( `n` + 1 )"},
		{"n != 1", "n <> 1"},
		{"n > 60 * 60", "n > 3600"},
		{"z + INTERVAL '1' DAY", "z + INTERVAL '24' HOUR"},
	} {
		if mustBind(t, pair[0]).Hash() != mustBind(t, pair[1]).Hash() {
			t.Errorf("%q and %q have different hashes", pair[0], pair[1])
		}
	}
}

func TestDifferentExpressionsHaveDifferentHashes(t *testing.T) {
	seen := map[expr.Hash]string{}
	for _, text := range []string{
		"n", "big", "1", "'1'", "1.0", "CAST(1 AS BIGINT)", "NULL", "''", "r.x", "r.y",
		"n - big", "big - n", "n + big", "CAST(s AS INT)", "TRY_CAST(s AS INT)", "CAST(s AS DATE)",
		"CAST(s AS VARCHAR(2))", "s -> VARCHAR(2)", "z + INTERVAL '1' DAY", "z - INTERVAL '1' DAY",
		"JSON_VALUE(s, '$')", "JSON_VALUE(s, '$' NULL ON ERROR)", "JSON_VALUE(s, '$' ERROR ON ERROR)",
		"JSON_VALUE(s, '$' DEFAULT 'ERROR' ON ERROR)", "JSON_ARRAY(n, '[]')", "JSON_ARRAY(n, JSON_ARRAY(NULL))",
	} {
		hash := mustBind(t, text).Hash()
		if other, repeated := seen[hash]; repeated {
			t.Errorf("%s and %s have the same hash", text, other)
		}
		seen[hash] = text
	}
}

func TestHashCoversTheSettingsThatMatter(t *testing.T) {
	tokyo := newScope("Asia/Tokyo")
	paris := newScope("Europe/Paris")
	legacy := newScope("Asia/Tokyo")
	legacy.LegacyCast = true
	for _, c := range []struct {
		text    string
		other   *expr.Scope
		differs bool
	}{
		{"HOUR(z) + 1", paris, true},
		{"z -> TIMESTAMP(3)", paris, true},
		{"z > '2026-01-31'", paris, true},
		{"CAST('2026-01-31' AS TIMESTAMP_LTZ)", paris, true},
		// A text that has a UTC offset is converted to the session's zone.
		{"CAST(s AS TIMESTAMP)", paris, true},
		{"TO_TIMESTAMP(s)", paris, true},
		{"DATE_FORMAT(s, 'HH')", paris, true},
		{"JSON_VALUE(s, '$' RETURNING TIMESTAMP)", paris, true},
		{"n + 1", paris, false},
		{"z + INTERVAL '1' DAY", paris, false},
		{"CAST(s AS INT)", legacy, true},
		{"n + 1", legacy, false},
	} {
		differs := mustBindIn(t, tokyo, c.text).Hash() != mustBindIn(t, c.other, c.text).Hash()
		if differs != c.differs {
			t.Errorf("%s: the hash differs between the sessions: %v, want %v", c.text, differs, c.differs)
		}
	}
}

func TestHashIsTheSameInEveryRun(t *testing.T) {
	// This is the SHA-256 of the text "column 0 INT".
	const want = "bfaec21bbb7767801d75a7cf87588d445fe51a380e6963016fa08582a6294eda"
	if got := mustBind(t, "n").Hash().String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNodesYieldsEachCallBeforeItsArguments(t *testing.T) {
	var got []string
	for node := range mustBind(t, "UPPER(s) = 'A' OR ok").Nodes() {
		label, _, isCall := node.AsCall()
		if !isCall {
			label = node.SQL(columns.Names())
		}
		got = append(got, label)
	}
	if want := []string{"OR", "=", "UPPER", "s", "'A'", "ok"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestConjuncts(t *testing.T) {
	for text, want := range map[string][]string{
		"ok":                             {"ok"},
		"ok AND (n = 1 AND s = 'a')":     {"ok", "n = 1", "s = 'a'"},
		"ok AND (n = 1 OR ok AND n = 2)": {"ok", "n = 1 OR ok AND n = 2"},
		"NOT (ok AND n = 1)":             {"NOT (ok AND n = 1)"},
	} {
		var got []string
		for _, conjunct := range mustBind(t, text).Conjuncts() {
			got = append(got, conjunct.SQL(columns.Names()))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestAndSkipsMissingConditions(t *testing.T) {
	if none := expr.And(nil, nil); none != nil || none.Conjuncts() != nil {
		t.Error("the AND of no conditions is not nil")
	}
	both := expr.And(mustBind(t, "ok OR n = 1"), nil, mustBind(t, "s = 'a'"))
	if got := both.SQL(columns.Names()); got != "(ok OR n = 1) AND s = 'a'" {
		t.Errorf("got %s", got)
	}
}

// viewScope returns the scope of a query over a view that has the single column v.
func viewScope(v *expr.Expr) *expr.Scope {
	scope := newScope("Asia/Tokyo")
	scope.Columns = []expr.Named{{Name: "v", Expr: v}}
	return scope
}

// Merging a query into the view below it must give what inlining the view's expression gives.
func TestSubstituteEqualsBindingOverTheReplacement(t *testing.T) {
	for _, c := range []struct{ name, view, query, wantSQL, wantForSeven string }{
		{"a call", "n + 1", "v * v", "(n + 1) * (n + 1)", "64"},
		{"a renamed column", "n", "v = 7", "n = 7", "true"},
		{"a constant that binding needs", "'$.a'", `JSON_VALUE('{"a": 1}', v)`, "'1'", "1"},
		{"a field", "ROW(n, s)", "v.`EXPR$0`", "ROW(n, s).EXPR$0", "7"},
		{"the time zone", "TO_TIMESTAMP_LTZ(n, 0)", "HOUR(v)", "HOUR(TO_TIMESTAMP_LTZ(n, 0))", "9"},
	} {
		view := mustBind(t, c.view)
		merged := mustBindIn(t, viewScope(expr.Reference(0, view)), c.query).Substitute([]*expr.Expr{view})
		if got := merged.SQL(columns.Names()); got != c.wantSQL {
			t.Errorf("%s: got %s, want %s", c.name, got, c.wantSQL)
		}
		if got, err := evaluate(merged, value.Int(7)); err != nil || got != c.wantForSeven {
			t.Errorf("%s: for n = 7 got %s, %v, want %s", c.name, got, err, c.wantForSeven)
		}
		inlined := mustBindIn(t, viewScope(view), c.query)
		if merged.Hash() != inlined.Hash() || merged.Fingerprint != inlined.Fingerprint {
			t.Errorf("%s: the hash or the fingerprint differs from that of the inlined expression", c.name)
		}
		if !slices.Equal(merged.Reads, inlined.Reads) || merged.UsesZone != inlined.UsesZone {
			t.Errorf("%s: the dependencies differ from those of the inlined expression", c.name)
		}
	}
}

func TestSubstituteKeepsThePositionAndTheColumnOfAnError(t *testing.T) {
	view := mustBind(t, "10 / n")
	query := mustBindIn(t, viewScope(expr.Reference(0, view)), "v -> BIGINT")
	_, err := evaluate(query.Substitute([]*expr.Expr{view}), value.Int(0))
	if want := "job.sql:1:4: column c: division by zero"; err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestSubstitutingConstantsFoldsAndKeepsTheType(t *testing.T) {
	rounded := mustBind(t, "ROUND(price, n)")
	replacements := make([]*expr.Expr, len(columns))
	replacements[columns.Index("price")] = mustBind(t, "CAST(1.25 AS DECIMAL(10, 4))")
	replacements[columns.Index("n")] = mustBind(t, "1")
	folded := rounded.Substitute(replacements)
	if got := folded.SQL(nil); got != "1.3000" || !folded.Type.Equal(rounded.Type) {
		t.Errorf("got %s of type %s, want 1.3000 of type %s", got, folded.Type, rounded.Type)
	}
}

// Each view uses the column of the view below twice, so the top expression written out would have 2^200 operands.
func TestDeeplyNestedViewsStayCheap(t *testing.T) {
	const depth = 200
	stack := func(query string) *expr.Expr {
		e := mustBind(t, "n = 1")
		for range depth {
			e = mustBindIn(t, viewScope(e), query)
		}
		return e
	}
	conjunction := stack("v AND v")
	if text := conjunction.SQL(columns.Names()); len(text) > 10_000 || !strings.HasSuffix(text, "…") {
		t.Errorf("the text has %d bytes, or is not marked as cut", len(text))
	}
	if count := len(slices.Collect(conjunction.Nodes())); count != depth+3 {
		t.Errorf("got %d nodes, want one AND for each view and the three nodes of n = 1", count)
	}
	if count := len(conjunction.Conjuncts()); count != 1 {
		t.Errorf("got %d conjuncts, want 1", count)
	}
	if same := conjunction.Substitute([]*expr.Expr{mustBind(t, "n")}); same.Hash() != conjunction.Hash() {
		t.Error("replacing a column by itself changes the hash")
	}
	if _, _, ok := stack("v OR v").AsInList(); !ok {
		t.Error("the ORs of n = 1 are not recognised as an IN list")
	}
}
