package connector

import (
	"slices"

	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// When several processes share one job, they divide the buckets (hash partitions) of the target table among them. Each
// process reads all records, but keeps only the rows that fall into its own buckets. Peeking finds a column that
// decides the bucket by searching the record's bytes, so that most records for other processes need not be decoded.

// Peek returns the value of one column in a record, without decoding the record. It reports false if it is not sure. It
// is like decode.Peek, but may look at both the key and the value of a Kafka record.
type Peek func(*source.Record) (value.Value, bool)

// Peek returns a Peek for a column of the source's row, or nil if the column cannot be found without decoding.
func (c *Connector) Peek(column int) Peek {
	if c.DeclaresPosition() {
		return nil
	}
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
	// The column is in both the Kafka record's key and its value. The text found in the value may belong to a nested
	// object. The value may then lack the field itself, and the row would take the key's field. So the result is sure
	// only if the two agree.
	return func(r *source.Record) (value.Value, bool) {
		ofKey, keyIsSure := inKey(r.Kafka.Key)
		ofValue, valueIsSure := inValue(r.Value)
		return ofValue, keyIsSure && valueIsSure && ofKey == ofValue
	}
}

func (p recordPart) peek(column int) decode.Peek {
	at := slices.Index(p.columns, column)
	if at < 0 || (p.spec.OtherNames != nil && p.spec.OtherNames[at] != nil) {
		return nil
	}
	return p.format.Peek(p.fields[at])
}
