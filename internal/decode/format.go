// Package decode turns messages into rows, by the rules of Flink's formats.
//
// A Format is immutable. A Decoder serves one goroutine, and its rows point into the message and into its own scratch
// space, so they are good only until the next message.
package decode

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

// Change is one change of a source's row.
type Change struct {
	// Kind is Insert, UpdateAfter or Delete.
	Kind value.Kind
	Row  []value.Value
	// Before is an update's old row, or nil if the message lacks it.
	Before []value.Value
	// KeyOnly marks a delete whose row has only the source's key.
	KeyOnly bool
	// Partial says when an old row, which is Before or a delete's Row, must be taken for just a key. Defaults then
	// holds the columns' defaults in the database, if the message tells them.
	Partial  Partial
	Defaults []value.Value
	// Unchanged is set if a row holds value.Unchanged.
	Unchanged bool
	// Meta holds the metadata that the Spec asks for. Log is known if that includes the log position.
	Meta []value.Value
	Log  source.LogPoint
}

// Partial is a test of the columns outside an old row's key.
type Partial uint8

// The tests.
const (
	Whole Partial = iota
	KeyIfNull
	// KeyIfBlank also takes zeros, empty values and defaults for fillers.
	KeyIfBlank
)

// Fatal is an error that is not one record's fault, so that setting the record aside would not help.
type Fatal struct{ Err error }

func (f Fatal) Error() string { return f.Err.Error() }

// Hooks connect a Decoder to its job.
type Hooks struct {
	// Ignored is told of each fault that the format passes over, and Control of each message that carries no row.
	Ignored func(error)
	Control func()
	// Evolves makes a message with new fields or wider types an Outgrown.
	Evolves bool
	// FirstTable returns the database table whose changes the record's topic has had so far. If it has had none, the
	// given table, unless that is "", becomes the first. Without this hook a Decoder goes by the messages that it has
	// seen.
	FirstTable func(table string) string
}

// Decoder decodes messages of one format.
type Decoder interface {
	// Decode calls emit for each change in a message, and returns emit's error as it is.
	Decode(message []byte, emit func(*Change) error) error
}

// FileDecoder is a Decoder that needs the top of a file to read its records.
type FileDecoder interface {
	Decoder
	// UseHeader takes the Header of a file's record, before that is decoded.
	UseHeader(header string) error
}

// Format is a checked format definition.
type Format struct {
	Name string
	// Retracts is set if the format can carry updates and deletes.
	Retracts bool
	// Lenient is set if it ignores parse errors.
	Lenient bool
	// Binary is set if its messages cannot be lines of a file.
	Binary     bool
	NewDecoder func(Hooks) Decoder
	// Frame finds the end of a record in a file, unless the file's Layout has another way.
	Frame  source.Framer
	Layout source.LayoutFinder
	// Unpack is set in their place for a format of whole files.
	Unpack source.Unpacker
}

// Spec says what a format must produce.
type Spec struct {
	Fields schema.Fields
	// MarkNulls makes a null that is spelt out value.Cleared, to tell it from a missing field.
	MarkNulls bool
	// Sparse is set if the source keeps the stored value of every field that a record lacks.
	Sparse bool
	// Metadata holds keys of MetadataTypes.
	Metadata []string
	// Others names the source's columns that come from elsewhere. A field of such a name is not new.
	Others []string
}

var formats = map[string]func(*option.Reader, Spec) *Format{
	"json": newJSON, "csv": newCSV, "raw": newRaw, "parquet": newParquet,
	"debezium-json": newDebezium, "canal-json": newCanal, "maxwell-json": newMaxwell, "ogg-json": newOGG,
	"avro-confluent": newAvro, "debezium-avro-confluent": newDebeziumAvro,
}

// NewFormat reads the format that the option key names. Its own options lie under prefix and its name. A fault is left
// in r, and the result may then be nil.
func NewFormat(r *option.Reader, key, prefix string, spec Spec) *Format {
	name := r.Required(key, "json")
	build, known := formats[name]
	if !known {
		r.Fail(key, suggest.Hint(name, slices.Sorted(maps.Keys(formats))), "names the format %s, which is not supported", name)
		return nil
	}
	f := build(r.Under(prefix+name+"."), spec)
	f.Name = name
	switch {
	case f.Layout != nil, f.Unpack != nil:
	case strings.HasSuffix(name, "json"):
		f.Frame = frameJSON
		f.Layout = findJSONLayout
	default:
		f.Frame = bytes.IndexByte
		f.Layout = findLineLayout
	}
	return f
}

// findLineLayout makes each line a record.
func findLineLayout([]byte, byte) (source.Layout, error) {
	return source.Layout{Frame: bytes.IndexByte}, nil
}

// fieldError is a value that does not fit its column. The rest of the message may be sound.
type fieldError struct {
	path  string
	cause string
}

func (e *fieldError) Error() string { return "field " + e.path + ": " + e.cause }

// within adds a step to the path of a field's error.
func within(step string, err error) error {
	if fault, ok := errors.AsType[*fieldError](err); ok {
		if fault.path != "" && fault.path[0] != '[' {
			step += "."
		}
		fault.path = step + fault.path
	}
	return err
}

// emitted marks an error that is never ignored: emit's own, a Fatal or an Outgrown.
type emitted struct{ error }

// settle decides what becomes of a message's error.
func settle(err error, lenient bool, ignored func(error)) error {
	if err == nil {
		return nil
	}
	if passed, ok := errors.AsType[emitted](err); ok {
		return passed.error
	}
	if !lenient {
		return err
	}
	ignored(err)
	return nil
}

func pass(emit func(*Change) error, change *Change) error {
	if err := emit(change); err != nil {
		return emitted{err}
	}
	return nil
}
