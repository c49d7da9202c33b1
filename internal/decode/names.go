package decode

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// This file matches the fields of a message with the columns of the source table. It also detects an envelope that is
// being read with the wrong format. An envelope is the message in which a change-data-capture (CDC) tool wraps a
// changed row.

// nameMatcher decides which field of a message fills which column. A column takes the field with exactly its name. If
// there is none, it takes the field whose name differs only in letter case. If there is none either, it takes the field
// with the first of the column's other names that the message has, in any letter case.
type nameMatcher struct {
	columns schema.Fields
	// byLowerCase maps a lower-case name to the indexes of the columns that have that name in any case.
	byLowerCase map[string][]int
	// otherNames is Spec.OtherNames.
	otherNames [][]string
}

// matcher returns the nameMatcher of the source's row.
func (s *Spec) matcher() nameMatcher {
	m := newNameMatcher(s.Fields)
	m.otherNames = s.OtherNames
	return m
}

// isOtherName reports whether a name is among the other names of some column.
func (m nameMatcher) isOtherName(name string) bool {
	return slices.ContainsFunc(m.otherNames, func(names []string) bool { return indexIgnoringCase(names, name) >= 0 })
}

func indexIgnoringCase(names []string, name string) int {
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func newNameMatcher(columns schema.Fields) nameMatcher {
	m := nameMatcher{columns: columns, byLowerCase: map[string][]int{}}
	for i, column := range columns {
		lower := strings.ToLower(column.Name)
		m.byLowerCase[lower] = append(m.byLowerCase[lower], i)
	}
	return m
}

// candidates returns the columns whose names equal name when letter case is ignored. The lengths in bytes must also be
// equal, so that a character such as the Kelvin sign, whose lower case is k, does not match an ASCII letter.
func (m nameMatcher) candidates(name string) []int {
	columns := m.byLowerCase[strings.ToLower(name)]
	otherLength := func(column int) bool { return len(m.columns[column].Name) != len(name) }
	if slices.ContainsFunc(columns, otherLength) {
		return slices.DeleteFunc(slices.Clone(columns), otherLength)
	}
	return columns
}

// match returns, for each field, the index of the column that the field fills, or -1. It also returns an error if a
// field could fill two columns, or if two fields could fill one column. The result is still usable then: the field that
// caused the ambiguity has -1.
func (m nameMatcher) match(fields []string) ([]int, error) {
	columnOf := make([]int, len(fields))
	filledBy := make([]string, len(m.columns))
	// Exact names are matched first.
	for i, name := range fields {
		columnOf[i] = -1
		for _, column := range m.candidates(name) {
			if m.columns[column].Name == name {
				columnOf[i] = column
				filledBy[column] = name
			}
		}
	}
	// The remaining fields may take the remaining columns, ignoring case.
	var ambiguity error
	for i, name := range fields {
		if columnOf[i] >= 0 {
			continue
		}
		for _, column := range m.candidates(name) {
			columnName := m.columns[column].Name
			switch {
			case filledBy[column] == columnName:
				// A field with the exact name has taken this column.
			case columnOf[i] >= 0:
				ambiguity = ambiguousField(name, m.columns[columnOf[i]].Name, columnName)
				columnOf[i] = -1
			case filledBy[column] != "" && filledBy[column] != name:
				ambiguity = ambiguousColumn(columnName, filledBy[column], name)
			default:
				columnOf[i] = column
				filledBy[column] = name
			}
		}
	}
	for column, names := range m.otherNames {
		for _, name := range names {
			i := indexIgnoringCase(fields, name)
			if filledBy[column] == "" && i >= 0 && columnOf[i] < 0 {
				columnOf[i] = column
				filledBy[column] = name
			}
		}
	}
	return columnOf, ambiguity
}

func ambiguousField(field, column, otherColumn string) error {
	return &fieldError{path: strings.Clone(field), cause: fmt.Sprintf(
		"it is ambiguous, since it differs only in letter case from both %s and %s; "+
			"give one of those columns the field's exact name",
		column, otherColumn)}
}

func ambiguousColumn(column, field, otherField string) error {
	return &fieldError{path: column, cause: fmt.Sprintf(
		"it is ambiguous, since the record has both %s and %s; declare the column with the exact name of one",
		value.Excerpt(field), value.Excerpt(otherField))}
}

// isOtherColumn reports whether a field is named, ignoring case, like a column that is filled in another way: from the
// other part (key or value) of the Kafka record, from metadata, by an expression, or by a field with another of the
// column's names.
func (s *Spec) isOtherColumn(field string) bool {
	return indexIgnoringCase(s.OtherColumns, field) >= 0 || nameMatcher{otherNames: s.OtherNames}.isOtherName(field)
}

// checkUnmatched is called with the field names of a message in which no field matched a column. The result would be a
// row of nulls, which usually means a wrong format or wrong column names, so that is an error. It is accepted only if
// the message is empty, or has a field for which isOtherColumn is true. It is also accepted if there are no columns to
// fill.
func (s *Spec) checkUnmatched(fields []string) error {
	if len(fields) == 0 || len(s.Fields) == 0 || slices.ContainsFunc(fields, s.isOtherColumn) {
		return nil
	}
	hint := cmp.Or(envelopeHint(fields),
		"name the columns as the record names its fields, and declare a ROW for those that are nested")
	return fmt.Errorf("the record has none of the declared fields %s, but has %s; %s",
		value.Excerpt(strings.Join(s.Fields.Names(), ", ")), value.Excerpt(strings.Join(fields, ", ")), hint)
}

// checkEnvelope is called with the field names of a message that has a field "data" or "after" for which there is no
// column. It catches a CDC envelope that is being read as plain JSON. Some columns may match the envelope's own fields
// by coincidence, as a column id matches Canal's "id". So it is an error if the message looks like an envelope and has
// no field for some column.
func (s *Spec) checkEnvelope(fields []string) error {
	hint := envelopeHint(fields)
	missing := slices.IndexFunc(s.Fields, func(column schema.Field) bool {
		return !slices.ContainsFunc(fields, func(field string) bool { return strings.EqualFold(field, column.Name) })
	})
	if hint == "" || missing < 0 {
		return nil
	}
	return fmt.Errorf("the record has no field %s; %s", value.Excerpt(s.Fields[missing].Name), hint)
}

// isEnvelopeRowField reports whether some CDC format puts the changed row in a field with this name.
func isEnvelopeRowField(field string) bool { return field == "data" || field == "after" }

// envelopeHint recognises a CDC envelope by its field names, and tells the user which format reads it. It returns "" if
// the names fit no known envelope.
func envelopeHint(fields []string) string {
	has := func(name string) bool { return slices.Contains(fields, name) }
	switch {
	case has("op") && (has("after") || has("before")):
		return "it looks like Debezium's envelope, whose 'format' is 'debezium-json' or 'debezium-avro-confluent'"
	case has("schema") && has("payload"):
		return "it looks like Kafka Connect's wrapper: set 'format' = 'debezium-json' if Debezium wrote it, " +
			"or else declare payload as a ROW"
	case has("op_type") && has("table"):
		return "it looks like GoldenGate's envelope, whose 'format' is 'ogg-json'"
	case has("data") && has("isDdl"):
		return "it looks like Canal's envelope, whose 'format' is 'canal-json'"
	case has("data") && has("database") && has("table") && has("type"):
		return "it looks like Maxwell's envelope, whose 'format' is 'maxwell-json'"
	}
	return ""
}
