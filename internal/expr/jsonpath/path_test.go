package jsonpath_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"merger/internal/expr/jsonpath"
)

const order = `{"id": 7, "first name": "Zo\u00eb", "note": null,
	"items": [{"sku": "a", "price": 1.50}, {"sku": "b"}], "tags": []}`

// find returns the matches of a path as JSON texts, joined by spaces.
func find(t *testing.T, pathText, document string) (string, error) {
	t.Helper()
	path, err := jsonpath.Parse(pathText)
	if err != nil {
		t.Fatalf("%s: %v", pathText, err)
	}
	matches, err := path.Find(document)
	var texts []string
	for _, match := range matches {
		texts = append(texts, match.JSON())
	}
	return strings.Join(texts, " "), err
}

func TestFind(t *testing.T) {
	for _, c := range []struct{ name, path, document, want string }{
		{"a member", "$.id", order, "7"},
		{"a quoted name, and an escape", "$['first name']", order, `"Zoë"`},
		{"a null", "$.note", order, "null"},
		{"an index counts from 0", "$.items[1].sku", order, `"b"`},
		{"an object is compacted, and keeps its digits", "$.items[0]", order, `{"sku":"a","price":1.50}`},
		{"a wildcard over an array", "$.items[*].sku", order, `"a" "b"`},
		{"a wildcard over an object", "$.items[0].*", order, `"a" 1.50`},
		{"a missing member", "$.total", order, ""},
		{"an index beyond the end", "$.items[2]", order, ""},
		{"a name on an array", "$.items.sku", order, ""},
		{"an index on an object", "$[0]", order, ""},
		{"the last of two equal names", "$.a", `{"a": 1, "a": 2}`, "2"},
		{"a surrogate pair", "$", `"\ud83d\ude00"`, `"😀"`},
		{"half a surrogate pair", "$", `"\ud83d!"`, `"?!"`},
	} {
		if got, err := find(t, c.path, c.document); err != nil || got != c.want {
			t.Errorf("%s: got %s, %v, want %s", c.name, got, err, c.want)
		}
	}
}

func TestAWildcardOverAnEmptyArrayDiffersFromAMissingArray(t *testing.T) {
	for text, wantNil := range map[string]bool{"$.tags[*]": false, "$.missing[*]": true} {
		path, _ := jsonpath.Parse(text)
		if matches, _ := path.Find(order); len(matches) != 0 || (matches == nil) != wantNil {
			t.Errorf("%s: got %#v", text, matches)
		}
	}
}

func TestADocumentWithASyntaxErrorIsRefused(t *testing.T) {
	for document, want := range map[string]string{
		``:                        "expected a value at byte 1",
		`{"a": 1, "b": tru}`:      "expected a value at byte 15",
		`{"a": 01}`:               "expected a value",
		`{"a": 1.}`:               "expected a value",
		`{a: 1}`:                  "expected a name in double quotes",
		`{"a" 1}`:                 "expected :",
		`[1 2]`:                   "expected , or ]",
		`"open`:                   "expected a closing quote",
		`"\x"`:                    "expected a valid escape",
		"\"\xff\"":                "expected UTF-8",
		strings.Repeat("[", 2000): "at most 1000 levels",
	} {
		if _, err := find(t, "$.a", document); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %s", document, err, want)
		}
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string][2]bool{
		"$.a":            {false, false},
		"strict $.a":     {false, false},
		" LAX $.a[*].b ": {true, true},
	} {
		path, err := jsonpath.Parse(text)
		if err != nil || [2]bool{path.Lax, path.HasWildcard} != want {
			t.Errorf("%q: got %+v, %v, want Lax and HasWildcard to be %v", text, path, err, want)
		}
	}
	for _, text := range []string{"", "a.b", "$..a", "$[-1]", "$[0:2]", "$[?(@.a)]", "$.length()"} {
		if _, err := jsonpath.Parse(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

// FuzzPath checks that every match is valid JSON, and that the path $ reads what encoding/json reads.
func FuzzPath(f *testing.F) {
	f.Add("lax $.items[0]['sku']", order)
	f.Add("$[*].*", "["+order+"]")
	f.Fuzz(func(t *testing.T, pathText, document string) {
		if path, err := jsonpath.Parse(pathText); err == nil {
			matches, _ := path.Find(document)
			for _, match := range matches {
				if !json.Valid([]byte(match.JSON())) {
					t.Fatalf("the match is not JSON: %q", match.JSON())
				}
			}
		}
		// encoding/json treats invalid UTF-8, half a surrogate pair and deep nesting differently.
		if !utf8.ValidString(document) || strings.Contains(strings.ToLower(document), `\ud`) || len(document) > 1000 {
			return
		}
		var want, got any
		if json.Unmarshal([]byte(document), &want) != nil {
			return
		}
		whole, err := find(t, "$", document)
		if err != nil || json.Unmarshal([]byte(whole), &got) != nil {
			t.Fatalf("valid JSON was refused: %v", err)
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
