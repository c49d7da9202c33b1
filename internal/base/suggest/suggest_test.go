package suggest_test

import (
	"strings"
	"testing"

	"merger/internal/base/suggest"
)

func TestClosest(t *testing.T) {
	for _, c := range []struct{ name, word, known, want string }{
		{"a missing letter", "buckt", "topic bucket", "bucket"},
		{"case is ignored", "TOPIC", "topic bucket", "topic"},
		{"the closest word wins", "orders", "border order", "order"},
		{"a tie goes to the word that sorts first", "cat", "hat bat", "bat"},
		{"a short word allows one edit", "abc", "axy", ""},
		{"a word of four bytes allows two edits", "abcd", "abxy", "abxy"},
		{"a word of eight bytes allows three edits", "abcdefgh", "abcdexyz", "abcdexyz"},
		{"no word allows four edits", "abcdefghijklmnop", "abcdefghijklwxyz", ""},
	} {
		if got := suggest.Closest(c.word, strings.Fields(c.known)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestHint(t *testing.T) {
	for known, want := range map[string]string{
		"json csv":                  "did you mean json?",
		"raw csv":                   "the choices are raw, csv",
		"a b c d e f g h i j k l m": "the choices include a, b, c, d, e, f, g, h, i, j, k, l",
		"":                          "there is none yet; create it first",
	} {
		if got := suggest.Hint("jsonl", strings.Fields(known)); got != want {
			t.Errorf("among %q: got %q, want %q", known, got, want)
		}
	}
}
