package starter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// stream is a topic's part in the job.
type stream struct {
	*topic
	source string
	// key and sequence are among the fields. The last of those may be metadata.
	key, sequence int
	metadata      string
	// columns has the table's column for each field.
	columns []string
}

// Job returns the script.
func (r *Request) Job(ctx context.Context) (string, error) {
	var topics []*topic
	for _, name := range r.Topics {
		messages, err := r.sample(ctx, name)
		var t *topic
		if err == nil {
			t, err = r.learn(name, messages)
		}
		topics = append(topics, t)
		if err != nil {
			return "", fmt.Errorf("topic %s: %w", name, err)
		}
	}
	return r.write(topics)
}

// unique returns the first of some names that is free in any case, or else the last with a number, and takes it.
func unique(taken map[string]bool, names ...string) string {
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

func (r *Request) plan(t *topic, topics []*topic) (s *stream, err error) {
	s = &stream{topic: t, key: t.fields.Index(r.Key)}
	if names := strings.Split(r.Key, ","); len(names) == len(topics) {
		s.key = t.fields.Index(names[slices.Index(topics, t)])
	}
	var why string
	if r.Key == "" {
		s.key, why = t.guessKey(topics)
		why = "the key, since " + why
	}
	if s.key < 0 || t.fields[s.key].Type.Kind.IsNested() {
		return nil, fmt.Errorf("topic %s: cannot tell which field is the key; give --key one name for all topics, or one for each, as in --key id,order_id. It has %s",
			t.name, strings.Join(t.fields.Names(), ", "))
	}
	t.doubts[t.fields[s.key].Name] = why
	s.sequence = t.guessSequence(s.key)
	if s.sequence >= 0 && !t.hasPositions {
		t.doubts[t.fields[s.sequence].Name] = "it orders the events: the highest wins"
		return s, nil
	}
	taken := map[string]bool{}
	for _, name := range t.fields.Names() {
		unique(taken, name)
	}
	f := schema.Field{Name: "record_time", Type: schema.Type{Kind: schema.TimestampLTZ, Precision: 3}}
	why = "no field seems to order the events, so Kafka's timestamp does"
	s.metadata = "timestamp"
	if t.hasPositions {
		f = schema.Field{Name: "log_position", Type: schema.Type{Kind: schema.BigInt}}
		s.metadata = "value.source.position"
		why = ""
	}
	f.Name = unique(taken, f.Name)
	s.sequence = len(t.fields)
	t.doubts[f.Name] = why
	s.topic = new(*t)
	s.fields = append(slices.Clip(t.fields), f)
	return s, nil
}

func (r *Request) write(topics []*topic) (string, error) {
	var streams []*stream
	sources := map[string]bool{"wide": true}
	uses := map[string]int{}
	for _, t := range topics {
		s, err := r.plan(t, topics)
		if err != nil {
			return "", err
		}
		s.source, streams = unique(sources, identifier(t.name)), append(streams, s)
		for _, f := range s.fields {
			uses[strings.ToLower(f.Name)]++
		}
	}
	key := streams[0].fields[streams[0].key]
	taken := map[string]bool{"rowkind": true}
	key.Name = unique(taken, column(key.Name))
	for _, s := range streams {
		if own := s.fields[s.key].Type; own.Kind.IsInteger() && key.Type.Kind.IsInteger() {
			key.Type.Kind = max(key.Type.Kind, own.Kind)
		} else if !own.Equal(key.Type) {
			key.Type = value.StringType
		}
		for i, f := range s.fields {
			names := []string{column(f.Name), s.source + "_" + column(f.Name)}
			if i == s.key {
				s.columns = append(s.columns, key.Name)
				continue
			} else if uses[strings.ToLower(f.Name)] > 1 {
				names = names[1:]
			}
			s.columns = append(s.columns, unique(taken, names...))
		}
	}
	text := "-- Written by merger init. Look at each GUESS, and then try it with merger check.\n"
	if r.Warehouse != "" {
		text += "CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = " + sql.QuoteText(r.Warehouse) + ");\nUSE CATALOG lake;\n"
	}
	text += "SET 'execution.checkpointing.interval' = '10 s';\nSET 'merger.on-error' = 'dead-letter';\n\n" + table(key, streams)
	var inserts string
	for _, s := range streams {
		text = text + "\n" + r.source(s)
		inserts += s.insert(key)
	}
	return text + "\nEXECUTE STATEMENT SET BEGIN\n" + inserts + "END;\n", nil
}

// column returns a name that an option can list, and that is none of a data file's own.
func column(field string) string {
	return cmp.Or(strings.Trim(notName.ReplaceAllString(field, "_"), "_"), "field")
}
