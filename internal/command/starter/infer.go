package starter

import (
	"bytes"
	"encoding/json"
	"iter"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// This file infers column types from sampled JSON values, for merger init. An uncertain choice comes with a short
// explanation, which appears in the job file as a comment that starts with GUESS.

// nestingMax is the depth at which objects and arrays are no longer given types, and become strings of JSON.
const nestingMax = 4

// jsonMembers yields the name and the value of each member of a JSON object, in order. It yields nothing for any other
// JSON value, and stops at a syntax error.
func jsonMembers(object []byte) iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		decoder := json.NewDecoder(bytes.NewReader(object))
		if open, _ := decoder.Token(); open != json.Delim('{') {
			return
		}
		for decoder.More() {
			name, err := decoder.Token()
			if err != nil {
				return
			}
			var member json.RawMessage
			if err := decoder.Decode(&member); err != nil {
				return
			}
			if !yield(name.(string), member) {
				return
			}
		}
	}
}

// shape summarises all JSON values that the sample has at one path, such as the values of the member "price".
type shape struct {
	// kinds holds the narrowest kind of each value that is not null.
	kinds map[schema.Kind]bool
	// wholeDigits is the most digits that any number has before its decimal point.
	wholeDigits int
	// fractionDigits is the most digits that any number or timestamp has after its decimal point.
	fractionDigits int
	// lowest and highest are the bounds of the numbers that fit a BIGINT.
	lowest, highest int64
	// hasOtherThanBase64 is set if some string is not base64.
	hasOtherThanBase64 bool
	// hasPadding is set if some string ends in "=", as base64 often does.
	hasPadding bool
	// names lists the members of the objects, in the order of their first appearance.
	names []string
	// members holds the shape of each of those members.
	members map[string]*shape
	// element is the shape of the arrays' elements, or nil.
	element *shape
}

func newShape() *shape {
	return &shape{
		kinds:   map[schema.Kind]bool{},
		members: map[string]*shape{},
		lowest:  math.MaxInt64,
		highest: math.MinInt64,
	}
}

// dateTimePattern matches a quoted date or timestamp. Its submatches are the separator before the time, the fraction of
// the second, and the Z that means UTC.
var dateTimePattern = regexp.MustCompile(
	`^"[1-9]\d{3}-[01]\d-[0-3]\d(?:([ T])[0-2]\d:\d\d:\d\d(?:\.(\d{1,9}))?(Z?))?"$`)

// base64Pattern matches a quoted string in base64.
var base64Pattern = regexp.MustCompile(`^"([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}"$`)

// observe adds one JSON value to the shape. depth is the value's level of nesting.
func (s *shape) observe(raw json.RawMessage, depth int) {
	switch first := raw[0]; {
	case first == 'n':
		// A null fits every type.
	case first == 't', first == 'f':
		s.kinds[schema.Boolean] = true
	case first == '{' && depth < nestingMax:
		s.observeObject(raw, depth)
	case first == '[' && depth < nestingMax:
		s.observeArray(raw, depth)
	case first == '-', first >= '0' && first <= '9':
		s.observeNumber(string(raw))
	default:
		s.observeText(raw)
	}
}

func (s *shape) observeObject(raw json.RawMessage, depth int) {
	s.kinds[schema.Row] = true
	for name, member := range jsonMembers(raw) {
		if s.members[name] == nil {
			s.members[name] = newShape()
			s.names = append(s.names, name)
		}
		s.members[name].observe(member, depth+1)
	}
}

func (s *shape) observeArray(raw json.RawMessage, depth int) {
	var elements []json.RawMessage
	err := json.Unmarshal(raw, &elements)
	s.kinds[schema.Array] = err == nil
	if s.element == nil {
		s.element = newShape()
	}
	for _, element := range elements {
		s.element.observe(element, depth+1)
	}
}

// observeText adds a string, which may hold a date or a timestamp, or a value that is nested too deeply.
func (s *shape) observeText(raw json.RawMessage) {
	s.hasOtherThanBase64 = s.hasOtherThanBase64 || !base64Pattern.Match(raw)
	s.hasPadding = s.hasPadding || bytes.HasSuffix(raw, []byte(`="`))
	parts := dateTimePattern.FindSubmatch(raw)
	if parts == nil {
		s.kinds[schema.VarChar] = true
		return
	}
	switch {
	case parts[1] == nil:
		s.kinds[schema.Date] = true
	case string(parts[3]) == "Z":
		s.kinds[schema.TimestampLTZ] = true
	default:
		s.kinds[schema.Timestamp] = true
	}
	s.fractionDigits = max(s.fractionDigits, len(parts[2]))
}

func (s *shape) observeNumber(text string) {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	kind := schema.Decimal
	if number, err := strconv.ParseInt(text, 10, 64); err == nil {
		kind = schema.BigInt
		s.lowest = min(s.lowest, number)
		s.highest = max(s.highest, number)
	} else if strings.ContainsAny(text, "eE") {
		kind = schema.Double
	}
	s.kinds[kind] = true
	s.wholeDigits = max(s.wholeDigits, len(whole))
	s.fractionDigits = max(s.fractionDigits, len(fraction))
}

var (
	// moneyName matches the names of fields that probably hold money, which should be exact.
	moneyName = regexp.MustCompile(`(?i)amount|price|cost|total|fee|balance|paid|tax`)
	// plainName matches a name that is usable for the field of a ROW.
	plainName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
)

// hasOnly reports whether every observed value has one of the given kinds.
func (s *shape) hasOnly(kinds ...schema.Kind) bool {
	observed := 0
	for _, kind := range kinds {
		if s.kinds[kind] {
			observed++
		}
	}
	return observed == len(s.kinds)
}

// typeOf returns a column type that holds all observed values of the field with the given name. If the choice is
// uncertain, it also returns the text for a GUESS comment.
func (s *shape) typeOf(name string) (t schema.Type, guess string) {
	switch {
	case len(s.kinds) == 0:
		return value.StringType, "the sample has no value for this field"
	case s.hasOnly(schema.BigInt):
		return schema.Type{Kind: schema.BigInt}, ""
	case s.hasOnly(schema.BigInt, schema.Decimal) && s.suitsDecimal(name):
		return s.decimalType(), "a longer fraction would be rounded"
	case s.hasOnly(schema.BigInt, schema.Decimal, schema.Double):
		return schema.Type{Kind: schema.Double}, "make it a DECIMAL if it must be exact"
	case s.hasOnly(schema.Boolean):
		return schema.Type{Kind: schema.Boolean}, ""
	case s.hasOnly(schema.Date):
		return schema.Type{Kind: schema.Date}, ""
	case s.hasOnly(schema.Timestamp):
		return schema.Type{Kind: schema.Timestamp, Precision: s.timestampPrecision()}, ""
	case s.hasOnly(schema.TimestampLTZ):
		return schema.Type{Kind: schema.TimestampLTZ, Precision: s.timestampPrecision()}, ""
	case s.hasOnly(schema.Array):
		t, guess = s.element.typeOf(name)
		return schema.ArrayOf(t), guess
	case s.hasOnly(schema.Row) && s.suitsRow():
		return s.rowType(), "members that the sample lacks are dropped"
	case s.hasOnly(schema.VarChar, schema.Date, schema.Timestamp, schema.TimestampLTZ):
		return value.StringType, ""
	}
	return value.StringType, "its values have no one type, so they are kept as text"
}

// suitsDecimal reports whether the numbers should be a DECIMAL and not a DOUBLE. That is so for integers that are too
// large for a BIGINT, and for amounts of money.
func (s *shape) suitsDecimal(name string) bool {
	const moneyFractionDigitsMax = 4
	isMoney := s.fractionDigits <= moneyFractionDigitsMax && moneyName.MatchString(name)
	return s.wholeDigits+s.fractionDigits <= value.MaxDigits && (s.fractionDigits == 0 || isMoney)
}

// decimalType returns a DECIMAL with room for larger numbers than the sample has.
func (s *shape) decimalType() schema.Type {
	t := schema.Type{Kind: schema.Decimal, Precision: value.MaxDigits, Scale: s.fractionDigits}
	if s.wholeDigits <= 10 {
		t.Precision = 18
	}
	if t.Scale == 1 {
		t.Scale = 2 // An amount such as 9.5 is 9.50 without its trailing zero.
	}
	return t
}

// timestampPrecision rounds the observed digits of a second's fraction up to 3, 6 or 9.
func (s *shape) timestampPrecision() int { return max(3, (s.fractionDigits+2)/3*3) }

// suitsRow reports whether the objects look like a struct. Objects with very many members, or with unusual names, are
// more likely maps.
func (s *shape) suitsRow() bool {
	const membersMax = 64
	hasOddName := slices.ContainsFunc(s.names, func(name string) bool { return !plainName.MatchString(name) })
	return len(s.names) > 0 && len(s.names) <= membersMax && !hasOddName
}

func (s *shape) rowType() schema.Type {
	t := schema.Type{Kind: schema.Row}
	for _, name := range s.names {
		member, _ := s.members[name].typeOf(name)
		t.Fields = append(t.Fields, schema.Field{Name: name, Type: member})
	}
	return t
}
