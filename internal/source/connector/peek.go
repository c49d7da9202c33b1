package connector

import (
	"slices"

	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// When several instances run one job, each reads all records but keeps only those whose keys fall into its own buckets.
// Peeking finds the key by searching the record's bytes, so that most records of other instances need not be decoded.

// Peek is like decode.Peek, but looks at a whole record.
type Peek func(*source.Record) (value.Value, bool)

// Peek returns a Peek for a column of the source's row, or nil if the column cannot be found without decoding.
func (c *Connector) Peek(column int) Peek {
	inKey := c.key.peek(column)
	inValue := c.value.peek(column)
	keyHasIt := c.key.has(column)
	valueHasIt := c.value.has(column)
	switch {
	case inValue != nil && !keyHasIt:
		return func(r *source.Record) (value.Value, bool) { return inValue(r.Value) }
	case inKey != nil && !valueHasIt:
		return func(r *source.Record) (value.Value, bool) { return inKey(r.Kafka.Key) }
	case inKey == nil || inValue == nil:
		return nil
	}
	// The column is in both parts. The match in the value may belong to a nested object, in which case the row takes
	// the key's field. So the result is sure only if the two agree.
	return func(r *source.Record) (value.Value, bool) {
		ofKey, keyIsSure := inKey(r.Kafka.Key)
		ofValue, valueIsSure := inValue(r.Value)
		return ofValue, keyIsSure && valueIsSure && ofKey == ofValue
	}
}

func (p recordPart) peek(column int) decode.Peek {
	at := slices.Index(p.columns, column)
	if at < 0 {
		return nil
	}
	return p.format.Peek(p.fields[at])
}
