package decode

import (
	"strings"

	"merger/internal/value"
)

// This file walks through the objects of a JSON message, and matches their members with the columns of the source
// table. The option 'ignore-parse-errors' makes the decoder report an error to a callback and go on, instead of
// returning the error. A jsonReader embeds a scanner, which holds the message (r.data), the current offset (r.at) and
// the first syntax error (r.err). A columnNode describes the columns that an object can fill.

const byteOrderMark = "\ufeff"

// eachObject calls read for each top-level object of a message. A message may hold several objects, in arrays or one
// after another.
//
// When read is called, the scanner is at the object's opening brace. read must leave the scanner after the closing
// brace, unless it returns an error that will not be ignored.
func (r *jsonReader) eachObject(message []byte, read func() error) error {
	r.reset(message)
	for r.err == nil && r.at < len(message) {
		var err error
		switch c := r.peek(); {
		case c == '{':
			err = r.readOrIgnore(read)
		case c == '[':
			err = r.eachElement(read)
		case c <= ' ', c == ',':
			r.at++ // A stray comma may be left over from an array, and a zero byte from the end of a C string.
		case strings.HasPrefix(value.View(message[r.at:]), byteOrderMark):
			r.at += len(byteOrderMark)
		default:
			r.fail("expected an object")
		}
		if err != nil {
			return err
		}
	}
	return ignoreIfLenient(r.err, r.lenient, r.Ignored)
}

// eachElement calls read for each object of the array at the scanner. It checks the syntax of the whole array first, so
// that a malformed array produces no rows at all. A syntax error is left in r.err.
func (r *jsonReader) eachElement(read func() error) error {
	start := r.at
	r.skip()
	if r.err != nil {
		return nil //nolint:nilerr // The caller finds a syntax error in r.err.
	}
	r.at = start
	for more := r.enter(']'); more; more = r.more(']') {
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

// readOrIgnore calls read and applies 'ignore-parse-errors' to its error. After a syntax error it returns nil, because
// that error stays in r.err and eachObject reports it.
func (r *jsonReader) readOrIgnore(read func() error) error {
	err := read()
	if r.err == nil {
		return ignoreIfLenient(err, r.lenient, r.Ignored)
	}
	return nil
}

// readRow reads the object at the scanner into row. Columns that the object lacks keep the values that row already
// holds. An object that matches no column is an error, unless partial says that it may list only some columns, as the
// old row of an update may.
func (r *jsonReader) readRow(row []value.Value, partial bool) error {
	if r.Evolves {
		if err := r.checkGrowth(); err != nil {
			return err
		}
	}
	start := r.at
	r.sawEnvelopeField = false
	matched, err := r.readObject(r.root, row)
	switch {
	case r.err != nil:
		return r.err
	case err != nil:
		return err
	case matched && r.sawEnvelopeField:
		return r.checkEnvelope(namesOf(r.data[start:r.at]))
	case !matched && !partial:
		return r.checkUnmatched(namesOf(r.data[start:r.at]))
	}
	return nil
}

// readObject reads the object at the scanner into row, and reports whether any of its members matched a column. Each
// round first takes as many members as the fast path (fastMembers, for plain values in the predicted order) accepts,
// and then reads one member the general way.
func (r *jsonReader) readObject(n *columnNode, row []value.Value) (matched bool, err error) {
	start := r.at
	previous := -1
	hasOtherCase := false
	for more := r.enter('}'); more; more = r.more('}') {
		var objectEnded bool
		previous, objectEnded = r.fastMembers(n, row, previous)
		if objectEnded {
			break
		}
		i := r.readMemberName(n, previous)
		if i < 0 {
			hasOtherCase = hasOtherCase || i == differsInCase
			r.skip()
			continue
		}
		if err := r.readMember(n, row, i); err != nil {
			return true, err
		}
		previous = i
	}
	if r.err == nil && (hasOtherCase || r.failOnMissing) {
		return r.matchAllNames(n, row, start)
	}
	return previous >= 0, nil
}

// readMemberName reads a member's name and colon. It returns the index in n of the column with that name. If there is
// none, it returns differsInCase if the name matches a column when letter case is ignored, and otherwise noColumn.
// previous is the index of the member that was read before, or -1; it serves to predict the name, since members usually
// keep their order.
func (r *jsonReader) readMemberName(n *columnNode, previous int) int {
	predicted := n.nextMember[previous+1]
	if predicted < len(n.fast) && r.peek() != 0 {
		quotedName := n.fast[predicted].quotedName
		if strings.HasPrefix(value.View(r.data[r.at:]), quotedName) {
			r.at += len(quotedName)
			return predicted
		}
	}
	name := r.name()
	i := n.memberIndex(name)
	if i >= 0 {
		n.nextMember[previous+1] = i
	} else if n == r.root && isEnvelopeRowField(name) {
		r.sawEnvelopeField = true
	}
	return i
}

// readMember reads the value at the scanner into row[i].
func (r *jsonReader) readMember(n *columnNode, row []value.Value, i int) error {
	v, err := r.readValue(n.members[i])
	if err != nil {
		row[i] = value.Value{}
		return r.tolerate(prependPath(n.typ.Fields[i].Name, err))
	}
	if !v.Valid && r.MarkNulls && n == r.root {
		v = value.Cleared
	}
	row[i] = v
	return nil
}

// matchAllNames makes a second pass over the object that begins at the offset start. Two questions need all of the
// object's names at once: which members fill a column although their letter case differs, and which columns are missing
// under 'fail-on-missing-field'.
func (r *jsonReader) matchAllNames(n *columnNode, row []value.Value, start int) (matched bool, err error) {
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
	columns, err := n.matcher.match(names)
	if err != nil {
		return true, err
	}
	filled := make([]bool, len(row))
	for field, i := range columns {
		if i < 0 {
			continue
		}
		matched = true
		filled[i] = true
		if names[field] == n.typ.Fields[i].Name {
			continue // The first pass has read this member.
		}
		r.at = valueStarts[field]
		if err := r.readMember(n, row, i); err != nil {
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
