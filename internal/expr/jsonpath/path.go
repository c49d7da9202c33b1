// Package jsonpath evaluates the paths of JSON_VALUE, JSON_QUERY and JSON_EXISTS, such as $.items[0].sku. A path can
// have member names, array indexes and wildcards.
//
// A Path never changes after Parse, so goroutines may share it.
package jsonpath

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"merger/internal/value"
)

// Path is a parsed JSON path. The zero Path is $, which matches the whole document.
type Path struct {
	// Lax is set if the path starts with the word lax. SQL then treats a missing value as empty, not as an error.
	Lax bool
	// HasWildcard is set if the path can match more than one value.
	HasWildcard bool
	steps       []step
}

type stepKind uint8

const (
	memberStep   stepKind = iota // .name or ['name']
	indexStep                    // [0]
	wildcardStep                 // .* or [*]
)

type step struct {
	kind  stepKind
	name  string
	index int
}

var (
	rootPattern     = regexp.MustCompile(`^\s*(?i:(lax|strict)\s+)?\$`)
	wildcardPattern = regexp.MustCompile(`^(?:\.\*|\.?\[\*\])`)
	indexPattern    = regexp.MustCompile(`^\.?\[(\d{1,9})\]`)
	// memberPattern has one group for each way to write a name: ['name'], ["name"] and .name.
	memberPattern = regexp.MustCompile(`^(?:\.?\['([^']*)'\]|\.?\["([^"]*)"\]|\.([^.\[\]()\s]+))`)
)

// Parse parses a path such as lax $.items[0].sku.
func Parse(text string) (*Path, error) {
	root := rootPattern.FindStringSubmatch(text)
	if root == nil {
		return nil, errors.New("it does not start with $")
	}
	p := &Path{Lax: strings.EqualFold(root[1], "lax")}
	rest := strings.TrimRight(text[len(root[0]):], " ")
	for rest != "" {
		next, length := parseStep(rest)
		if length == 0 || len(p.steps) == nestingMax {
			return nil, fmt.Errorf("only names, indexes and * are supported, but the path continues with %s",
				value.Excerpt(rest))
		}
		p.steps = append(p.steps, next)
		p.HasWildcard = p.HasWildcard || next.kind == wildcardStep
		rest = rest[length:]
	}
	return p, nil
}

// parseStep parses the step at the start of a text, and returns its length in bytes. The length is 0 if there is none.
func parseStep(text string) (step, int) {
	if found := wildcardPattern.FindString(text); found != "" {
		return step{kind: wildcardStep}, len(found)
	}
	if found := indexPattern.FindStringSubmatch(text); found != nil {
		index, _ := strconv.Atoi(found[1]) // Nine digits always fit.
		return step{kind: indexStep, index: index}, len(found[0])
	}
	if found := memberPattern.FindStringSubmatch(text); found != nil {
		return step{kind: memberStep, name: found[1] + found[2] + found[3]}, len(found[0])
	}
	return step{}, 0
}

// Match is a JSON value that a path has found.
type Match struct {
	// Text is the unescaped content of a string, or the JSON text of any other value. It may share memory with the
	// document.
	Text     string
	isString bool
}

// IsNull reports whether the value is JSON's null.
func (m Match) IsNull() bool { return !m.isString && m.Text == "null" }

// IsObject reports whether the value is a JSON object.
func (m Match) IsObject() bool { return !m.isString && m.Text[0] == '{' }

// IsArray reports whether the value is a JSON array.
func (m Match) IsArray() bool { return !m.isString && m.Text[0] == '[' }

// JSON returns the value as JSON text without white space.
func (m Match) JSON() string {
	if m.isString {
		return string(value.AppendQuoted(nil, m.Text))
	}
	var compact []byte
	r := reader{text: m.Text}
	for r.peek() != 0 {
		if r.peek() == '"' {
			compact = value.AppendQuoted(compact, r.readString())
		} else {
			compact = append(compact, r.peek())
			r.at++
		}
	}
	return string(compact)
}

// Find returns the values that the path matches in a document, or an error if the document does not start with a valid
// JSON value. As in Flink, text after that value is ignored.
//
// If nothing matches, the result is nil, unless the path has reached an object or an array with a wildcard: the result
// is then empty but not nil. If a path without a wildcard meets the same name twice in one object, the last member with
// that name wins.
func (p *Path) Find(document string) ([]Match, error) {
	r := reader{text: document}
	matches := r.find(p.steps, nil)
	if r.err != nil {
		return nil, r.err
	}
	if !p.HasWildcard && len(matches) > 1 {
		return matches[len(matches)-1:], nil
	}
	return matches, nil
}

// find reads one JSON value, and appends the values that the steps lead to from there.
func (r *reader) find(steps []step, matches []Match) []Match {
	first := r.peek()
	if len(steps) == 0 {
		if first == '"' {
			return append(matches, Match{Text: r.readString(), isString: true})
		}
		start := r.at
		r.skipValue(0)
		return append(matches, Match{Text: r.text[start:r.at]})
	}
	next := steps[0]
	entersObject := first == '{' && next.kind != indexStep
	entersArray := first == '[' && next.kind != memberStep
	if !entersObject && !entersArray {
		r.skipValue(0)
		return matches
	}
	if next.kind == wildcardStep && matches == nil {
		matches = []Match{}
	}
	r.readMembers(func(index int, name string) {
		if next.kind == wildcardStep || (entersObject && name == next.name) || (entersArray && index == next.index) {
			matches = r.find(steps[1:], matches)
		} else {
			r.skipValue(0)
		}
	})
	return matches
}
