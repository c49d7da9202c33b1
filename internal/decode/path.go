package decode

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"merger/internal/value"
)

// Path is the JSON path of JSON_VALUE and its kin: names, indexes and wildcards.
type Path struct {
	// Lax paths take a missing member as empty, not as an error.
	Lax bool
	// Many is set if the path has a wildcard.
	Many  bool
	steps []pathStep
}

type pathStep struct {
	// opener is { for a name, [ for an index and 0 for a wildcard.
	opener byte
	name   string
	index  int
}

var (
	rootPattern = regexp.MustCompile(`^\s*(?i:(lax|strict)\s+)?\$`)
	stepPattern = regexp.MustCompile(`^(?:(\.\*|\.?\[\*\])|\.?\[(\d{1,9})\]|\.?\['([^']*)'\]|\.?\["([^"]*)"\]|\.([^.\[\]()\s]+))`)
)

// ParsePath reads a path such as lax $.items[0].sku.
func ParsePath(text string) (*Path, error) {
	root := rootPattern.FindStringSubmatch(text)
	if root == nil {
		return nil, errors.New("it does not start with $")
	}
	p := &Path{Lax: strings.EqualFold(root[1], "lax")}
	for rest := strings.TrimRight(text[len(root[0]):], " "); rest != ""; {
		found := stepPattern.FindStringSubmatch(rest)
		if found == nil || len(p.steps) == nestingMax {
			return nil, fmt.Errorf("only names, indexes and * are supported, and it goes on with %s", value.Excerpt(rest))
		}
		step := pathStep{opener: '{', name: found[3] + found[4] + found[5]}
		if index, err := strconv.Atoi(found[2]); err == nil {
			step = pathStep{opener: '[', index: index}
		} else if found[1] != "" {
			step = pathStep{}
			p.Many = true
		}
		p.steps = append(p.steps, step)
		rest = rest[len(found[0]):]
	}
	return p, nil
}

// Match is a value that a path has found.
type Match struct {
	// Text is a string's contents, or any other value as it was spelt.
	Text   string
	quoted bool
}

// IsNull reports whether the value is JSON's null.
func (m Match) IsNull() bool { return !m.quoted && m.Text == "null" }

// IsNested reports whether the value is an object or an array.
func (m Match) IsNested() bool { return !m.quoted && (m.Text[0] == '{' || m.Text[0] == '[') }

// JSON returns the value as compact JSON.
func (m Match) JSON() string {
	if m.quoted {
		return string(value.AppendQuoted(nil, m.Text))
	}
	s := scanner{data: value.Bytes(m.Text)}
	return string(s.compact([]byte{}, 0))
}

// Find returns the path's matches in a document, or nil and an error if it is not JSON. They are empty but not nil if
// the path reached a wildcard.
func (p *Path) Find(document string) ([]Match, error) {
	s := scanner{data: value.Bytes(document)}
	found := s.find(p.steps, nil)
	if s.err != nil {
		return nil, s.err
	}
	if !p.Many && len(found) > 1 {
		return found[len(found)-1:], nil // The last of two equal names wins.
	}
	return found, nil
}

func (s *scanner) find(steps []pathStep, found []Match) []Match {
	opener := s.peek()
	switch {
	case len(steps) == 0 && opener == '"':
		return append(found, Match{s.text(), true})
	case len(steps) == 0:
		return append(found, Match{Text: value.View(s.skip())})
	case (opener != '{' && opener != '[') || (steps[0].opener != 0 && steps[0].opener != opener):
		s.skip()
		return found
	}
	closer := opener + 2
	if steps[0].opener == 0 && found == nil {
		found = []Match{}
	}
	for index, more := 0, s.enter(closer); more; index, more = index+1, s.more(closer) {
		matches := index == steps[0].index
		if opener == '{' {
			matches = s.name() == steps[0].name
		}
		if matches || steps[0].opener == 0 {
			found = s.find(steps[1:], found)
		} else {
			s.skip()
		}
	}
	return found
}
