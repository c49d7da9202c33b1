package starter

import (
	"regexp"

	"merger/internal/value"
	"merger/schema"
)

// Debezium sends a timestamp or a date as a count of time units since 1970, and a decimal as base64. Only a message's
// schema says which fields are encoded so. This file guesses column types for messages that have no schema.

var (
	// timeName matches names such as paid_at and createTime.
	timeName = regexp.MustCompile(
		`(?i:(^|_)(at|ts|time|timestamp|datetime|created|updated|modified))$|[a-z](At|Time)$`)
	// timeEncodings lists the counts that the years from about 1990 to 2100 give in each of Debezium's encodings.
	timeEncodings = []struct {
		lowest, highest int64
		name, unit      string
		typ             schema.Type
	}{
		{7e3, 48e3, "Date", "days", schema.Type{Kind: schema.Date}},
		{6e11, 41e11, "Timestamp", "milliseconds", schema.Type{Kind: schema.Timestamp, Precision: 3}},
		{6e14, 41e14, "MicroTimestamp", "microseconds", schema.Type{Kind: schema.Timestamp, Precision: 6}},
		{6e17, 41e17, "NanoTimestamp", "nanoseconds", schema.Type{Kind: schema.Timestamp, Precision: 9}},
	}
	// dateName is stricter than timeName, because a count of days looks like many other numbers.
	dateName = regexp.MustCompile(`(?i:(^|_)(on|date|day|due))$|[a-z](On|Date)$`)
)

// schemalessType returns the column type for a field of Debezium's messages, and the text for a GUESS comment. If the
// type needs an option that names the field's encoding, it adds that to t.options.
func (t *topic) schemalessType(name string, s *shape) (typ schema.Type, guess string) {
	option := t.format + ".field." + name
	switch {
	case len(s.kinds) == 0:
		return s.typeOf(name)
	case s.hasOnly(schema.BigInt):
		for _, e := range timeEncodings {
			isNamedSo := dateName.MatchString(name) || (e.typ.Kind != schema.Date && timeName.MatchString(name))
			if isNamedSo && s.lowest >= e.lowest && s.highest <= e.highest {
				t.options[option] = e.name
				return e.typ, "its numbers look like " + e.unit + " since 1970"
			}
		}
	case s.hasOnly(schema.BigInt, schema.Decimal, schema.Double):
		return schema.Type{Kind: schema.Double}, ""
	case s.hasOnly(schema.TimestampLTZ):
		return schema.Type{Kind: schema.TimestampLTZ, Precision: max(6, s.timestampPrecision())}, ""
	case s.hasOnly(schema.Row) && len(s.names) == 2 && s.members["scale"] != nil && s.members["value"] != nil:
		return schema.Type{Kind: schema.Decimal, Precision: value.MaxDigits, Scale: 18}, "a longer fraction is rounded"
	case s.hasOnly(schema.VarChar) && !s.hasOtherThanBase64 && (s.hasPadding || moneyName.MatchString(name)):
		return value.StringType, "base64; for a DECIMAL(p, s), declare that and set '" + option + "' = 'Decimal(s)'"
	case s.hasOnly(schema.VarChar, schema.Date, schema.Timestamp, schema.TimestampLTZ):
		return value.StringType, "" // A date that comes as a string is from a text column.
	}
	return s.typeOf(name)
}
