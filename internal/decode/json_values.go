package decode

import (
	"errors"
	"strconv"
	"time"

	"merger/internal/value"
	"merger/schema"
)

// jsonOptions are the options that the JSON formats share.
type jsonOptions struct {
	Spec
	lenient       bool
	failOnMissing bool
	// zeroDates reads MySQL's 0000-00-00 as null.
	zeroDates bool
	// colonDates reads GoldenGate's 2026-01-31:08:00:00.
	colonDates bool
	// latin1 says that bytes come as one character each, and not as base64.
	latin1 bool
	// debezium reads its encodings. Declared has those that the user gives, in options that start with prefix.
	debezium bool
	declared map[string]*wire
	prefix   string
	// placeholder is Debezium's text for a value that an update has left out.
	placeholder string
}

// zeroDateError is a value that becomes null even if parse errors are not ignored.
type zeroDateError struct{ *fieldError }

func (e zeroDateError) Unwrap() error { return e.fieldError }

// tolerate swallows a bad value if parse errors are ignored. The scanner is already past it.
func (r *valueReader) tolerate(err error) error {
	if _, isZeroDate := errors.AsType[zeroDateError](err); (!r.lenient && !isZeroDate) || r.err != nil {
		return err
	}
	r.Ignored(err)
	return nil
}

// value returns NULL with any error.
func (r *valueReader) value(n *node) (value.Value, error) {
	if n.decoded {
		if v, handled, err := r.encoded(n); handled {
			return v, err
		}
	}
	c := r.peek()
	switch {
	case c == '"':
		return r.stringValue(n)
	case isNumberStart(c):
		return r.numberValue(n)
	case c == '{' || c == '[':
		return r.containerValue(n, c)
	}
	word := r.word()
	switch {
	case word == "null":
		return value.Value{}, nil
	case n.typ.Kind.IsBytes():
		return value.Value{}, unreadable(word, n.typ)
	}
	return r.scratch.parse(word, n.typ)
}

func halfPairError(text string) error {
	return &fieldError{cause: value.Excerpt(text) + ` has a \u escape that is half of a surrogate pair, ` +
		"which is no character; have the producer cut its strings between characters"}
}

func (r *valueReader) stringValue(n *node) (value.Value, error) {
	r.metHalfPair = false
	text := r.text()
	t := n.typ
	switch k := t.Kind; {
	case r.metHalfPair:
		return value.Value{}, halfPairError(text)
	case k.IsText():
		return value.Text(text), nil
	case k.IsBytes() && r.latin1:
		return r.scratch.fromLatin1(text, n.wire)
	case k.IsBytes() && text == r.placeholder:
		return value.Text(text), nil // Under binary.handling.mode = base64, the placeholder alone is not encoded.
	case r.zeroDates && isZeroDate(text, t):
		cause := "MySQL's date " + value.Excerpt(text) + " has no meaning, and is read as null"
		return value.Value{}, zeroDateError{&fieldError{cause: cause}}
	case r.debezium && n.wire == nil && k == schema.Decimal && mayBeBase64Decimal(text, t):
		return value.Value{}, r.undeclared(text, "encoding and scale",
			"'Decimal(<its scale in the database>)' for base64, or 'Text'")
	case r.colonDates && isColonDate(text, t):
		text = text[:len(time.DateOnly)] + " " + text[len(time.DateOnly)+1:]
	}
	return r.scratch.parseOrNull(text, t)
}

// parseOrNull is parse, but takes a blank text for null in a column whose values cannot be blank.
func (s *scratch) parseOrNull(text string, t *schema.Type) (value.Value, error) {
	if !t.Kind.IsText() && !t.Kind.IsBytes() && value.Trim(text) == "" {
		return value.Value{}, nil
	}
	return s.parse(text, t)
}

func isZeroDate(text string, t *schema.Type) bool {
	return (t.Kind == schema.Date || t.Kind.IsTimestamp()) && len(text) >= len("0000-00-00") &&
		text[4] == '-' && text[7] == '-' && (text[5:7] == "00" || text[8:10] == "00")
}

func isColonDate(text string, t *schema.Type) bool {
	return (t.Kind == schema.Date || t.Kind.IsTimestamp()) && len(text) > len(time.DateOnly) &&
		text[len(time.DateOnly)] == ':'
}

func (r *valueReader) numberValue(n *node) (value.Value, error) {
	number := r.number()
	t := n.typ
	switch k := t.Kind; {
	case k.IsInteger() && number.whole && number.exact && value.Fits(number.digits, k):
		return value.Int(number.digits), nil
	case k == schema.Double && number.isExactAsDouble():
		return value.Float(float64(number.digits) / float64(value.Pow10(number.scale))), nil
	case k == schema.Decimal && number.exact:
		if v := value.Int(number.digits).Rescale(t.Scale-number.scale, t.Precision); v.Valid {
			return v, nil
		}
	case k.IsBytes():
		return value.Value{}, unreadable(number.text, t)
	case r.debezium && isTemporal(k):
		return r.undescribedCount(number.text, t)
	}
	return r.scratch.parse(number.text, t)
}

func (r *valueReader) containerValue(n *node, opener byte) (value.Value, error) {
	t := n.typ
	switch {
	case t.Kind.IsText():
		r.metHalfPair = false
		text := value.View(r.walk([]byte{}, 0))
		if r.metHalfPair {
			return value.Value{}, halfPairError(text)
		}
		return value.Text(text), nil
	case t.Kind.IsNested() && (opener == '[') == (t.Kind == schema.Array):
		return r.nested(n)
	}
	text := value.View(r.skip())
	if r.debezium && n.wire == nil && t.Kind.IsNumber() && r.err == nil {
		// Without a schema, only a VariableScaleDecimal is an object in a column of numbers.
		if v, ok := fromScaled(text, t); ok {
			return v, nil
		}
	}
	return value.Value{}, unreadable(text, t)
}

func (r *valueReader) nested(n *node) (value.Value, error) {
	var members []value.Value
	var err error
	switch n.typ.Kind {
	case schema.Row:
		members = make([]value.Value, len(n.members))
		_, err = r.object(n, members)
	case schema.Array:
		for more := r.enter(']'); more && err == nil; more = err == nil && r.more(']') {
			var v value.Value
			v, err = r.value(n.members[0])
			if err != nil {
				err = r.tolerate(within("["+strconv.Itoa(len(members)+1)+"]", err))
			}
			members = append(members, v)
		}
	default:
		members, err = r.entries(n.members[1])
	}
	if err != nil {
		return value.Value{}, err
	}
	return value.Text(r.scratch.keep(value.AppendNested(r.scratch, members))), nil
}

// entries reads a map. The last of two equal keys wins.
func (r *valueReader) entries(n *node) ([]value.Value, error) {
	var members []value.Value
	places := map[string]int{}
	for more := r.enter('}'); more; more = r.more('}') {
		r.metHalfPair = false
		key := r.name()
		keyIsBroken := r.metHalfPair
		v, err := r.value(n)
		if keyIsBroken {
			v = value.Value{}
			err = halfPairError(key)
		}
		if err != nil {
			if err = r.tolerate(within("["+value.Excerpt(key)+"]", err)); err != nil {
				return nil, err
			}
		}
		if at, repeated := places[key]; repeated {
			members[at] = v
		} else {
			members, places[key] = append(members, value.Text(key), v), len(members)+1
		}
	}
	return members, nil
}
