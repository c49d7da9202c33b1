package decode

import (
	"iter"

	"merger/internal/value"
)

// The functions in this file take apart a piece of JSON that scanner.skip has returned. That method has checked the
// syntax, so these functions report no errors.

// membersOf yields the name and the raw JSON of each member of an object. It yields nothing for any other JSON value.
func membersOf(object []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		s := scanner{data: object}
		if s.peek() != '{' {
			return
		}
		for more := s.enter('}'); more; more = s.more('}') {
			name := s.name()
			raw := s.skip()
			if !yield(name, raw) {
				return
			}
		}
	}
}

// namesOf returns the names of an object's members, in order.
func namesOf(object []byte) (names []string) {
	for name := range membersOf(object) {
		names = append(names, name)
	}
	return names
}

// memberOf returns the raw JSON of an object's member, or nil if the member is missing or null.
func memberOf(object []byte, name string) []byte {
	for member, raw := range membersOf(object) {
		if member == name && string(raw) != "null" {
			return raw
		}
	}
	return nil
}

// elementsOf returns the raw JSON of each element of an array. It returns nil for any other JSON value.
func elementsOf(array []byte) (elements [][]byte) {
	s := scanner{data: array}
	if s.peek() != '[' {
		return nil
	}
	for more := s.enter(']'); more; more = s.more(']') {
		elements = append(elements, s.skip())
	}
	return elements
}

// jsonText returns the contents of a JSON string. For any other JSON value, it returns the raw text.
func jsonText(raw []byte) string {
	s := scanner{data: raw}
	if s.peek() == '"' {
		return s.text()
	}
	return value.View(raw)
}
