// Package decode turns the bytes of a record (a Kafka record, or a line or row of a file) into changes. A change is an
// insert, an update or a delete of one row of a source, which is an SQL table that is declared over Kafka topics or
// files. The package follows the rules of Flink's formats: json, csv, raw, parquet, avro-confluent, and the
// change-data-capture (CDC) formats of Debezium, Canal, Maxwell and GoldenGate.
//
// NewFormat checks a source's format options and returns a Format, which makes Decoders. A "message" is what a Decoder
// is given: the key or the value of a Kafka record, or one record of a file.
//
// A Format is immutable, and goroutines may share it. A Decoder serves one goroutine. To avoid allocation, decoded rows
// point into the message and into the Decoder's own buffers, so they are valid only until the next message.
package decode

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/source"
	"merger/internal/source/dblog"
	"merger/internal/value"
	"merger/schema"
)

// Change is one decoded insert, update or delete of a source's row.
type Change struct {
	// Kind is Insert, UpdateAfter or Delete.
	Kind value.Kind
	// Row is the new row of an insert or an update, or the old row of a delete.
	Row []value.Value
	// Before is an update's old row, or nil if the message lacks it.
	Before []value.Value
	// KeyOnly marks a delete whose Row is known to hold only the source's primary key.
	KeyOnly bool
	// OldRowTest says how to recognise an old row that holds only the key.
	OldRowTest OldRowTest
	// OldRowMayBeFake marks a delete from Debezium's PostgreSQL connector. Unless the database logs whole rows, the
	// connector makes up the values of the NOT NULL columns outside the key, and the message does not say so.
	OldRowMayBeFake bool
	// Unchanged is set if Row or Before holds value.Unchanged, which stands for a value that the capture tool left out
	// because the update did not change it.
	Unchanged bool
	// Meta holds one value for each key in Spec.Metadata.
	Meta []value.Value
	// Log is the change's place in the database's log, as its message gives it. It is nil unless the format is a CDC
	// format. A connector.Tracker works out Version and Transaction from it.
	Log *dblog.Entry
	// Listing says which columns the message lists. It is nil if the message may leave out a column that its table has.
	Listing *Listing

	// Key is nil if the source has no key: it declares none, and the message gives none.
	Key *SourceKey
	// KeyValues holds the key of Row, with one value for each of Key.Fields.
	KeyValues []value.Value
	// OldKeyValues is set on an insert that is the second half of a change of the key, and holds the row's former key.
	// A change of the key always comes as a delete and an insert, possibly in two partitions, and never as an update.
	OldKeyValues []value.Value
	// NewKeyValues is set on the delete that is the first half, and holds the row's next key.
	NewKeyValues []value.Value
	// Table names the database table of the change if the source may read several tables. Otherwise it is "".
	Table string
	// Shard identifies the database table of the change, also if Table is "". It may be 0 if there can only be one.
	Shard value.Shard
	// Truncates marks a delete that removes every older row of the database table. Its Row holds only metadata, and it
	// has no KeyValues. Its Key is the declared one or nil, even if the source's other messages give a key.
	Truncates bool
	// Version says when the change took place.
	Version value.Version
	// Transaction is value.Lineage.Transaction.
	Transaction int64
	// SnapshotMillis is set for a row of a capture tool's snapshot. The row has been sent before if its stream had been
	// read from before that time. It is math.MaxInt64 if the snapshot is known not to be the first.
	SnapshotMillis int64
}

// SourceKey describes the key of a source's rows. It never changes, so a pointer to it can be used to cache what has
// been worked out for the key.
type SourceKey struct {
	// Fields are the key's fields, sorted by name. A field that the source does not declare is a BIGINT or a STRING.
	Fields schema.Fields
	// Columns holds the index of each field in the source's row, or -1 if the source does not declare the field.
	Columns []int
	// Origin says where the key is known from, such as "its PRIMARY KEY" or "Debezium's record key".
	Origin string
}

// OldRowTest says how to recognise an old row (an update's Before, or a delete's Row) that holds only the key. Some
// databases log just the key of the old row, and the capture tool fills the other columns with nulls.
// The caller applies the test, because only the caller knows which columns are the key.
type OldRowTest uint8

const (
	// NeverKeyOnly means that the old row is always complete.
	NeverKeyOnly OldRowTest = iota
	// KeyOnlyIfNull means that the old row holds only the key if all its other columns are null.
	KeyOnlyIfNull
)

// Fatal is an error that is not caused by one bad record, such as an unreachable schema registry. Storing the record as
// a dead letter and going on would not help, so the job must stop.
type Fatal struct{ Err error }

func (f Fatal) Error() string { return f.Err.Error() }

// Hooks are the callbacks and settings that a job gives to a Decoder.
type Hooks struct {
	// Ignored is called with each error that the format tolerates instead of returning.
	Ignored func(error)
	// Control is called for each message that carries no row, such as a heartbeat or a DDL statement.
	Control func()
	// Evolves turns on schema evolution: a message with new fields or wider types fails with an *Outgrown, so that the
	// job can add or widen columns and decode the message again.
	Evolves bool
	// FirstTable lets a CDC format detect that a topic mixes the changes of several database tables. It returns the
	// name of the first database table whose changes were seen in the record's topic. If none has been seen, it
	// remembers the given name as the first and returns that name. Passing "" asks without remembering. If FirstTable
	// is nil, the Decoder keeps track by itself, from the messages that it has decoded.
	FirstTable func(table string) string
}

// Decoder decodes messages of one format.
type Decoder interface {
	// Decode calls emit for each change in a message. If emit fails, Decode returns the same error, unwrapped.
	Decode(message []byte, emit func(*Change) error) error
}

// FileDecoder is a Decoder that needs a file's header to decode the file's records, as the csv format does.
type FileDecoder interface {
	Decoder
	// UseHeader must be called with a record's source.Record.Header before the record is decoded.
	UseHeader(header string) error
}

// Format is a format whose options have been checked, for the columns of one source.
type Format struct {
	// Name is the value of the 'format' option.
	Name string
	// Retracts is set if the format can carry updates and deletes.
	Retracts bool
	// NamesKey is set if a message may name the fields of its row's key, without the help of a Kafka record's key.
	NamesKey bool
	// MixesTables is set if the options or the metadata columns let the source read several database tables.
	MixesTables bool
	// MayBeUnchanged reports whether a field of Spec.Fields may be value.Unchanged. It is nil if none may.
	MayBeUnchanged func(field int) bool
	// Lenient is set if the option 'ignore-parse-errors' is on.
	Lenient bool
	// Binary is set if the messages are binary data, and therefore cannot be lines of a file.
	Binary bool
	// NewDecoder returns a Decoder for one goroutine.
	NewDecoder func(Hooks) Decoder
	// Frame finds the end of a record in text. A file's Layout may choose a different Framer for that file.
	Frame source.Framer
	// Layout inspects the first lines of a text file, to find its header and how its records are separated.
	Layout source.LayoutFinder
	// Unpack opens a file that is not text, such as a Parquet file. If it is set, Frame and Layout are nil.
	Unpack source.Unpacker
}

// Spec says what a format must produce.
type Spec struct {
	// Fields are the columns to fill, in the order of Change.Row.
	Fields schema.Fields
	// OtherNames holds, for each of Fields, the other names that a message may use for it. It may be nil.
	OtherNames [][]string
	// Key says how a CDC format finds the key of a row.
	Key KeySpec
	// MarkNulls decodes an explicit null as value.Cleared, so that it can be told from a missing field.
	MarkNulls bool
	// Sparse is set if a field that a record lacks means "keep the value that the target table has stored", and not
	// null ('merger.absent-field' = 'keep').
	Sparse bool
	// Metadata lists the metadata to put in Change.Meta. Each entry is a key of the map that MetadataTypes returns.
	Metadata []string
	// OtherColumns names the source's columns that this format does not fill: those that the other part of a Kafka
	// record (its key or its value) fills, metadata columns and computed columns. Schema evolution does not count a
	// field with such a name as new.
	OtherColumns []string
}

// formatsByName holds the constructor of each format. A constructor reads the format's own options.
var formatsByName = map[string]func(*option.Reader, Spec) *Format{
	"json":                    newJSON,
	"csv":                     newCSV,
	"raw":                     newRaw,
	"parquet":                 newParquet,
	"debezium-json":           newDebezium,
	"canal-json":              newCanal,
	"maxwell-json":            newMaxwell,
	"ogg-json":                newOGG,
	"avro-confluent":          newAvro,
	"debezium-avro-confluent": newDebeziumAvro,
}

// NewFormat builds the format that is named by the option key, such as 'value.format'. The format's own options start
// with prefix and the format's name, as in 'value.json.ignore-parse-errors'.
//
// An invalid option is recorded in r, so check r.Err before using the result, which may then be nil.
func NewFormat(r *option.Reader, key, prefix string, spec Spec) *Format {
	name := r.Required(key, "json")
	build, known := formatsByName[name]
	if !known {
		hint := suggest.Hint(name, slices.Sorted(maps.Keys(formatsByName)))
		r.Fail(key, hint, "names the format %s, which is not supported", name)
		return nil
	}
	f := build(r.Under(prefix+name+"."), spec)
	f.Name = name
	switch {
	case f.Layout != nil, f.Unpack != nil:
		// The format has its own way to read files.
	case strings.HasSuffix(name, "json"):
		f.Frame = frameJSON
		f.Layout = findJSONLayout
	default:
		f.Frame = bytes.IndexByte
		f.Layout = findLineLayout
	}
	return f
}

// findLineLayout is the layout of a file in which each line is a record.
func findLineLayout([]byte, byte) (source.Layout, error) {
	return source.Layout{Frame: bytes.IndexByte}, nil
}
