package connector

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
)

var (
	errNoKey = errors.New("the record's key is null or empty, and 'value.fields-include' = 'EXCEPT_KEY' leaves its " +
		"columns to the key alone; give the record a key, or use 'ALL' if the value has them too")
	errDeleteWithoutKey = errors.New("the record is a delete, and its key is null or empty, so it names no row")
	errEmptyUpsert      = errors.New("the record's value holds no row; that of a delete must be null, and not empty")
)

// Reader turns records into changes of the source's row. It serves one goroutine.
type Reader struct {
	*Connector
	keys, values decode.Decoder
	// fileValues is values, if that needs the header of a file.
	fileValues decode.FileDecoder
	emit       func(*decode.Change) error
	// onValue is emit itself if the value is the whole row.
	onValue func(*decode.Change) error
	onKey   func(*decode.Change) error
	// ignored takes the faults that a lenient format passes over.
	ignored func(error)
	// valueHasKey is set if all the key's columns are also the value's.
	valueHasKey bool

	// keyRows counts the rows in the current record's key. Accounted is set once its value has given a row or a fault.
	keyRows   int
	accounted bool
	// fixed holds what all changes of a record share: its key and its metadata.
	fixed, row, before, defaults []value.Value
	change                       decode.Change
}

// NewReader returns a Reader that calls emit with each change.
func (c *Connector) NewReader(emit func(*decode.Change) error, h decode.Hooks) *Reader {
	r := &Reader{Connector: c, emit: emit, onValue: emit, ignored: h.Ignored}
	if c.key.format != nil {
		keyHooks := h
		keyHooks.Evolves = false
		r.keys = c.key.format.NewDecoder(keyHooks)
		r.onKey = r.takeKey
		r.valueHasKey = !slices.ContainsFunc(c.key.columns, func(column int) bool { return !c.value.has(column) })
		h.Ignored = func(err error) {
			r.accounted = true
			r.ignored(err)
		}
	}
	r.values = c.value.format.NewDecoder(h)
	r.fileValues, _ = r.values.(decode.FileDecoder)
	if width := c.Width + len(c.metadata); r.keys != nil || width > c.Width {
		r.fixed = make([]value.Value, width)
		r.row = make([]value.Value, width)
		r.before = make([]value.Value, width)
		r.defaults = make([]value.Value, width)
		r.onValue = r.complete
	}
	return r
}

// Read decodes one record, and returns emit's error as it is.
func (r *Reader) Read(stream *source.Stream, record *source.Record) error {
	for i, m := range r.metadata {
		if m.read != nil {
			r.fixed[r.Width+i] = m.read(stream, record)
		}
	}
	if record.Kafka == nil {
		return r.readFileRecord(record)
	}
	r.passSchemaHeaders(record)
	if r.keys != nil {
		return r.readKeyed(record.Kafka.Key, record.Value)
	}
	return r.values.Decode(record.Value, r.onValue)
}

func (r *Reader) readFileRecord(record *source.Record) error {
	if len(record.Value) == 0 {
		return r.fault(r.value, source.ErrOverlong)
	}
	if r.fileValues != nil {
		if err := r.fileValues.UseHeader(record.Header); err != nil {
			return err
		}
	}
	err := r.values.Decode(record.Value, r.onValue)
	if err != nil && record.Offset == 1 && r.value.format.Unpack == nil && !utf8.Valid(record.Value) {
		return fmt.Errorf("%w (a text file must be UTF-8, or UTF-16 with a byte-order mark; "+
			"if this one is compressed, its name must end in .gz or .zst)", err)
	}
	return err
}

// fault returns an error, unless the part's format ignores parse errors.
func (r *Reader) fault(p part, err error) error {
	if !p.format.Lenient {
		return err
	}
	r.ignored(err)
	return nil
}

// readKeyed reads a message whose key has columns. Only a tombstone outside upsert-kafka gives neither row nor fault.
func (r *Reader) readKeyed(key, message []byte) error {
	r.keyRows = 0
	for _, column := range r.key.columns {
		r.fixed[column] = value.Value{}
	}
	// Only the raw format has a value for no bytes.
	if len(key) > 0 || r.key.format.Name == "raw" {
		if err := r.keys.Decode(key, r.onKey); err != nil {
			return fmt.Errorf("the record's key: %w", err)
		}
	}
	isUpsert := r.UpsertKey != nil
	isDelete := isUpsert && message == nil
	switch {
	case isDelete && !slices.ContainsFunc(r.key.columns, func(column int) bool { return r.fixed[column].Valid }):
		return r.fault(r.key, errDeleteWithoutKey)
	case isDelete:
		return r.emit(&decode.Change{Kind: value.Delete, Row: r.fixed, KeyOnly: true})
	case r.keyRows == 0 && !r.valueHasKey && message != nil:
		return r.fault(r.key, errNoKey)
	case r.keyRows == 0 && !r.valueHasKey:
		return nil
	}
	r.accounted = false
	if err := r.values.Decode(message, r.onValue); err != nil || r.accounted || !isUpsert {
		return err
	}
	return r.fault(r.value, errEmptyUpsert)
}

func (r *Reader) takeKey(key *decode.Change) error {
	r.keyRows++
	if r.keyRows > 1 {
		return errors.New("it holds more than one row")
	}
	for i, column := range r.key.columns {
		r.fixed[column] = key.Row[i]
	}
	return nil
}

// complete adds the key and the metadata to a change of the value.
func (r *Reader) complete(c *decode.Change) error {
	r.accounted = true
	meta := c.Meta
	for i, m := range r.metadata {
		if m.read == nil {
			r.fixed[r.Width+i] = meta[0]
			meta = meta[1:]
		}
	}
	r.change = *c
	r.change.Row = r.spread(r.row, c.Row)
	if c.Partial == decode.KeyIfBlank {
		copy(r.defaults, r.fixed)
		for i, column := range r.value.columns {
			r.defaults[column] = c.Defaults[i]
		}
		r.change.Defaults = r.defaults
	}
	if c.Before != nil {
		r.change.Before = r.spread(r.before, c.Before)
	}
	if r.UpsertKey != nil {
		r.change.Kind = value.UpdateAfter
	}
	return r.emit(&r.change)
}

// spread lays the value's fields over the key's. One that the value lacks keeps the key's.
func (r *Reader) spread(row, decoded []value.Value) []value.Value {
	copy(row, r.fixed)
	for i, column := range r.value.columns {
		switch v := decoded[i]; {
		case !v.Given(), v == value.Unchanged && row[column].Valid:
		case v == value.Cleared && !r.Sparse:
			row[column] = value.Value{}
		default:
			row[column] = v
		}
	}
	return row
}

// Peek is decode.Peek for a record.
type Peek func(*source.Record) (value.Value, bool)

// Peek returns nil unless a column of the source's row can be told without decoding.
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
	// What was seen in the value may belong to a nested object, and the row then has the key's.
	return func(r *source.Record) (value.Value, bool) {
		ofKey, keyIsSure := inKey(r.Kafka.Key)
		ofValue, valueIsSure := inValue(r.Value)
		return ofValue, keyIsSure && valueIsSure && ofKey == ofValue
	}
}

func (p part) has(column int) bool { return slices.Contains(p.columns, column) }

func (p part) peek(column int) decode.Peek {
	at := slices.Index(p.columns, column)
	if at < 0 {
		return nil
	}
	return p.format.Peek(p.fields[at])
}
