package option_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"merger/internal/base/option"
)

// readerOf returns a Reader of the single option 'k' = text.
func readerOf(text string) *option.Reader { return option.NewReader(map[string]string{"k": text}) }

// Each getter reads the option k.
var (
	asInt      = func(r *option.Reader) any { return r.Int("k", 5, 1, 10) }
	asBool     = func(r *option.Reader) any { return r.Bool("k") }
	asEnum     = func(r *option.Reader) any { return r.Enum("k", "earliest", "latest") }
	asDuration = func(r *option.Reader) any { return r.Duration("k", time.Minute) }
	asSize     = func(r *option.Reader) any { return r.Size("k", 64) }
	asList     = func(r *option.Reader) any { return strings.Join(r.List("k", ";"), "|") }
	asRequired = func(r *option.Reader) any { return r.Required("k", "orders") }
	asPattern  = func(r *option.Reader) any { return r.Pattern("k") }
)

func TestValidOptions(t *testing.T) {
	for _, c := range []struct {
		text string
		get  func(*option.Reader) any
		want any
	}{
		{" 10 ", asInt, int64(10)},
		{"TRUE", asBool, true},
		{" Latest", asEnum, "latest"},
		{"10 s", asDuration, 10 * time.Second},
		{"2MIN", asDuration, 2 * time.Minute},
		{"7 days", asDuration, 7 * 24 * time.Hour},
		{"250", asDuration, 250 * time.Millisecond},
		{"0", asDuration, time.Duration(0)},
		{"128 mb", asSize, int64(128 << 20)},
		{"1GiB", asSize, int64(1 << 30)},
		{"100", asSize, int64(100)},
		{" a ; ;b;", asList, "a|b"},
	} {
		r := readerOf(c.text)
		if got := c.get(r); got != c.want || r.Err() != nil {
			t.Errorf("%q: got %v, %v, want %v", c.text, got, r.Err(), c.want)
		}
	}
}

func TestAnOptionThatIsNotSetHasItsDefault(t *testing.T) {
	r := option.NewReader(nil)
	got := []any{asInt(r), asBool(r), asEnum(r), asDuration(r), asSize(r), r.String("k", "text")}
	want := []any{int64(5), false, "earliest", time.Minute, int64(64), "text"}
	if !slices.Equal(got, want) || r.Pattern("k") != nil || r.Err() != nil {
		t.Errorf("got %v, %v, want %v", got, r.Err(), want)
	}
}

func TestAnInvalidOptionIsReportedWithAHint(t *testing.T) {
	for _, c := range []struct {
		text string
		get  func(*option.Reader) any
		want string
	}{
		{"11", asInt, `'k' cannot be "11"; give a whole number from 1 to 10`},
		{"yes", asBool, "the choices are false, true"},
		{"lates", asEnum, "did you mean latest?"},
		{"1.5 s", asDuration, "give a whole number and a unit"},
		{"-1 s", asDuration, "give a whole number and a unit"},
		{"1 week", asDuration, "give a whole number and a unit"},
		{"999999999 d", asDuration, "give a whole number and a unit"},
		{"0 mb", asSize, "give a whole number and a unit"},
		{" ", asRequired, "'k' is empty; write 'k' = 'orders'"},
		{"(", asPattern, "is not a regular expression"},
	} {
		r := readerOf(c.text)
		c.get(r)
		if err := r.Err(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestAPatternMatchesOnlyWholeTexts(t *testing.T) {
	pattern := readerOf("a|b").Pattern("k")
	if !pattern.MatchString("b") || pattern.MatchString("ab") {
		t.Errorf("%v must match b, and must not match ab", pattern)
	}
}

func TestTheFirstErrorIsKeptWithItsFullKey(t *testing.T) {
	r := option.NewReader(nil)
	r.Under("csv.").Required("delimiter", ",")
	r.Reject("a later hint", "a later error")
	if want := "'csv.delimiter' is missing; write 'csv.delimiter' = ','"; r.Err().Error() != want {
		t.Errorf("got %v, want %s", r.Err(), want)
	}
}

func TestRejectNamesNoKey(t *testing.T) {
	r := option.NewReader(nil)
	r.Under("csv.").Reject("add a column", "the table has %d columns", 0)
	if want := "the table has 0 columns; add a column"; r.Err().Error() != want {
		t.Errorf("got %v, want %s", r.Err(), want)
	}
}

func TestAReaderKnowsWhichKeysWereLookedUp(t *testing.T) {
	r := option.NewReader(map[string]string{"csv.header": "true", "csv.typo": "", "topic": "t"})
	csv := r.Under("csv.")
	csv.Bool("header")
	csv.Has("quote")
	for _, c := range []struct {
		method    string
		got, want []string
	}{
		{"Keys", csv.Keys(), []string{"header", "typo"}},
		{"UnaskedKeys", csv.UnaskedKeys(), []string{"typo"}},
		{"Asked", r.Asked(), []string{"csv.header", "csv.quote"}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s: got %q, want %q", c.method, c.got, c.want)
		}
	}
}
