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
	errNoKey = errors.New("the record's key is null or empty, and 'value.fields-include' = 'EXCEPT_KEY' means that " +
		"only the key fills the key's columns; give the record a key, or use 'ALL' if the value has them too")
	errDeleteWithoutKey = errors.New("the record is a delete, and its key is null or empty, so it names no row")
	errEmptyUpsert      = errors.New("the record's value holds no row; a delete needs a null value, not an empty one")
)

// Reader decodes records into changes. A record is a Kafka record, or a line or row of a file. A change is an insert,
// an update or a delete of one row of the source table, and one record may hold several changes. The Reader combines
// the columns from a record's key, its value and its metadata. It serves one goroutine.
type Reader struct {
	*Connector
	// keyDecoder is nil if the source does not read keys.
	keyDecoder   decode.Decoder
	valueDecoder decode.Decoder
	// fileDecoder is valueDecoder if that needs the header of a file, and otherwise nil.
	fileDecoder decode.FileDecoder
	// changeDecoder is valueDecoder if that reads a change format, and otherwise nil.
	changeDecoder decode.ChangeDecoder
	// emit receives the changes that have all their columns. It is keyChange if the source is a change stream.
	emit func(*decode.Change) error
	// emitKeyed receives the changes from keyChange.
	emitKeyed func(*decode.Change) error
	// onValue receives the changes from valueDecoder. It is emit if the value supplies the whole row, and otherwise
	// completeChange.
	onValue func(*decode.Change) error
	// onKey receives the rows from keyDecoder, and is the method takeKey. Storing the method value avoids an allocation
	// for each record.
	onKey func(*decode.Change) error
	// ignored receives the errors that 'ignore-parse-errors' tolerates.
	ignored func(error)
	// valueHasKey is set if every column of the key is also in the value, so that a record needs no key.
	valueHasKey bool

	// keyRows counts the rows decoded from the current record's key.
	keyRows int
	// valueHadOutcome is set once the current record's value has produced a row or an ignored error.
	valueHadOutcome bool
	// common is a row with the columns that all changes of the current record share: the key and the metadata.
	common []value.Value
	// These buffers hold the change that completeChange builds, and are reused for the next change.
	row, before []value.Value
	change      decode.Change
	// topic is the current record's topic.
	topic string
	keys  keyBuffers
}

// NewReader returns a Reader that calls emit with each change. A change is valid only until emit returns.
func (c *Connector) NewReader(emit func(*decode.Change) error, h decode.Hooks) *Reader {
	r := &Reader{Connector: c, emit: emit, emitKeyed: emit, ignored: h.Ignored}
	if c.UpsertKey != nil || c.value.format.Retracts {
		r.emit = r.keyChange
	}
	r.onValue = r.emit
	if c.key.format != nil {
		keyHooks := h
		keyHooks.Evolves = false
		r.keyDecoder = c.key.format.NewDecoder(keyHooks)
		r.onKey = r.takeKey
		r.valueHasKey = !slices.ContainsFunc(c.key.columns, func(column int) bool { return !c.value.has(column) })
		h.Ignored = func(err error) {
			r.valueHadOutcome = true
			r.ignored(err)
		}
	}
	r.valueDecoder = c.value.format.NewDecoder(h)
	r.fileDecoder, _ = r.valueDecoder.(decode.FileDecoder)
	r.changeDecoder, _ = r.valueDecoder.(decode.ChangeDecoder)
	width := c.Width + len(c.metadata)
	if r.keyDecoder != nil || width > c.Width {
		r.common = make([]value.Value, width)
		r.row = make([]value.Value, width)
		r.before = make([]value.Value, width)
		r.onValue = r.completeChange
	}
	return r
}

// Read decodes one record of a stream (a Kafka partition or a file) and emits its changes. If emit fails, Read returns
// the same error, unwrapped.
func (r *Reader) Read(stream *source.Stream, record *source.Record) error {
	for i, m := range r.metadata {
		if m.read != nil {
			r.common[r.Width+i] = m.read(stream, record)
		}
	}
	if r.changeDecoder != nil {
		r.changeDecoder.UseRecord(record)
	}
	if record.Kafka == nil {
		return r.readFileRecord(record)
	}
	r.topic = stream.Topic
	r.passSchemaHeaders(record)
	if r.keyDecoder != nil {
		return r.readKeyed(record.Kafka.Key, record.Value)
	}
	return r.valueDecoder.Decode(record.Value, r.onValue)
}

// readFileRecord is Read for a line or a row of a file.
func (r *Reader) readFileRecord(record *source.Record) error {
	if len(record.Value) == 0 {
		return r.failUnlessLenient(r.value, source.ErrOverlong)
	}
	if r.fileDecoder != nil {
		if err := r.fileDecoder.UseHeader(record.Header); err != nil {
			return err
		}
	}
	err := r.valueDecoder.Decode(record.Value, r.onValue)
	if err != nil && record.Offset == 1 && r.value.format.Unpack == nil && !utf8.Valid(record.Value) {
		return fmt.Errorf("%w (a text file must be UTF-8, or UTF-16 with a byte-order mark; "+
			"if this one is compressed, its name must end in .gz or .zst)", err)
	}
	return err
}

// failUnlessLenient returns err, unless the format of p, which describes the record's key or its value, has
// 'ignore-parse-errors'. In that case it reports err as ignored and returns nil.
func (r *Reader) failUnlessLenient(p recordPart, err error) error {
	if !p.format.Lenient {
		return err
	}
	r.ignored(err)
	return nil
}

// readKeyed is Read for a Kafka record whose key fills columns. Under upsert-kafka, every record produces a change or
// an error. Under the kafka connector, a tombstone (a record with a null value) may produce neither.
func (r *Reader) readKeyed(key, message []byte) error {
	r.keyRows = 0
	for _, column := range r.key.columns {
		r.common[column] = value.Value{}
	}
	// An empty key means that there is no key, except in the raw format, which decodes it to a value.
	if len(key) > 0 || r.key.format.Name == "raw" {
		if err := r.keyDecoder.Decode(key, r.onKey); err != nil {
			return fmt.Errorf("the record's key: %w", err)
		}
	}
	isUpsert := r.UpsertKey != nil
	isDelete := isUpsert && message == nil
	lacksKey := r.keyRows == 0 && !r.valueHasKey
	switch {
	case isDelete && r.keyIsAllNull():
		return r.failUnlessLenient(r.key, errDeleteWithoutKey)
	case isDelete:
		return r.emit(&decode.Change{Kind: value.Delete, Row: r.common, KeyOnly: true})
	case lacksKey && message != nil && r.changeDecoder == nil:
		return r.failUnlessLenient(r.key, errNoKey)
	case lacksKey && message == nil:
		return nil
	}
	r.valueHadOutcome = false
	if err := r.valueDecoder.Decode(message, r.onValue); err != nil {
		return err
	}
	if isUpsert && !r.valueHadOutcome {
		return r.failUnlessLenient(r.value, errEmptyUpsert)
	}
	return nil
}

// keyIsAllNull reports whether every column of the current record's key is null.
func (r *Reader) keyIsAllNull() bool {
	return !slices.ContainsFunc(r.key.columns, func(column int) bool { return r.common[column].Valid })
}

// takeKey copies the decoded key into r.common.
func (r *Reader) takeKey(key *decode.Change) error {
	r.keyRows++
	if r.keyRows > 1 {
		return errors.New("it holds more than one row")
	}
	for i, column := range r.key.columns {
		r.common[column] = key.Row[i]
	}
	return nil
}

// completeChange adds the key's columns and the metadata to a change that was decoded from the value, and emits it.
func (r *Reader) completeChange(c *decode.Change) error {
	r.valueHadOutcome = true
	// A truncate has no key, so under a change format only a row needs one.
	if r.keyDecoder != nil && r.keyRows == 0 && !r.valueHasKey && !c.Truncates {
		return r.failUnlessLenient(r.key, errNoKey)
	}
	meta := c.Meta
	for i, m := range r.metadata {
		if m.read == nil {
			r.common[r.Width+i] = meta[0]
			meta = meta[1:]
		}
	}
	r.change = *c
	r.change.Row = r.mergeRow(r.row, c.Row)
	if c.Before != nil {
		r.change.Before = r.mergeRow(r.before, c.Before)
	}
	if r.UpsertKey != nil {
		r.change.Kind = value.UpdateAfter
	}
	return r.emit(&r.change)
}

// mergeRow fills row from r.common and from the fields decoded from the value, and returns it. If a column is in both
// the key and the value, the value's field wins, unless the value lacks that field or marks it as unchanged.
func (r *Reader) mergeRow(row, decoded []value.Value) []value.Value {
	copy(row, r.common)
	for i, column := range r.value.columns {
		switch v := decoded[i]; {
		case !v.Given(), v == value.Unchanged && row[column].Valid:
			// The column keeps what the key has given it.
		case v == value.Cleared && !r.Sparse:
			row[column] = value.Value{}
		default:
			row[column] = v
		}
	}
	return row
}

// has reports whether this part of a record (its key or its value) fills a column of the source's row.
func (p recordPart) has(column int) bool { return slices.Contains(p.columns, column) }
