package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// plannedTable is a table that the job writes.
type plannedTable struct {
	*family
	name string
	// key holds the table's key columns.
	key schema.Fields
	// sources holds the main topic's source first.
	sources []*plannedSource
}

// plannedSource is the source table that the job declares for one topic.
type plannedSource struct {
	*topic
	// sqlName is the name of the source table.
	sqlName string
	// tableKey holds the indexes of the fields that fill the table's key.
	tableKey []int
	// isChild is set if several of the source's rows may have the same key of the table.
	isChild bool
	// sequence is the index in fields of the sequence field, whose highest value marks a key's newest record.
	sequence int
	// metadata is "" unless the sequence field is declared as METADATA FROM 'name', and then holds that name. Such a
	// column is the last of fields.
	metadata string
	// outputs holds the columns that the source fills, other than the table's key. The last is the sequence field's.
	outputs []filledColumn
	// joins is nil unless the source is its table's main source, and has foreign keys.
	joins []plannedJoin
}

// filledColumn is a column of a table, with the expression that fills it.
type filledColumn struct {
	schema.Field
	expression string
	// function is the column's aggregate function, or "".
	function string
	// nestedKey names the members that identify an element of an array of children.
	nestedKey []string
}

// Job samples the topics, and returns the text of the job file.
func (r *Request) Job(ctx context.Context) (string, error) {
	var topics []*topic
	var empty []string
	isSampled := map[string]bool{}
	for i, entry := range r.Topics {
		samples, err := r.readSamples(ctx, entry)
		if err != nil {
			return "", fmt.Errorf("topic %s: %w", entry, err)
		}
		if !slices.ContainsFunc(samples, func(s *sample) bool { return s.records != nil }) {
			return "", fmt.Errorf("topic %s: %w", entry, noRecordsError(samples))
		}
		for _, s := range samples {
			if isSampled[s.topic] {
				continue
			}
			isSampled[s.topic] = true
			if s.records == nil {
				empty = append(empty, s.topic)
				continue
			}
			inferred, err := r.inferTopics(s)
			if err != nil {
				return "", fmt.Errorf("topic %s: %w", s.topic, err)
			}
			for _, t := range inferred {
				t.mergeKey = r.mergeKey(i)
			}
			topics = append(topics, inferred...)
		}
	}
	tables, err := planTables(topics)
	if err != nil {
		return "", err
	}
	return r.jobSQL(tables, empty), nil
}

func noRecordsError(samples []*sample) error {
	if samples == nil {
		return errors.New("no topic matches this regular expression; it must match a whole name, as shop[.].* does")
	}
	return errors.New("it has no record to learn from; produce one, or leave it out of --topics")
}

// mergeKey returns the name that --key gives for an entry of r.Topics, or "".
func (r *Request) mergeKey(entry int) string {
	if names := strings.Split(r.Key, ","); len(names) == len(r.Topics) {
		return names[entry]
	}
	return r.Key
}

// planTables decides which tables the job writes, and how each topic fills its table.
func planTables(topics []*topic) (tables []*plannedTable, err error) {
	for _, t := range topics {
		if err := t.findKey(topics); err != nil {
			return nil, fmt.Errorf("topic %s: %w", t.name, err)
		}
	}
	takenNames := map[string]bool{}
	for _, f := range relate(topics) {
		table := &plannedTable{family: f}
		if f.main.from != nil {
			table.sources = append(table.sources, planSource(f.main, f.others == nil))
		}
		for _, l := range f.others {
			table.sources = append(table.sources, planSource(l, false))
		}
		name := table.sources[0].entity
		if f.others != nil {
			name += "_wide"
		}
		table.name = takeUniqueName(takenNames, name, snakeCase(table.sources[0].name))
		tables = append(tables, table)
	}
	planJoins(tables)
	for _, table := range tables {
		table.nameColumns()
		for _, s := range table.sources {
			s.sqlName = takeUniqueName(takenNames, s.entity+"_topic")
		}
	}
	return tables, nil
}

// planSource chooses the sequence field of a topic. isAlone says that the topic is the only one of its table.
func planSource(l link, isAlone bool) *plannedSource {
	s := &plannedSource{topic: l.from, tableKey: []int{l.column}, isChild: !l.isOneToOne()}
	if isAlone {
		s.tableKey = s.key
		s.isChild = false
	}
	s.sequence = s.guessSequence()
	recordTime := schema.Field{Name: "record_time", Type: schema.Type{Kind: schema.TimestampLTZ, Precision: 3}}
	switch {
	case s.hasPositions:
		position := schema.Field{Name: "log_position", Type: schema.Type{Kind: schema.BigInt}}
		s.addSequenceMetadata(position, positionKey, "")
	case s.isChangeStream():
		// A capture tool writes a row's changes in order. A field such as updated_at would not do: it can go back.
		s.addSequenceMetadata(recordTime, "timestamp", "")
	case s.sequence >= 0:
		s.guesses[s.fields[s.sequence].Name] = "it orders the events: the highest wins"
	default:
		s.addSequenceMetadata(recordTime, "timestamp", "no field seems to order the events, so Kafka's timestamp does")
	}
	return s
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
	s.fields = append(s.fields, f)
}

// nameColumns sets the table's key and each source's outputs. A field whose name occurs in several of the table's
// topics gets its topic's entity as a prefix.
func (t *plannedTable) nameColumns() {
	occurrences := map[string]int{}
	for _, s := range t.sources {
		for i, f := range s.fields {
			if !s.isChild || i == s.sequence {
				occurrences[strings.ToLower(f.Name)]++
			}
		}
	}
	taken := map[string]bool{"rowkind": true} // Paimon reserves this name.
	first := t.sources[0]
	for part, column := range first.tableKey {
		name := takeUniqueName(taken, columnName(first.fields[column].Name))
		t.key = append(t.key, schema.Field{Name: name, Type: t.keyType(part)})
	}
	for _, s := range t.sources {
		add := func(f schema.Field) {
			plain := columnName(f.Name)
			names := []string{plain, s.entity + "_" + plain}
			if s.isChild || occurrences[strings.ToLower(f.Name)] > 1 {
				names = names[1:]
			}
			column := schema.Field{Name: takeUniqueName(taken, names...), Type: f.Type}
			s.outputs = append(s.outputs, filledColumn{Field: column, expression: s.field(f.Name)})
		}
		if s.isChild {
			s.addChildOutputs(taken)
		}
		for i, f := range s.fields {
			if !s.isChild && i != s.sequence && !slices.Contains(s.tableKey, i) {
				add(f)
			}
		}
		s.addJoinedOutputs(taken)
		add(s.fields[s.sequence])
	}
}

// addChildOutputs adds the array of the source's rows. For a change stream it also adds their count. Plain records
// cannot be counted by adding up ones, because a second record about the same child would count again.
func (s *plannedSource) addChildOutputs(taken map[string]bool) {
	array := filledColumn{function: "nested_update"}
	element := schema.Type{Kind: schema.Row}
	var members []string
	takenMembers := map[string]bool{}
	for i, f := range s.fields {
		if slices.Contains(s.tableKey, i) || (i == s.sequence && s.metadata != "") {
			continue
		}
		name := takeUniqueName(takenMembers, columnName(f.Name))
		element.Fields = append(element.Fields, schema.Field{Name: name, Type: f.Type})
		members = append(members, f.Name)
		if slices.Contains(s.key, i) {
			array.nestedKey = append(array.nestedKey, name)
		}
	}
	array.Field = schema.Field{Name: takeUniqueName(taken, s.entity), Type: schema.ArrayOf(element)}
	array.expression = "ARRAY[ROW(" + quote(members...) + ")]"
	s.outputs = append(s.outputs, array)
	if s.isChangeStream() {
		count := schema.Field{Name: takeUniqueName(taken, s.entity+"_count"), Type: schema.Type{Kind: schema.BigInt}}
		s.outputs = append(s.outputs, filledColumn{Field: count, expression: "1", function: "sum"})
	}
}

// keyType returns a type that holds one part of the key for all sources: the widest type if all are integers, and
// STRING if the types differ otherwise.
func (t *plannedTable) keyType(part int) schema.Type {
	typeIn := func(s *plannedSource) schema.Type { return s.fields[s.tableKey[part]].Type.Nullable() }
	common := typeIn(t.sources[0])
	for _, s := range t.sources[1:] {
		if other := typeIn(s); other.Kind.IsInteger() && common.Kind.IsInteger() {
			common.Kind = max(common.Kind, other.Kind)
		} else if !other.Equal(common) {
			common = value.StringType
		}
	}
	return common
}
