package starter

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// plannedSource is the source table that the job declares for one topic.
type plannedSource struct {
	*topic
	// sqlName is the name of the source table.
	sqlName string
	// key is the index in fields of the field that holds the key of the table that the job writes.
	key int
	// sequence is the index in fields of the sequence field, whose highest value marks a key's newest record.
	sequence int
	// metadata is "" unless the sequence field is declared as METADATA FROM 'name', and then holds that name. Such a
	// column is the last of fields.
	metadata string
	// columns holds, for each field, the name of the column that it fills in the table that the job writes.
	columns []string
}

// Job samples the topics, and returns the text of the job file.
func (r *Request) Job(ctx context.Context) (string, error) {
	var topics []*topic
	for _, name := range r.Topics {
		messages, err := r.sample(ctx, name)
		if err != nil {
			return "", fmt.Errorf("topic %s: %w", name, err)
		}
		t, err := r.inferTopic(name, messages)
		if err != nil {
			return "", fmt.Errorf("topic %s: %w", name, err)
		}
		topics = append(topics, t)
	}
	return r.writeJob(topics)
}

// takeUniqueName returns the first of the names that is not yet taken, ignoring letter case, and marks it as taken. If
// all are taken, it adds _2, _3 and so on to the last name.
func takeUniqueName(taken map[string]bool, names ...string) string {
	for i := 0; ; i++ {
		name := names[min(i, len(names)-1)]
		if i >= len(names) {
			name = fmt.Sprint(name, "_", i-len(names)+2)
		}
		if !taken[strings.ToLower(name)] {
			taken[strings.ToLower(name)] = true
			return name
		}
	}
}

// planSource chooses the key field and the sequence field of one of the topics.
func (r *Request) planSource(t *topic, topics []*topic) (*plannedSource, error) {
	key, guess := r.chooseKey(t, topics)
	if key < 0 || t.fields[key].Type.Kind.IsNested() {
		return nil, fmt.Errorf("topic %s: cannot tell which field is the key of this topic. It has %s; "+
			"give --key one name for all topics, or one for each, as in --key id,order_id",
			t.name, strings.Join(t.fields.Names(), ", "))
	}
	t.guesses[t.fields[key].Name] = guess
	s := &plannedSource{topic: t, key: key, sequence: t.guessSequence(key)}
	switch {
	case t.hasPositions:
		// The topic holds changes captured from a database, each with its position in the database's log. That position
		// gives the true order, so it is better than any field.
		position := schema.Field{Name: "log_position", Type: schema.Type{Kind: schema.BigInt}}
		s.addSequenceMetadata(position, "value."+positionKey, "")
	case s.sequence >= 0:
		t.guesses[t.fields[s.sequence].Name] = "it orders the events: the highest wins"
	default:
		recordTime := schema.Field{Name: "record_time", Type: schema.Type{Kind: schema.TimestampLTZ, Precision: 3}}
		s.addSequenceMetadata(recordTime, "timestamp", "no field seems to order the events, so Kafka's timestamp does")
	}
	return s, nil
}

// chooseKey returns the index of a topic's key field, or -1. If the user has not named the key, it guesses, and also
// returns the text of the "-- GUESS:" comment that asks the user to check the choice.
func (r *Request) chooseKey(t *topic, topics []*topic) (key int, guess string) {
	if r.Key == "" {
		key, reasons := t.guessKey(topics)
		return key, "the key, since " + reasons
	}
	if names := strings.Split(r.Key, ","); len(names) == len(topics) {
		return t.fields.Index(names[slices.Index(topics, t)]), ""
	}
	return t.fields.Index(r.Key), ""
}

// addSequenceMetadata adds a METADATA column with the given key to the source, and makes it the sequence field.
func (s *plannedSource) addSequenceMetadata(f schema.Field, metadataKey, guess string) {
	taken := map[string]bool{}
	for _, name := range s.fields.Names() {
		takeUniqueName(taken, name)
	}
	f.Name = takeUniqueName(taken, f.Name)
	s.guesses[f.Name] = guess
	s.metadata = metadataKey
	s.sequence = len(s.fields)
	// The topic is copied, because guessing the keys of the other topics must see only the sampled fields.
	s.topic = new(*s.topic)
	s.fields = append(slices.Clip(s.fields), f)
}

// writeJob returns the text of the job file for the sampled topics.
func (r *Request) writeJob(topics []*topic) (string, error) {
	var sources []*plannedSource
	tableNames := map[string]bool{"wide": true}
	for _, t := range topics {
		s, err := r.planSource(t, topics)
		if err != nil {
			return "", err
		}
		s.sqlName = takeUniqueName(tableNames, sourceName(t.name))
		sources = append(sources, s)
	}
	key := schema.Field{Name: nameColumns(sources), Type: commonKeyType(sources)}
	return r.jobSQL(key, sources), nil
}

// nameColumns fills in each source's columns, and returns the name of the key column, which all sources share. A field
// whose name occurs more than once gets its source's name as a prefix.
func nameColumns(sources []*plannedSource) (keyName string) {
	occurrences := map[string]int{}
	for _, s := range sources {
		for _, f := range s.fields {
			occurrences[strings.ToLower(f.Name)]++
		}
	}
	taken := map[string]bool{"rowkind": true} // Paimon reserves this name.
	first := sources[0]
	keyName = takeUniqueName(taken, columnName(first.fields[first.key].Name))
	for _, s := range sources {
		for i, f := range s.fields {
			plain := columnName(f.Name)
			prefixed := s.sqlName + "_" + plain
			switch {
			case i == s.key:
				s.columns = append(s.columns, keyName)
			case occurrences[strings.ToLower(f.Name)] > 1:
				s.columns = append(s.columns, takeUniqueName(taken, prefixed))
			default:
				s.columns = append(s.columns, takeUniqueName(taken, plain, prefixed))
			}
		}
	}
	return keyName
}

// commonKeyType returns a type that holds the keys of all sources: the widest type if all are integers, and STRING if
// the types differ otherwise.
func commonKeyType(sources []*plannedSource) schema.Type {
	common := sources[0].fields[sources[0].key].Type
	for _, s := range sources[1:] {
		t := s.fields[s.key].Type
		if t.Kind.IsInteger() && common.Kind.IsInteger() {
			common.Kind = max(common.Kind, t.Kind)
		} else if !t.Equal(common) {
			common = value.StringType
		}
	}
	return common
}

// columnName derives a column's name from a field's name. It replaces punctuation with underscores, because options
// list columns with commas between them. It drops underscores at the ends, because Paimon's own columns start with one.
func columnName(field string) string {
	return cmp.Or(strings.Trim(nonAlphanumeric.ReplaceAllString(field, "_"), "_"), "field")
}

var nonAlphanumeric = regexp.MustCompile(`[^\pL\pN]+`)

// sourceName derives the name of a source table from the last part of a topic's name, so shop.public.orders gives
// orders. A very short last part is probably a version, so the whole name is used then: orders.v1 gives orders_v1.
func sourceName(topic string) string {
	parts := strings.FieldsFunc(topic, func(c rune) bool { return c == '.' })
	if len(parts) == 0 || len(parts[len(parts)-1]) <= len("v10") {
		parts = []string{topic}
	}
	return nonAlphanumeric.ReplaceAllString(strings.ToLower(parts[len(parts)-1]), "_")
}
