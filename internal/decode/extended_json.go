package decode

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"merger/internal/value"
	"merger/schema"
)

// MongoDB writes documents in Extended JSON, which wraps each value that JSON has no type for in an object:
//
//	{"_id": {"$oid": "65a1…"}, "qty": {"$numberLong": "3"}, "placed": {"$date": 1767225600000}}
//
// This file rewrites such a document as plain JSON, which a jsonReader can read. It takes the strict, relaxed and
// canonical forms, and gives the same text for all three. An object that is no well-formed wrapper stays an object.

// plainWriter rewrites Extended JSON as plain JSON without white space.
type plainWriter struct {
	scanner
	// wrapped holds the column type that suits each wrapped member of the outermost object. It is filled only if it is
	// not nil.
	wrapped map[string]schema.Type
}

// appendDocument appends the plain form of a document. root describes the columns that the document fills.
func (w *plainWriter) appendDocument(dst, document []byte, root *columnNode) ([]byte, error) {
	w.reset(wrapNonFinite(document))
	if w.peek() == '{' {
		dst = w.appendObject(dst, root, 0)
	} else {
		w.fail("expected an object")
	}
	w.peek()
	if w.at < len(w.data) {
		w.fail("expected the end")
	}
	if w.err != nil {
		return dst, fmt.Errorf("MongoDB's document: %w", w.err)
	}
	return dst, nil
}

// wrapNonFinite wraps each NaN, Infinity and -Infinity in a document. The strict form writes them without quotes, which
// is not JSON.
func wrapNonFinite(document []byte) []byte {
	if !bytes.Contains(document, []byte("NaN")) && !bytes.Contains(document, []byte("Infinity")) {
		return document
	}
	var wrapped []byte
	s := scanner{data: document}
	for s.at < len(document) {
		start := s.at
		if document[start] == '"' {
			s.text()
			wrapped = append(wrapped, document[start:s.at]...)
		} else if word := nonFiniteAt(document[start:]); word != "" {
			s.at += len(word)
			wrapped = fmt.Appendf(wrapped, `{"$numberDouble":%q}`, word)
		} else {
			s.at++
			wrapped = append(wrapped, document[start])
		}
	}
	return wrapped
}

// nonFiniteAt returns the NaN or infinity that text starts with, or "".
func nonFiniteAt(text []byte) string {
	for _, word := range [...]string{"NaN", "Infinity", "-Infinity"} {
		if bytes.HasPrefix(text, value.Bytes(word)) {
			return word
		}
	}
	return ""
}

// appendValue appends the plain form of the next value. n is the column that the value fills, or nil. If the value was
// wrapped, appendValue also returns the column type that suits it.
func (w *plainWriter) appendValue(dst []byte, n *columnNode, depth int) ([]byte, schema.Type) {
	switch c := w.peek(); {
	case c != '{' && c != '[':
		return append(dst, w.skip()...), schema.Type{}
	case depth == nestingMax:
		w.fail(fmt.Sprintf("expected at most %d levels of nesting", nestingMax))
		return dst, schema.Type{}
	case c == '[':
		return w.appendArray(dst, n, depth), schema.Type{}
	}
	start := w.at
	if object := w.skipWrapper(); object != nil {
		if unwrapped, t, ok := appendUnwrapped(dst, object, n.kind()); ok {
			return unwrapped, t
		}
	}
	if w.err != nil {
		return dst, schema.Type{}
	}
	w.at = start
	return w.appendObject(dst, n, depth), schema.Type{}
}

// skipWrapper consumes and returns the next object if its first name is that of a wrapper. Otherwise it returns nil.
func (w *plainWriter) skipWrapper() []byte {
	start := w.at
	startsWithDollar := w.enter('}') && w.peek() == '"' && bytes.HasPrefix(w.data[w.at:], []byte(`"$`))
	if !startsWithDollar || unwrappers[w.text()] == nil {
		return nil
	}
	w.at = start
	object := w.skip()
	if w.err != nil {
		return nil
	}
	return object
}

func (w *plainWriter) appendArray(dst []byte, n *columnNode, depth int) []byte {
	dst = append(dst, '[')
	start := len(dst)
	for more := w.enter(']'); more; more = w.more(']') {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst, _ = w.appendValue(dst, n.element(), depth+1)
	}
	return append(dst, ']')
}

func (w *plainWriter) appendObject(dst []byte, n *columnNode, depth int) []byte {
	dst = append(dst, '{')
	start := len(dst)
	for more := w.enter('}'); more; more = w.more('}') {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		w.peek()
		nameStart := w.at
		name := w.name()
		if w.err != nil {
			break
		}
		quotedName := bytes.TrimRight(w.data[nameStart:w.at-1], " \t\r\n")
		var t schema.Type
		dst, t = w.appendValue(append(append(dst, quotedName...), ':'), n.member(name), depth+1)
		if depth == 0 && w.wrapped != nil && t.Kind != schema.Null {
			w.wrapped[strings.Clone(name)] = t
		}
	}
	return append(dst, '}')
}

// kind returns the kind of a column's type. n may be nil, for a value that fills no column of its own.
func (n *columnNode) kind() schema.Kind {
	if n == nil {
		return schema.Null
	}
	return n.typ.Kind
}

// element returns the node of an ARRAY's elements. It returns nil for any other node, and for nil.
func (n *columnNode) element() *columnNode {
	if n.kind() != schema.Array {
		return nil
	}
	return n.members[0]
}

// member returns the node that an object's member fills in a ROW or a MAP, or nil. n may be nil.
func (n *columnNode) member(name string) *columnNode {
	if n.kind() == schema.Map {
		return n.members[1]
	}
	if n.kind() != schema.Row {
		return nil
	}
	i := n.memberIndex(name)
	if i == differsInCase {
		columns, _ := n.matcher.match([]string{name})
		i = columns[0]
	}
	if i < 0 {
		return nil
	}
	return n.members[i]
}

// unwrapper appends the plain form of a wrapper, for a column of the given kind. raw is the value of the wrapper's
// first member. It returns the column type that suits the value, and false if the wrapper is malformed.
type unwrapper func(dst, wrapper, raw []byte, column schema.Kind) ([]byte, schema.Type, bool)

// unwrappers holds an unwrapper for the first name of each wrapper.
var unwrappers = map[string]unwrapper{
	"$oid":           unwrapText,
	"$symbol":        unwrapText,
	"$uuid":          unwrapText,
	"$numberInt":     unwrapNumber(schema.Type{Kind: schema.BigInt}),
	"$numberLong":    unwrapNumber(schema.Type{Kind: schema.BigInt}),
	"$numberDouble":  unwrapNumber(schema.Type{Kind: schema.Double}),
	"$numberDecimal": unwrapNumber(anyDecimal),
	"$date":          unwrapDate,
	"$timestamp":     unwrapTimestamp,
	"$binary":        unwrapBinary,
	"$undefined": func(dst, _, _ []byte, _ schema.Kind) ([]byte, schema.Type, bool) {
		return append(dst, "null"...), schema.Type{}, true
	},
}

func appendUnwrapped(dst, wrapper []byte, column schema.Kind) ([]byte, schema.Type, bool) {
	for name, raw := range membersOf(wrapper) {
		return unwrappers[name](dst, wrapper, raw, column)
	}
	return dst, schema.Type{}, false
}

func unwrapText(dst, _, raw []byte, _ schema.Kind) ([]byte, schema.Type, bool) {
	return append(dst, raw...), value.StringType, raw[0] == '"'
}

// unwrapNumber returns the unwrapper of a number that is written as a string. NaN and the infinities stay strings.
func unwrapNumber(t schema.Type) unwrapper {
	return func(dst, _, raw []byte, _ schema.Kind) ([]byte, schema.Type, bool) {
		s := scanner{data: value.Bytes(jsonText(raw))}
		if isNumberStart(s.peek()) {
			number := s.number()
			if s.err == nil && s.at == len(s.data) {
				return append(dst, number.text...), t, true
			}
		}
		return append(dst, raw...), t, raw[0] == '"'
	}
}

// unwrapDate unwraps an instant, which is a count of milliseconds, a wrapped count, or a text.
func unwrapDate(dst, _, raw []byte, column schema.Kind) ([]byte, schema.Type, bool) {
	if count := memberOf(raw, "$numberLong"); count != nil {
		raw = count
	}
	millis, ok := parseInt64(jsonText(raw))
	if !ok {
		moment, err := value.ParseMoment(jsonText(raw))
		millis, ok = moment.UTC().N, err == nil
	}
	if column.IsNumber() {
		return strconv.AppendInt(dst, millis, 10), instantType, ok
	}
	return appendInstant(dst, millis, column), instantType, ok
}

// appendInstant appends an instant as a string in UTC. A DATE column takes it only if it is at midnight.
func appendInstant(dst []byte, millis int64, column schema.Kind) []byte {
	layout := `"2006-01-02T15:04:05.000Z"`
	if column == schema.Date && millis%value.MillisPerDay == 0 {
		layout = `"2006-01-02"`
	}
	return time.UnixMilli(millis).UTC().AppendFormat(dst, layout)
}

// unwrapTimestamp unwraps MongoDB's internal timestamp, which is a count of seconds ("t") and a counter ("i"). A column
// of dates or times gets the seconds, and any other column the 64-bit number that MongoDB stores.
func unwrapTimestamp(dst, _, raw []byte, column schema.Kind) ([]byte, schema.Type, bool) {
	seconds, secondsErr := strconv.ParseUint(value.View(memberOf(raw, "t")), 10, 32)
	counter, counterErr := strconv.ParseUint(value.View(memberOf(raw, "i")), 10, 32)
	ok := secondsErr == nil && counterErr == nil
	if isTemporal(column) {
		return appendInstant(dst, int64(seconds)*1000, column), instantType, ok
	}
	return strconv.AppendUint(dst, seconds<<32|counter, 10), schema.Type{Kind: schema.BigInt}, ok
}

// unwrapBinary unwraps binary data as base64. A UUID gets its usual text instead, unless the column holds bytes.
func unwrapBinary(dst, wrapper, raw []byte, column schema.Kind) ([]byte, schema.Type, bool) {
	const uuidSubtype = 4
	subtypeJSON := memberOf(wrapper, "$type")
	if raw[0] == '{' {
		subtypeJSON = memberOf(raw, "subType")
		raw = memberOf(raw, "base64")
	}
	subtype, err := strconv.ParseUint(jsonText(subtypeJSON), 16, 8)
	if err != nil || raw == nil || raw[0] != '"' {
		return dst, schema.Type{}, false
	}
	if subtype == uuidSubtype && !column.IsBytes() {
		data, _ := base64.StdEncoding.DecodeString(jsonText(raw))
		if id, err := uuid.FromBytes(data); err == nil {
			return value.AppendQuoted(dst, id.String()), value.StringType, true
		}
	}
	return append(dst, raw...), value.BytesType, true
}
