package deadletter

import (
	"encoding/json"
	"fmt"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// Suffix is appended to a table's name to name its dead-letter table, which has a row for each input record that the
// table could not take.
const Suffix = "_dead_letters"

// The positions of the columns in a dead-letter table. The columns before stageAt are the primary key.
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
	columnCount
)

// Definition returns the definition of a table's dead-letter table. The dead-letter table inherits the options for
// snapshot expiry and for the removal of files that no snapshot uses. The caller must still add the options that
// describe merger's files, with catalog.WithLayout.
func Definition(of *schema.Table) *schema.Table {
	fields := schema.Fields{
		sourceAt:    {Name: "source", Type: value.StringType},
		streamAt:    {Name: "stream", Type: value.StringType},
		topicIDAt:   {Name: "topic_id", Type: value.StringType},
		partitionAt: {Name: "partition", Type: schema.Type{Kind: schema.Int}},
		offsetAt:    {Name: "offset", Type: schema.Type{Kind: schema.BigInt}},
		stageAt:     {Name: "stage", Type: value.StringType},
		reasonAt:    {Name: "reason", Type: value.StringType},
		keyAt:       {Name: "key", Type: value.BytesType},
		valueAt:     {Name: "value", Type: value.BytesType},
		timestampAt: {Name: "timestamp", Type: schema.Type{Kind: schema.TimestampLTZ, Precision: 3}},
		detailAt:    {Name: "detail", Type: value.StringType},
	}
	for i := range fields {
		fields[i].ID = i + 1
		fields[i].Type.NotNull = i < stageAt
	}
	d := &schema.Table{Fields: fields, PrimaryKey: fields[:stageAt].Names(), Options: map[string]string{"bucket": "1"}}
	for key, text := range of.Options {
		if strings.HasPrefix(key, "snapshot.") || key == "merger.orphan-age" {
			d.Options[key] = text
		}
	}
	return d
}

// FromRow converts a row of a dead-letter table. The result does not point into the row.
func FromRow(row []value.Value) (DeadLetter, error) {
	row = value.CloneAll(row)
	l := DeadLetter{
		ID:     ID{Source: row[sourceAt].S, TopicID: row[topicIDAt].S, Offset: row[offsetAt].N},
		Stage:  Stage(row[stageAt].S),
		Reason: row[reasonAt].S,
		Key:    valueBytes(row[keyAt]),
		Value:  valueBytes(row[valueAt]),
		Millis: row[timestampAt].N,
	}
	// The column holds a file's absolute path or a topic's name. Kafka allows no slash in a topic's name.
	if stream := row[streamAt].S; strings.Contains(stream, "/") {
		l.Path = stream
	} else {
		l.Topic = stream
	}
	l.Partition = int32(row[partitionAt].N)
	if !row[detailAt].Valid {
		return l, nil
	}
	if err := json.Unmarshal([]byte(row[detailAt].S), &l.Detail); err != nil {
		return l, fmt.Errorf("%s: %w", l.Place(l.Offset), errDamagedDetail)
	}
	return l, nil
}

// Event returns the insert or the delete of a row of the dead-letter table, according to whether the entry adds or
// removes its dead letter.
func (c *OutboxEntry) Event() *value.Event {
	detail, _ := json.Marshal(c.Detail) // Numbers, strings and bytes always encode.
	e := &value.Event{Values: []value.Value{
		sourceAt:    value.Text(c.Source),
		streamAt:    value.Text(c.Topic + c.Path), // One of the two is empty.
		topicIDAt:   value.Text(c.TopicID),
		partitionAt: value.Int(int64(c.Partition)),
		offsetAt:    value.Int(c.Offset),
		stageAt:     value.Text(string(c.Stage)),
		reasonAt:    value.Text(c.Reason),
		keyAt:       bytesValue(c.Key),
		valueAt:     bytesValue(c.Value),
		timestampAt: {N: c.Millis, Valid: c.Millis != 0},
		detailAt:    bytesValue(detail),
	}}
	for column := range int32(columnCount) {
		e.Given = append(e.Given, column)
	}
	if c.Removed {
		e.Kind = value.Delete
	}
	return e
}
