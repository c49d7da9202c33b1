package deadletter

import (
	"encoding/json"
	"fmt"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// Suffix turns a table's name into that of its dead letters.
const Suffix = "_dead_letters"

// The columns. The key comes first.
const (
	sourceAt = iota
	streamAt
	topicIDAt
	partitionAt
	offsetAt
	stageAt
	reasonAt
	keyAt
	valueAt
	timestampAt
	detailAt
	width
)

// Definition returns the table of a table's dead letters, before merger's layout.
func Definition(of *schema.Table) *schema.Table {
	text := value.StringType
	bytes := value.BytesType
	fields := schema.Fields{
		sourceAt: {Name: "source", Type: text}, streamAt: {Name: "stream", Type: text}, topicIDAt: {Name: "topic_id", Type: text},
		partitionAt: {Name: "partition", Type: schema.Type{Kind: schema.Int}}, offsetAt: {Name: "offset", Type: schema.Type{Kind: schema.BigInt}},
		stageAt: {Name: "stage", Type: text}, reasonAt: {Name: "reason", Type: text},
		keyAt: {Name: "key", Type: bytes}, valueAt: {Name: "value", Type: bytes},
		timestampAt: {Name: "timestamp", Type: schema.Type{Kind: schema.TimestampLTZ, Precision: 3}}, detailAt: {Name: "detail", Type: text},
	}
	for i := range fields {
		fields[i].ID, fields[i].Type.NotNull = i+1, i <= offsetAt
	}
	d := &schema.Table{Fields: fields, PrimaryKey: fields[:stageAt].Names(), Options: map[string]string{"bucket": "1"}}
	for key, text := range of.Options {
		if strings.HasPrefix(key, "snapshot.") || key == "merger.orphan-age" {
			d.Options[key] = text
		}
	}
	return d
}

// FromRow copies a row of that table.
func FromRow(row []value.Value) (Letter, error) {
	row = value.CloneAll(row)
	l := Letter{
		ID: ID{Source: row[sourceAt].S, TopicID: row[topicIDAt].S, Offset: row[offsetAt].N}, Stage: Stage(row[stageAt].S), Reason: row[reasonAt].S,
		Key: valueBytes(row[keyAt]), Value: valueBytes(row[valueAt]), Millis: row[timestampAt].N,
	}
	// No topic has a slash in its name.
	if stream := row[streamAt].S; strings.Contains(stream, "/") {
		l.Path = stream
	} else {
		l.Topic = stream
	}
	l.Partition = int32(row[partitionAt].N)
	if detail := row[detailAt]; detail.Valid && json.Unmarshal([]byte(detail.S), &l.Detail) != nil {
		return l, fmt.Errorf("%s: %w", l.Place(l.Offset), errEvent)
	}
	return l, nil
}

// Event returns the change as an event of that table.
func (c *Change) Event() *value.Event {
	detail, _ := json.Marshal(c.Detail) // It holds only numbers, texts and bytes.
	e := &value.Event{Values: []value.Value{
		sourceAt: value.Text(c.Source), streamAt: value.Text(c.Topic + c.Path), topicIDAt: value.Text(c.TopicID),
		partitionAt: value.Int(int64(c.Partition)), offsetAt: value.Int(c.Offset),
		stageAt: value.Text(string(c.Stage)), reasonAt: value.Text(c.Reason), keyAt: bytesValue(c.Key), valueAt: bytesValue(c.Value),
		timestampAt: {N: c.Millis, Valid: c.Millis != 0}, detailAt: bytesValue(detail),
	}}
	for column := range int32(width) {
		e.Given = append(e.Given, column)
	}
	if c.Removed {
		e.Kind = value.Delete
	}
	return e
}
