package connector

import (
	"fmt"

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
	fixed, row, before []value.Value
	change             decode.Change
}

// NewReader returns a Reader that calls emit with each change, and ignored with each fault that the format passes over.
func (c *Connector) NewReader(emit func(*decode.Change) error, ignored func(error)) *Reader {
	r := &Reader{Connector: c, values: c.value.format.NewDecoder(ignored), emit: emit, onValue: emit}
	if c.key.format != nil {
		r.keys = c.key.format.NewDecoder(ignored)
	}
	if width := c.width + len(c.metadata); r.keys != nil || width > c.width {
		r.fixed, r.row, r.before = make([]value.Value, width), make([]value.Value, width), make([]value.Value, width)
		r.onValue = r.complete
	}
	return r
}

// HeaderError says that a file's first line contradicts the source. It is not just that line's fault: the others would
// be misread.
type HeaderError struct{ error }

// Read decodes one record, and returns emit's error as it is.
func (r *Reader) Read(stream *source.Stream, record *source.Record) error {
	if record.Kafka != nil || record.Offset > 1 || r.value.format.IsHeader == nil {
		return r.decode(stream, record)
	}
	if header, err := r.value.format.IsHeader(record.Value); err != nil {
		return HeaderError{err}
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
		r.fixed[r.width+i] = m.read(stream, record)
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
	r.change = decode.Change{Kind: c.Kind, Row: r.spread(r.row, c.Row)}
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
