package decode

import (
	"errors"
	"strconv"
	"time"

	"merger/internal/value"
	"merger/schema"
)

// This file converts single JSON values to their columns' types. Two kinds of error arise. A syntax error is kept by
// the scanner (r.err), and spoils the rest of the message. A fieldError is returned for a well-formed value that does
// not fit its column, and reading can continue after it.

// jsonOptions holds the options that the JSON and Avro formats share, and the quirks of each change-data-capture tool
// (Debezium, Canal, Maxwell and GoldenGate).
type jsonOptions struct {
	Spec
	// lenient is the option 'ignore-parse-errors'.
	lenient bool
	// failOnMissing is the option 'fail-on-missing-field'.
	failOnMissing bool
	// zeroDates reads MySQL's zero date, 0000-00-00, as null.
	zeroDates bool
	// colonDates accepts GoldenGate's timestamps, which have a colon after the date: 2026-01-31:08:00:00.
	colonDates bool
	// latin1 reads binary data as Canal writes it, with one ISO-8859-1 character for each byte, instead of as base64.
	latin1 bool
	// debezium accepts Debezium's encodings of dates, times and decimals.
	debezium bool
	// declaredWireTypes holds, by column name, the encodings that the user has declared in 'field.<name>' options.
	declaredWireTypes map[string]*wireType
	// optionPrefix starts the format's option names, as in "debezium-json.". Error messages use it.
	optionPrefix string
	// placeholder is the text that Debezium sends in place of a large value that an update did not change.
	placeholder string
}

// zeroDateError reports a MySQL zero date. It is always tolerated, even without 'ignore-parse-errors', and the value
// becomes null.
type zeroDateError struct{ *fieldError }

func (e zeroDateError) Unwrap() error { return e.fieldError }

// tolerate decides whether reading may continue after a value that did not fit its column. If so, it reports the error
// to the Ignored hook and returns nil. The scanner must already be past the value.
func (r *jsonReader) tolerate(err error) error {
	_, isZeroDate := errors.AsType[zeroDateError](err)
	hasSyntaxError := r.err != nil
	if hasSyntaxError || (!r.lenient && !isZeroDate) {
		return err
	}
	r.Ignored(err)
	return nil
}

// readValue reads the next JSON value and converts it to the type of the column n. On an error, the value is null.
func (r *jsonReader) readValue(n *columnNode) (value.Value, error) {
	if n.decodesWire {
		if v, handled, err := r.encodedValue(n); handled {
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
	literal := r.literal()
	switch {
	case literal == "null":
		return value.Value{}, nil
	case n.typ.Kind.IsBytes():
		return value.Value{}, unreadableError(literal, n.typ)
	}
	return r.scratch.parse(literal, n.typ)
}

// halfPairError reports a string that holds half of a UTF-16 surrogate pair.
func halfPairError(text string) error {
	return &fieldError{cause: value.Excerpt(text) + ` has a \u escape that is half of a surrogate pair, ` +
		"which is no character; have the producer cut its strings between characters"}
}

// stringValue is readValue for a JSON string.
func (r *jsonReader) stringValue(n *columnNode) (value.Value, error) {
	r.sawHalfPair = false
	text := r.text()
	t := n.typ
	switch k := t.Kind; {
	case r.sawHalfPair:
		return value.Value{}, halfPairError(text)
	case k.IsText():
		return value.Text(text), nil
	case k.IsBytes() && r.latin1:
		return r.scratch.fromLatin1(text, n.wire)
	case k.IsBytes() && text == r.placeholder:
		// Under Debezium's binary.handling.mode = base64, the placeholder for an unchanged value comes as plain text,
		// although all other values come in base64.
		return value.Text(text), nil
	case r.zeroDates && isZeroDate(text, t):
		cause := "MySQL's date " + value.Excerpt(text) + " has no meaning, and is read as null"
		return value.Value{}, zeroDateError{&fieldError{cause: cause}}
	case r.debezium && n.wire == nil && k == schema.Decimal && mayBeBase64Decimal(text, t):
		return value.Value{}, r.unknownEncodingError(text, "encoding and scale",
			"'Decimal(<its scale in the database>)' for base64, or 'Text'")
	case r.colonDates && isColonDate(text, t):
		text = text[:len(time.DateOnly)] + " " + text[len(time.DateOnly)+1:]
	}
	return r.scratch.parseOrNull(text, t)
}

// parseOrNull is like parse, but reads blank text as null unless the column holds strings or bytes.
func (s *scratch) parseOrNull(text string, t *schema.Type) (value.Value, error) {
	if !t.Kind.IsText() && !t.Kind.IsBytes() && value.Trim(text) == "" {
		return value.Value{}, nil
	}
	return s.parse(text, t)
}

// isZeroDate reports whether text is a date or timestamp whose month or day is 00, which MySQL allows.
func isZeroDate(text string, t *schema.Type) bool {
	return (t.Kind == schema.Date || t.Kind.IsTimestamp()) && len(text) >= len("0000-00-00") &&
		text[4] == '-' && text[7] == '-' && (text[5:7] == "00" || text[8:10] == "00")
}

// isColonDate reports whether text is a date or timestamp that has a colon after its day.
func isColonDate(text string, t *schema.Type) bool {
	return (t.Kind == schema.Date || t.Kind.IsTimestamp()) && len(text) > len(time.DateOnly) &&
		text[len(time.DateOnly)] == ':'
}

// numberValue is readValue for a JSON number. The common types are converted from the digits that the scanner has
// already accumulated, and the others by parsing the number's text.
func (r *jsonReader) numberValue(n *columnNode) (value.Value, error) {
	number := r.number()
	t := n.typ
	switch k := t.Kind; {
	case k.IsInteger() && number.isInteger && number.exact && value.Fits(number.digits, k):
		return value.Int(number.digits), nil
	case k == schema.Double && number.isExactAsDouble():
		return value.Float(float64(number.digits) / float64(value.Pow10(number.scale))), nil
	case k == schema.Decimal && number.exact:
		if v := value.Int(number.digits).Rescale(t.Scale-number.scale, t.Precision); v.Valid {
			return v, nil
		}
	case k.IsBytes():
		return value.Value{}, unreadableError(number.text, t)
	case r.debezium && isTemporal(k):
		return r.countWithoutSchema(number.text, t)
	}
	return r.scratch.parse(number.text, t)
}

// containerValue is readValue for a JSON object or array. A string column takes the whole value as compact JSON.
func (r *jsonReader) containerValue(n *columnNode, opener byte) (value.Value, error) {
	t := n.typ
	switch {
	case t.Kind.IsText():
		r.sawHalfPair = false
		text := value.View(r.compact([]byte{}, 0))
		if r.sawHalfPair {
			return value.Value{}, halfPairError(text)
		}
		return value.Text(text), nil
	case t.Kind.IsNested() && (opener == '[') == (t.Kind == schema.Array):
		return r.nestedValue(n)
	}
	text := value.View(r.skip())
	if r.debezium && n.wire == nil && t.Kind.IsNumber() && r.err == nil {
		// Debezium writes only one kind of number as an object, a VariableScaleDecimal, so no schema is needed.
		if v, ok := fromVariableScaleDecimal(text, t); ok {
			return v, nil
		}
	}
	return value.Value{}, unreadableError(text, t)
}

// nestedValue reads a ROW, an ARRAY or a MAP.
func (r *jsonReader) nestedValue(n *columnNode) (value.Value, error) {
	var members []value.Value
	var err error
	switch n.typ.Kind {
	case schema.Row:
		members = make([]value.Value, len(n.members))
		_, err = r.readObject(n, members)
	case schema.Array:
		members, err = r.arrayElements(n.members[0])
	default:
		members, err = r.mapEntries(n.members[1])
	}
	if err != nil {
		return value.Value{}, err
	}
	return value.Text(r.scratch.keep(value.AppendNested(r.scratch, members))), nil
}

// arrayElements reads a JSON array whose elements have n's type. A tolerated bad element becomes null.
func (r *jsonReader) arrayElements(n *columnNode) ([]value.Value, error) {
	var elements []value.Value
	for more := r.enter(']'); more; more = r.more(']') {
		v, err := r.readValue(n)
		if err != nil {
			if err := r.tolerate(prependPath("["+strconv.Itoa(len(elements)+1)+"]", err)); err != nil {
				return nil, err
			}
		}
		elements = append(elements, v)
	}
	return elements, nil
}

// mapEntries reads a JSON object as a MAP whose values have n's type. It returns keys and values alternately. If a key
// is repeated, its last value wins.
func (r *jsonReader) mapEntries(n *columnNode) ([]value.Value, error) {
	var members []value.Value
	valueIndexes := map[string]int{}
	for more := r.enter('}'); more; more = r.more('}') {
		r.sawHalfPair = false
		key := r.name()
		keyIsBroken := r.sawHalfPair
		v, err := r.readValue(n)
		if keyIsBroken {
			v = value.Value{}
			err = halfPairError(key)
		}
		if err != nil {
			if err := r.tolerate(prependPath("["+value.Excerpt(key)+"]", err)); err != nil {
				return nil, err
			}
		}
		if at, repeated := valueIndexes[key]; repeated {
			members[at] = v
		} else {
			valueIndexes[key] = len(members) + 1
			members = append(members, value.Text(key), v)
		}
	}
	return members, nil
}
