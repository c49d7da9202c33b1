package starter

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// merger init must know two things about each topic: its key, which identifies a row, and its sequence field, whose
// highest value marks a key's newest record. A change stream's messages usually name the key. Otherwise this file
// guesses both from the fields' names and from a sample of rows.

// routingField is a field that Debezium adds to the record key when it sends several tables to one topic.
const routingField = "__dbz__physicalTableIdentifier"

// findKey sets t.key. topics holds all of the job's topics, including t.
func (t *topic) findKey(topics []*topic) error {
	mergeColumn := t.fields.Index(t.mergeKey)
	if t.mergeKey != "" && (mergeColumn < 0 || t.fields[mergeColumn].Type.Kind.IsNested()) {
		return t.keyError("--key names " + t.mergeKey + ", which cannot be the key of this topic")
	}
	if t.messageKey != nil {
		return t.takeMessageKey()
	}
	column, reason := t.guessKey(topics)
	// If --key names order_id in payments, each payment still has an identity of its own.
	isChild := mergeColumn >= 0 && column >= 0 && column != mergeColumn &&
		(t.isChangeStream() || (t.isOwnID(column) && t.parentNamedBy(mergeColumn, topics) != nil))
	switch {
	case mergeColumn >= 0 && !isChild:
		t.key = []int{mergeColumn}
	case column >= 0:
		t.key = []int{column}
		t.guesses[t.fields[column].Name] = "the key, since " + reason
	default:
		return t.keyError("cannot tell which field is the key of this topic")
	}
	return nil
}

func (t *topic) keyError(problem string) error {
	return fmt.Errorf("%s. It has %s; give --key one name for all topics, or one for each, as in --key id,order_id, "+
		"or leave the topic out", problem, strings.Join(t.fields.Names(), ", "))
}

// takeMessageKey sets t.key to the key that the messages name, in the order of the row's fields.
func (t *topic) takeMessageKey() error {
	for i, column := range t.messageKey.Columns {
		name := t.messageKey.Fields[i].Name
		switch {
		case column >= 0:
			t.key = append(t.key, column)
		case name != routingField:
			return fmt.Errorf("%s has the field %s, which the rows lack; write this topic's DDL by hand",
				t.messageKey.Origin, name)
		}
	}
	if t.key == nil {
		return fmt.Errorf("%s has no field of the rows; write this topic's DDL by hand", t.messageKey.Origin)
	}
	slices.Sort(t.key)
	return nil
}

// guessKey returns the index of the field that most likely identifies a row, or -1, and the reason in words.
func (t *topic) guessKey(topics []*topic) (column int, reason string) {
	isReference := func(column int) bool { return t.parentNamedBy(column, topics) != nil }
	isShared := func(column int) bool {
		name := t.fields[column].Name
		return idStem(name) != "" && isSpecificID(name) && slices.ContainsFunc(topics, func(other *topic) bool {
			return other != t && other.fields.Index(name) >= 0
		})
	}
	type sign struct {
		reason string
		holds  func(column int) bool
	}
	// A producer may use a parent's id as the records' key, to keep the parent's children in one partition.
	signs := []sign{
		{"it is the records' key", func(column int) bool { return t.isRecordKey(column) && !isReference(column) }},
		{"it is named like the id of " + t.entity, t.isOwnID},
	}
	// These weaker signs suit a topic of events about something else. In a database table, such a field may repeat.
	if !t.isChangeStream() {
		signs = append(signs,
			sign{"it is the records' key", t.isRecordKey},
			sign{"it names a row of another topic", isReference},
			sign{"another topic has it too", isShared},
			sign{"it is named like one", func(column int) bool { return idSuffix.MatchString(t.fields[column].Name) }})
	}
	for _, s := range signs {
		for column := range t.fields {
			if t.canIdentify(column) && !t.hasNull(column) && s.holds(column) {
				return column, s.reason
			}
		}
	}
	return -1, ""
}

// parentNamedBy returns the other topic that a field is named after, as order_id is after orders. It returns nil unless
// there is exactly one.
func (t *topic) parentNamedBy(column int, topics []*topic) *topic {
	parents := slices.DeleteFunc(slices.Clone(topics), func(other *topic) bool {
		return other.entity == t.entity || !namesRowOf(t.fields[column].Name, t.entity, other.entity)
	})
	if len(parents) != 1 {
		return nil
	}
	return parents[0]
}

// isOwnID reports whether a field is named like the id of the topic's own rows: id, or payment_id in payments.
func (t *topic) isOwnID(column int) bool {
	name := t.fields[column].Name
	return strings.EqualFold(columnName(name), "id") || slices.Contains(singulars(t.entity), idStem(name))
}

// canIdentify reports whether a field has a type that ids have.
func (t *topic) canIdentify(column int) bool {
	kind := t.fields[column].Type.Kind
	return kind.IsInteger() || kind.IsText() || kind == schema.Decimal
}

// text returns a field of a row as text.
func (t *topic) text(row []value.Value, column int) string {
	return string(value.AppendPlain(nil, &t.fields[column].Type, row[column]))
}

// hasNull reports whether a field is null in any row of the sample.
func (t *topic) hasNull(column int) bool {
	return slices.ContainsFunc(t.rows, func(row []value.Value) bool { return !row[column].Valid })
}

// isRecordKey reports whether a field equals the Kafka key in each row's record. A key may be bare, or the only member
// of a JSON object, and Kafka Connect may have wrapped it in a "payload".
func (t *topic) isRecordKey(column int) bool {
	for i, key := range t.recordKeys {
		for range 2 {
			object := objectOf(key)
			if object["payload"] != nil {
				key = object["payload"]
			} else if len(object) == 1 {
				key = slices.Collect(maps.Values(object))[0]
			}
		}
		if len(key) == 0 || strings.Trim(string(key), `"`) != t.text(t.rows[i], column) {
			return false
		}
	}
	return len(t.rows) > 0
}

// sequenceNames matches the names of fields that may order a topic's events, with the likeliest names first.
var sequenceNames = []*regexp.Regexp{
	regexp.MustCompile(`(?i)^(version|seq|sequence|lsn|revision)$`),
	regexp.MustCompile(`(?i)(updated?|modified|changed)_?(at|on|time|ts|ms|date)?$`),
	regexp.MustCompile(`(?i)^(ts|time|timestamp|event_?time)$`),
	regexp.MustCompile(`(?i:_(ts|time|at|ms|version|seq))$|[a-z](Time|At|Ts)$`),
}

// guessSequence returns the index of the field that probably orders the events of one key, or -1.
func (t *topic) guessSequence() int {
	for _, pattern := range sequenceNames {
		for column, f := range t.fields {
			isKey := slices.Contains(t.key, column) || f.Name == t.mergeKey
			if !isKey && pattern.MatchString(f.Name) && t.canBeSequence(column) {
				return column
			}
		}
	}
	return -1
}

// canBeSequence reports whether a field is an integer or a timestamp that is never null. A time of creation does not
// qualify, because it stays the same when the row is updated.
func (t *topic) canBeSequence(column int) bool {
	f := t.fields[column]
	isCreationTime := strings.Contains(strings.ToLower(f.Name), "creat")
	return (f.Type.Kind.IsInteger() || f.Type.Kind.IsTimestamp()) && !isCreationTime && !t.hasNull(column)
}
