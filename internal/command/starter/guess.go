package starter

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// texts returns a field's value in each row, or nil if it is ever null or could be no key.
func (t *topic) texts(column int) (texts []string) {
	f := &t.fields[column]
	for _, row := range t.rows {
		if kind := f.Type.Kind; !row[column].Valid || (!kind.IsInteger() && !kind.IsText() && kind != schema.Decimal) {
			return nil
		}
		texts = append(texts, string(value.AppendPlain(nil, &f.Type, row[column])))
	}
	return texts
}

// isRecordKey reports whether some values are those of the records' keys, bare or as the only member of an object.
func (t *topic) isRecordKey(texts []string) bool {
	for i, key := range t.keys {
		for depth := 0; depth < 2; depth++ {
			if object := maps.Collect(members(key)); object["payload"] != nil {
				key = object["payload"]
			} else if len(object) == 1 {
				key = slices.Collect(maps.Values(object))[0]
			}
		}
		if strings.Trim(string(key), `"`) != texts[i] {
			return false
		}
	}
	return true
}

// sequenceNames come best first. A time of creation does not move when the row does.
var sequenceNames = []*regexp.Regexp{
	regexp.MustCompile(`(?i)^(version|seq|sequence|lsn|revision)$`), regexp.MustCompile(`(?i)(updated?|modified|changed)_?(at|on|time|ts|ms|date)?$`),
	regexp.MustCompile(`(?i)^(ts|time|timestamp|event_?time)$`), regexp.MustCompile(`(?i:_(ts|time|at|ms|version|seq))$|[a-z](Time|At|Ts)$`),
}

// guessSequence returns the field that orders a topic's events, or -1.
func (t *topic) guessSequence(key int) int {
	for _, names := range sequenceNames {
		for column, f := range t.fields {
			if column != key && (f.Type.Kind.IsInteger() || f.Type.Kind.IsTimestamp()) && names.MatchString(f.Name) && !strings.Contains(strings.ToLower(f.Name), "creat") &&
				!slices.ContainsFunc(t.rows, func(row []value.Value) bool { return !row[column].Valid }) {
				return column
			}
		}
	}
	return -1
}

var idName = regexp.MustCompile(`(?i:(^|_)(id|key|no))$|[a-z]I[dD]$`)

// guessKey returns the field that looks most like the table's key, or -1, and why. What matters most is that the topics meet on it.
func (t *topic) guessKey(topics []*topic) (best int, why string) {
	best = -1
	bestScore := 0.0
	for column, f := range t.fields {
		texts := t.texts(column)
		if texts == nil {
			continue
		}
		var reasons []string
		score := 0.0
		count := func(holds bool, points float64, reason string) {
			if holds {
				score += points
				reasons = append(reasons, reason)
			}
		}
		count(t.isRecordKey(texts), 3, "it is the records' key")
		count(idName.MatchString(f.Name), 1, "it is named like one")
		for _, other := range topics {
			stem := strings.TrimSuffix(identifier(other.name), "s")
			names := func(topicName, field string) bool {
				return idName.MatchString(field) && strings.HasPrefix(strings.ToLower(field), topicName)
			}
			count(other != t && names(stem, f.Name), 4, "it names a row of "+other.name)
			count(other != t && f.Name == "id" && slices.ContainsFunc(other.fields, func(o schema.Field) bool {
				return names(strings.TrimSuffix(identifier(t.name), "s"), o.Name)
			}), 2, other.name+" refers to it")
			count(other != t && score > 0 && other.fields.Index(f.Name) >= 0, 0.5, other.name+" has it too")
		}
		if score > bestScore {
			best = column
			bestScore = score
			why = strings.Join(reasons, ", and ")
		}
	}
	return best, why
}

var notName = regexp.MustCompile(`[^\pL\pN]+`)

// identifier names a topic's source by the last part of its name.
func identifier(topic string) string {
	parts := strings.FieldsFunc(topic, func(c rune) bool { return c == '.' })
	if len(parts) == 0 || len(parts[len(parts)-1]) <= len("v10") {
		parts = []string{topic}
	}
	return notName.ReplaceAllString(strings.ToLower(parts[len(parts)-1]), "_")
}
