package decode

import (
	"strings"

	"merger/internal/value"
)

const byteOrderMark = "\ufeff"

// eachObject has read take each object of a message, which may hold several: in arrays, or one after another. Read must
// leave the scanner after its object, unless it stops at an error that is not ignored.
func (r *valueReader) eachObject(message []byte, read func() error) error {
	r.reset(message)
	for r.err == nil && r.at < len(message) {
		var err error
		switch c := r.peek(); {
		case c == '{':
			err = r.readOrIgnore(read)
		case c == '[':
			err = r.eachElement(read)
		case c <= ' ', c == ',':
			r.at++ // A comma is left over from an array, and a zero byte from a string in C.
		case strings.HasPrefix(value.View(message[r.at:]), byteOrderMark):
			r.at += len(byteOrderMark)
		default:
			r.fail("expected an object")
		}
		if err != nil {
			return err
		}
	}
	return settle(r.err, r.lenient, r.Ignored)
}

// eachElement reads the objects of an array. A broken array gives none at all.
func (r *valueReader) eachElement(read func() error) error {
	start := r.at
	r.skip()
	isWhole := r.err == nil
	if isWhole {
		r.at = start
	}
	for more := isWhole && r.enter(']'); more; more = r.more(']') {
		if r.peek() != '{' {
			r.fail("expected an object")
			return nil
		}
		if err := r.readOrIgnore(read); err != nil {
			return err
		}
	}
	return nil
}

// readOrIgnore leaves an error of syntax in the scanner.
func (r *valueReader) readOrIgnore(read func() error) error {
	err := read()
	if r.err == nil {
		return settle(err, r.lenient, r.Ignored)
	}
	return nil
}

// readRow reads the object at the scanner over row: the fields that it lacks stay as they are. Unless it is partial, it
// must have a declared field.
func (r *valueReader) readRow(row []value.Value, partial bool) error {
	if r.Evolves {
		if err := r.checkGrowth(); err != nil {
			return err
		}
	}
	start := r.at
	r.skippedRow = false
	matched, err := r.object(r.root, row)
	switch {
	case r.err != nil:
		return r.err
	case err == nil && matched && r.skippedRow:
		return r.checkEnvelope(namesOf(r.data[start:r.at]))
	case err != nil || matched || partial:
		return err
	}
	return r.checkUnmatched(namesOf(r.data[start:r.at]))
}

// object reads an object over row, and reports whether any of its fields has a column.
func (r *valueReader) object(n *node, row []value.Value) (matched bool, err error) {
	start := r.at
	previous := -1
	hasOtherCase := false
	for more := r.enter('}'); more; more = r.more('}') {
		var left bool
		previous, left = r.quickMembers(n, row, previous)
		if left {
			break
		}
		i := r.member(n, previous)
		if i < 0 {
			hasOtherCase = hasOtherCase || i == otherCase
			r.skip()
			continue
		}
		if err := r.fill(n, row, i); err != nil {
			return true, err
		}
		previous = i
	}
	if r.err == nil && (hasOtherCase || r.failOnMissing) {
		return r.matchAllNames(n, row, start)
	}
	return previous >= 0, nil
}

// member reads a name, and returns its place in n, or else noColumn or otherCase.
func (r *valueReader) member(n *node, previous int) int {
	if likely := n.follows[previous+1]; likely < len(n.quick) && r.peek() != 0 &&
		strings.HasPrefix(value.View(r.data[r.at:]), n.quick[likely].spelling) {
		r.at += len(n.quick[likely].spelling)
		return likely
	}
	name := r.name()
	i := n.placeOf(name)
	if i >= 0 {
		n.follows[previous+1] = i
	} else if n == r.root && holdsRowOfEnvelope(name) {
		r.skippedRow = true
	}
	return i
}

// fill reads the next value into its place in a row.
func (r *valueReader) fill(n *node, row []value.Value, i int) error {
	v, err := r.value(n.members[i])
	if err != nil {
		row[i] = value.Value{}
		return r.tolerate(within(n.typ.Fields[i].Name, err))
	}
	if !v.Valid && r.MarkNulls && n == r.root {
		v = value.Cleared
	}
	row[i] = v
	return nil
}

// matchAllNames goes through an object again, for what only all of its names together can tell: which fields fill a
// column in spite of their letter case, and which columns are missing.
func (r *valueReader) matchAllNames(n *node, row []value.Value, start int) (matched bool, err error) {
	end := r.at
	defer func() { r.at = end }()
	var names []string
	var valueStarts []int
	r.at = start
	for more := r.enter('}'); more; more = r.more('}') {
		names = append(names, r.name())
		valueStarts = append(valueStarts, r.at)
		r.skip()
	}
	places, err := n.matcher.match(names)
	if err != nil {
		return true, err
	}
	filled := make([]bool, len(row))
	for field, i := range places {
		if i < 0 {
			continue
		}
		matched = true
		filled[i] = true
		if names[field] == n.typ.Fields[i].Name {
			continue
		}
		r.at = valueStarts[field]
		if err := r.fill(n, row, i); err != nil {
			return true, err
		}
	}
	for i := range filled {
		if r.failOnMissing && !filled[i] {
			return matched, &fieldError{n.typ.Fields[i].Name, "it is missing, and 'fail-on-missing-field' is set"}
		}
	}
	return matched, nil
}
