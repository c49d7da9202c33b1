package connector

import (
	"merger/internal/decode"
	"merger/internal/source"
)

// ForTable returns the connector of a Paimon table that a job reads. With a key, the table gives upserts and deletes as
// upsert-kafka does. Without one, it gives inserts.
func ForTable(table *source.TableConfig, key []string, own Own) *Connector {
	fields := table.Table.Schema.Fields
	c := &Connector{Source: table, Width: len(fields)}
	c.DeadLetters = own.DeadLetters
	c.ErrorRatioMax = own.ErrorRatioMax
	c.value = recordPart{
		format:  decode.NewTableFormat(fields),
		fields:  fields,
		columns: fields.Indexes(fields.Names()),
		isGone:  make([]bool, len(fields)),
	}
	if len(key) > 0 {
		c.Key = fields.Indexes(key)
		c.UpsertKey = c.Key
		c.DeclaredKey = decode.DeclaredKey(fields, c.Key)
	}
	return c
}
