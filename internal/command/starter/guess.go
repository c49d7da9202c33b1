package starter

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// merger init must choose two fields of each topic: the key, on which the topics are merged into one row, and the
// sequence field, whose highest value marks a key's newest event. An event is one insert, update or delete in a topic.
// This file guesses both from the fields' names and from a sample of rows.

// keyTexts returns a field's value in each row as text. It returns nil if the field cannot be a key, because of its
// type or because it is null in some row.
func (t *topic) keyTexts(column int) (texts []string) {
	f := &t.fields[column]
	if kind := f.Type.Kind; !kind.IsInteger() && !kind.IsText() && kind != schema.Decimal {
		return nil
	}
	if t.hasNull(column) {
		return nil
	}
	for _, row := range t.rows {
		texts = append(texts, string(value.AppendPlain(nil, &f.Type, row[column])))
	}
	return texts
}

// hasNull reports whether a field is null in any row of the sample.
func (t *topic) hasNull(column int) bool {
	return slices.ContainsFunc(t.rows, func(row []value.Value) bool { return !row[column].Valid })
}

// isRecordKey reports whether the texts, one for each row, equal the Kafka keys of the rows' records. A key may be
// bare, or the only member of a JSON object, and Kafka Connect may have wrapped it in a "payload".
func (t *topic) isRecordKey(texts []string) bool {
	for i, key := range t.keys {
		for range 2 {
			object := maps.Collect(jsonMembers(key))
			if object["payload"] != nil {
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

// sequenceNames matches the names of fields that may order a topic's events, with the likeliest names first.
var sequenceNames = []*regexp.Regexp{
	regexp.MustCompile(`(?i)^(version|seq|sequence|lsn|revision)$`),
	regexp.MustCompile(`(?i)(updated?|modified|changed)_?(at|on|time|ts|ms|date)?$`),
	regexp.MustCompile(`(?i)^(ts|time|timestamp|event_?time)$`),
	regexp.MustCompile(`(?i:_(ts|time|at|ms|version|seq))$|[a-z](Time|At|Ts)$`),
}

// guessSequence returns the index of the field that probably orders the events of one key, or -1. key is the index of
// the key field, which is not a candidate.
func (t *topic) guessSequence(key int) int {
	for _, pattern := range sequenceNames {
		for column, f := range t.fields {
			if column != key && pattern.MatchString(f.Name) && t.canBeSequence(column) {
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

// idName matches names such as id, order_id, order_no and orderId.
var idName = regexp.MustCompile(`(?i:(^|_)(id|key|no))$|[a-z]I[dD]$`)

// guessKey returns the index of the field that is most likely the table's key, or -1, and the reasons in words. topics
// holds all of the job's topics, including t.
func (t *topic) guessKey(topics []*topic) (best int, reasons string) {
	best = -1
	bestScore := 0.0
	for column := range t.fields {
		evidence := t.keyEvidence(column, topics)
		if evidence.score > bestScore {
			best = column
			bestScore = evidence.score
			reasons = strings.Join(evidence.reasons, ", and ")
		}
	}
	return best, reasons
}

// evidence collects the signs that a field is the key.
type evidence struct {
	score   float64
	reasons []string
}

func (e *evidence) add(points float64, reason string) {
	e.score += points
	e.reasons = append(e.reasons, reason)
}

// keyEvidence scores one field as the key. The strongest sign is that the field refers to another topic, because the
// job joins the topics on the key.
func (t *topic) keyEvidence(column int, topics []*topic) (e evidence) {
	texts := t.keyTexts(column)
	if texts == nil {
		return e
	}
	name := t.fields[column].Name
	if t.isRecordKey(texts) {
		e.add(3, "it is the records' key")
	}
	if idName.MatchString(name) {
		e.add(1, "it is named like one")
	}
	for _, other := range topics {
		if other == t {
			continue
		}
		if other.isReferredToBy(name) {
			e.add(4, "it names a row of "+other.name)
		}
		if name == "id" && slices.ContainsFunc(other.fields.Names(), t.isReferredToBy) {
			e.add(2, other.name+" refers to it")
		}
		if e.score > 0 && other.fields.Index(name) >= 0 {
			e.add(0.5, other.name+" has it too")
		}
	}
	return e
}

// isReferredToBy reports whether a field's name looks like a foreign key to this topic, as order_id does for orders.
func (t *topic) isReferredToBy(field string) bool {
	singular := strings.TrimSuffix(sourceName(t.name), "s")
	return idName.MatchString(field) && strings.HasPrefix(strings.ToLower(field), singular)
}
