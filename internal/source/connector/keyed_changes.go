package connector

import (
	"fmt"

	"merger/internal/decode"
	"merger/internal/value"
)

// keyChange gives a change its key and its database table, and emits it.
func (r *Reader) keyChange(c *decode.Change) error {
	if r.ReadsSeveralTables {
		c.Table = r.tableName()
	}
	c.Key = r.DeclaredKey
	if c.Key == nil {
		return r.emitKeyed(c)
	}
	r.keyValues = r.keyValues[:0]
	for i, column := range c.Key.Columns {
		v := c.Row[column]
		if !v.Valid {
			return fmt.Errorf("the key's field %s is null or missing, so the change names no row; "+
				"declare as the PRIMARY KEY the columns that every message has", c.Key.Fields[i].Name)
		}
		r.keyValues = append(r.keyValues, v)
	}
	c.KeyValues = r.keyValues
	return r.emitKeyed(c)
}

// tableName returns Change.Table for the current change.
func (r *Reader) tableName() string {
	r.table = r.table[:0]
	if r.topicNamesTable {
		r.table = append(append(r.table, r.topic...), ':')
	}
	if r.changeDecoder != nil {
		r.table = r.changeDecoder.AppendTable(r.table)
	}
	return value.View(r.table)
}
