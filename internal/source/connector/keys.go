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

// keySpec tells a change format about the source's columns and its PRIMARY KEY. part describes the format's own fields.
func (c *Connector) keySpec(d Definition, part recordPart) decode.KeySpec {
	spec := decode.KeySpec{Columns: d.Fields, OtherNames: make([][]string, len(d.Fields))}
	for _, p := range []recordPart{c.key, part} {
		for field, names := range p.spec.OtherNames {
			spec.OtherNames[p.columns[field]] = names
		}
	}
	// A column that only the record's key fills may have a prefix that its field lacks.
	for field, column := range c.key.columns {
		if name := c.key.fields[field].Name; name != d.Fields[column].Name {
			spec.OtherNames[column] = append([]string{name}, spec.OtherNames[column]...)
		}
	}
	if len(c.Key) > 0 && !slices.Contains(c.Key, -1) {
		spec.Declared = decode.DeclaredKey(d.Fields, c.Key)
	}
	return spec
}

// describeKey sets the fields of c that describe its key and its database tables. The formats must have been read.
func (c *Connector) describeKey(r *option.Reader, d Definition) {
	_, isKafka := c.Source.(*source.KafkaConfig)
	c.HasSeveralTopics = isKafka && (r.Has("topic-pattern") || len(r.List("topic", ";")) > 1)
	format := c.value.format
	if format == nil || (!format.Retracts && c.UpsertKey == nil) {
		return
	}
	c.DeclaredKey = c.value.spec.Key.Declared
	c.MayLearnKey = c.DeclaredKey == nil && (isKafka || format.NamesKey)
	c.topicNamesTable = slices.Contains(d.Metadata, "topic") || (c.HasSeveralTopics && c.DeclaredKey == nil)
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
