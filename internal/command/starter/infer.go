package starter

import (
	"bytes"
	"encoding/json"
	"iter"
	"regexp"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// nestingMax is the depth from which a value is kept as JSON text.
const nestingMax = 4

// members yields those of a JSON object in their order, and nothing of anything else.
func members(object []byte) iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		decoder := json.NewDecoder(bytes.NewReader(object))
		if open, _ := decoder.Token(); open != json.Delim('{') {
			return
		}
		for decoder.More() {
			var member json.RawMessage
			name, err := decoder.Token()
			if err != nil || decoder.Decode(&member) != nil || !yield(name.(string), member) {
				return
			}
		}
	}
}

// shape is all that has been seen in one place of the messages.
type shape struct {
	// kinds holds the narrowest kind of each value that is not null.
	kinds map[schema.Kind]bool
	// whole and fraction are the most digits of any number, or fraction of any second.
	whole, fraction int
	names           []string
	members         map[string]*shape
	element         *shape
}

func newShape() *shape {
	return &shape{kinds: map[schema.Kind]bool{}, members: map[string]*shape{}}
}

var moment = regexp.MustCompile(`^"[1-9]\d{3}-[01]\d-[0-3]\d(?:([ T])[0-2]\d:\d\d:\d\d(?:\.(\d{1,9}))?(Z?))?"$`)

func (s *shape) see(raw json.RawMessage, depth int) {
	switch parts := moment.FindSubmatch(raw); {
	case raw[0] == 'n':
	case raw[0] == 't', raw[0] == 'f':
		s.kinds[schema.Boolean] = true
	case raw[0] == '{' && depth < nestingMax:
		s.kinds[schema.Row] = true
		for name, member := range members(raw) {
			if s.members[name] == nil {
				s.members[name] = newShape()
				s.names = append(s.names, name)
			}
			s.members[name].see(member, depth+1)
		}
	case raw[0] == '[' && depth < nestingMax:
		var elements []json.RawMessage
		s.kinds[schema.Array] = json.Unmarshal(raw, &elements) == nil
		if s.element == nil {
			s.element = newShape()
		}
		for _, element := range elements {
			s.element.see(element, depth+1)
		}
	case parts != nil && parts[1] == nil:
		s.kinds[schema.Date] = true
	case parts != nil:
		s.kinds[map[string]schema.Kind{"": schema.Timestamp, "Z": schema.TimestampLTZ}[string(parts[3])]] = true
		s.fraction = max(s.fraction, len(parts[2]))
	case raw[0] == '-' || (raw[0] >= '0' && raw[0] <= '9'):
		s.seeNumber(string(raw))
	default:
		s.kinds[schema.VarChar] = true
	}
}

func (s *shape) seeNumber(text string) {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	kind := schema.Decimal
	if _, fits := value.ParseInteger(text, schema.BigInt); fits {
		kind = schema.BigInt
	} else if strings.ContainsAny(text, "eE") {
		kind = schema.Double
	}
	s.kinds[kind] = true
	s.whole = max(s.whole, len(whole))
	s.fraction = max(s.fraction, len(fraction))
}

var (
	moneyName = regexp.MustCompile(`(?i)amount|price|cost|total|fee|balance|paid|tax`)
	plainName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
)

// typeOf returns a type that holds all that was seen, and what is doubtful about it.
func (s *shape) typeOf(name string) (t schema.Type, doubt string) {
	only := func(kinds ...schema.Kind) bool {
		return len(s.kinds) == len(slices.DeleteFunc(kinds, func(k schema.Kind) bool { return !s.kinds[k] }))
	}
	const centsMax, rowWidthMax = 4, 64
	switch {
	case len(s.kinds) == 0:
		return value.StringType, "the sample has no value of it"
	case only(schema.BigInt):
		return schema.Type{Kind: schema.BigInt}, ""
	case only(schema.BigInt, schema.Decimal) && s.whole+s.fraction <= value.MaxDigits && (s.fraction == 0 || (s.fraction <= centsMax && moneyName.MatchString(name))):
		return schema.Type{Kind: schema.Decimal, Precision: map[bool]int{false: value.MaxDigits, true: 18}[s.whole <= 10], Scale: max(s.fraction, min(2, 2*s.fraction))},
			"a longer fraction would be rounded"
	case only(schema.BigInt, schema.Decimal, schema.Double):
		return schema.Type{Kind: schema.Double}, "make it a DECIMAL if it must be exact"
	case only(schema.Boolean):
		return schema.Type{Kind: schema.Boolean}, ""
	case only(schema.Date):
		return schema.Type{Kind: schema.Date}, ""
	case only(schema.Timestamp), only(schema.TimestampLTZ):
		return schema.Type{Kind: map[bool]schema.Kind{false: schema.TimestampLTZ, true: schema.Timestamp}[s.kinds[schema.Timestamp]], Precision: max(3, (s.fraction+2)/3*3)}, ""
	case only(schema.Array):
		t, doubt = s.element.typeOf(name)
		return schema.ArrayOf(t), doubt
	case only(schema.Row) && len(s.names) > 0 && len(s.names) <= rowWidthMax && !slices.ContainsFunc(s.names, func(name string) bool { return !plainName.MatchString(name) }):
		t.Kind = schema.Row
		for _, name := range s.names {
			member, _ := s.members[name].typeOf(name)
			t.Fields = append(t.Fields, schema.Field{Name: name, Type: member})
		}
		return t, "members that the sample lacks are dropped"
	case only(schema.VarChar, schema.Date, schema.Timestamp, schema.TimestampLTZ):
		return value.StringType, ""
	}
	return value.StringType, "its values have no one type, so they are kept as text"
}
