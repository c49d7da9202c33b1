package connector

import (
	"slices"

	"merger/internal/base/option"
	"merger/internal/decode"
	"merger/internal/source"
)

// A keyed source is a stream of changes to rows whose key is known: from the source's PRIMARY KEY, or else from its
// messages. This file works out what a source's definition says about its key and its database tables.

// tableMetadata lists the keys of the metadata that names a change's database table or topic.
var tableMetadata = []string{
	"topic", "value.database", "value.table", "value.source.database", "value.source.schema", "value.source.table",
}

// describeKey sets c.DeclaredKey, c.MayLearnKey and c.ReadsSeveralTables. The formats must have been read.
func (c *Connector) describeKey(r *option.Reader, d Definition) {
	format := c.value.format
	if format == nil || (!format.Retracts && c.UpsertKey == nil) || slices.Contains(c.Key, -1) {
		return
	}
	_, isKafka := c.Source.(*source.KafkaConfig)
	if len(c.Key) > 0 {
		c.DeclaredKey = decode.DeclaredKey(d.Fields, c.Key)
	} else {
		c.MayLearnKey = isKafka || format.NamesKey
	}
	hasSeveralTopics := isKafka && (r.Has("topic-pattern") || len(r.List("topic", ";")) > 1)
	c.topicNamesTable = hasSeveralTopics && (c.DeclaredKey == nil || slices.Contains(d.Metadata, "topic"))
	c.ReadsSeveralTables = format.MixesTables || c.topicNamesTable
}

// MayLeaveOut reports whether a change's new row may lack a column: the column is then value.Unchanged, or under
// 'merger.absent-field' = 'keep' a plain null.
func (c *Connector) MayLeaveOut(column int) bool {
	field := slices.Index(c.value.columns, column)
	if field < 0 || (c.DeclaredKey != nil && slices.Contains(c.Key, column)) {
		return false
	}
	mayBeUnchanged := c.value.format.MayBeUnchanged
	return c.Sparse || (mayBeUnchanged != nil && mayBeUnchanged(field))
}

// NamesTable reports whether a column is a metadata column that names the table, schema, database or topic of a change.
// Such a column has the same value in all changes of one source row.
func (c *Connector) NamesTable(column int) bool {
	i := column - c.Width
	return i >= 0 && i < len(c.metadataKeys) && slices.Contains(tableMetadata, c.metadataKeys[i])
}
