package connector

import (
	"fmt"
	"slices"

	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

// Reader turns records into changes of the source's row. It serves one goroutine.
type Reader struct {
	*Connector
	keys, values decode.Decoder
	emit         func(*decode.Change) error
	// onValue is emit itself if the value is the whole row.
	onValue func(*decode.Change) error

	// fixed holds what all changes of a record share: its key and its metadata.
	fixed, row, before, defaults []value.Value
	change                       decode.Change
}

// NewReader returns a Reader that calls emit with each change.
func (c *Connector) NewReader(emit func(*decode.Change) error, h decode.Hooks) *Reader {
	r := &Reader{Connector: c, values: c.value.format.NewDecoder(h), emit: emit, onValue: emit}
	if h.Evolves = false; c.key.format != nil {
		r.keys = c.key.format.NewDecoder(h)
	}
	if width := c.Width + len(c.metadata); r.keys != nil || width > c.Width {
		r.fixed, r.row, r.before = make([]value.Value, width), make([]value.Value, width), make([]value.Value, width)
		r.defaults, r.onValue = make([]value.Value, width), r.complete
	}
	return r
}

// Read decodes one record, and returns emit's error as it is.
func (r *Reader) Read(stream *source.Stream, record *source.Record) error {
	if record.Kafka != nil || record.Offset > 1 || r.value.format.IsHeader == nil {
		return r.decode(stream, record)
	}
	if header, err := r.value.format.IsHeader(record.Value); err != nil {
		return decode.Fatal{Err: err} // The other lines would be misread.
	} else if header {
		return nil
	}
	if err := r.decode(stream, record); err != nil {
		return fmt.Errorf("%w (if this line is a title or a header: only one that spells the source's columns is passed over)", err)
	}
	return nil
}

func (r *Reader) decode(stream *source.Stream, record *source.Record) error {
	for i, m := range r.metadata {
		if m.read != nil {
			r.fixed[r.Width+i] = m.read(stream, record)
		}
	}
	if r.keys == nil {
		return r.values.Decode(record.Value, r.onValue)
	}
	var valueErr error
	err := r.keys.Decode(record.Kafka.Key, func(key *decode.Change) error {
		for i, column := range r.key.columns {
			r.fixed[column] = key.Row[i]
		}
		if record.Value == nil && r.UpsertKey != nil {
			valueErr = r.emit(&decode.Change{Kind: value.Delete, Row: r.fixed, KeyOnly: true})
		} else {
			valueErr = r.values.Decode(record.Value, r.onValue)
		}
		return valueErr
	})
	if err != nil && valueErr == nil {
		return fmt.Errorf("the record's key: %w", err)
	}
	return err
}

// complete adds the key and the metadata to a change of the value.
func (r *Reader) complete(c *decode.Change) error {
	meta := c.Meta
	for i, m := range r.metadata {
		if m.read == nil {
			r.fixed[r.Width+i], meta = meta[0], meta[1:]
		}
	}
	r.change = *c
	if r.change.Row = r.spread(r.row, c.Row); c.Partial == decode.KeyIfBlank {
		r.change.Defaults = r.spread(r.defaults, c.Defaults)
	}
	if c.Before != nil {
		r.change.Before = r.spread(r.before, c.Before)
	}
	if r.UpsertKey != nil {
		r.change.Kind = value.UpdateAfter
	}
	return r.emit(&r.change)
}

func (r *Reader) spread(row, decoded []value.Value) []value.Value {
	copy(row, r.fixed)
	for i, column := range r.value.columns {
		row[column] = decoded[i]
	}
	return row
}

// Peek is decode.Peek for a record.
type Peek func(*source.Record) (value.Value, bool)

// Peek returns nil unless a column of the source's row can be told without decoding.
func (c *Connector) Peek(column int) Peek {
	p, inKey := c.value, !slices.Contains(c.value.columns, column)
	if inKey {
		p = c.key
	}
	at := slices.Index(p.columns, column)
	if at < 0 {
		return nil
	}
	switch peek := p.format.Peek(p.fields[at]); {
	case peek == nil:
		return nil
	case inKey:
		return func(r *source.Record) (value.Value, bool) { return peek(r.Kafka.Key) }
	default:
		return func(r *source.Record) (value.Value, bool) { return peek(r.Value) }
	}
}
