// Package connector checks the definition of a source table (its columns and its WITH options), and combines a
// source.Config, which reads the records, with the formats that decode their keys and values.
//
// A record is a Kafka record, or a line or row of a file. The row that is decoded from a record holds the source's
// physical columns, followed by its metadata columns. A physical column is one that is decoded from the record, as
// opposed to a METADATA column or a computed column.
//
// A Connector does not change after New, and goroutines may share it. A Reader serves one goroutine.
package connector

import (
	"strconv"
	"strings"

	"merger/internal/base/option"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

// These are the values of the option 'connector'.
const (
	kafka       = "kafka"
	upsertKafka = "upsert-kafka"
	filesystem  = "filesystem"
)

// OwnOptions lists the options of a source that merger adds to Flink's. A job may also SET them for all of its sources.
var OwnOptions = []string{
	"merger.absent-field", "merger.on-error", "merger.schema-evolution", "merger.max-error-ratio",
}

// NameOption is the option that sets the name under which a target table stores a source's positions, which say how far
// the table has read each partition or file. By default, that is the name of the source table.
const NameOption = "merger.source-name"

// Own holds the values of OwnOptions.
type Own struct {
	// Sparse is set if a field that a record lacks means "keep the value that the target table has stored", instead of
	// counting as null.
	Sparse bool
	// DeadLetters is set if a bad record is stored in a side table as a dead letter, instead of stopping the job.
	DeadLetters bool
	// ErrorRatioMax is the largest fraction of recent records that may become dead letters before the job stops.
	ErrorRatioMax float64
	// Evolves turns on schema evolution: new fields become columns, and wider types widen their columns.
	Evolves bool
}

// Definition is a source table as its CREATE TABLE statement declares it.
type Definition struct {
	// Fields holds the physical columns.
	Fields     schema.Fields
	PrimaryKey []string
	// Metadata holds the key that each metadata column reads, such as "offset". MetadataType must have accepted each
	// key.
	Metadata []string
	// OtherColumns names the metadata columns and the computed columns.
	OtherColumns []string
	// Options holds the options of the WITH clause.
	Options map[string]string
}

// Connector is a Definition that has been checked.
type Connector struct {
	Source source.Config
	Own
	// Lenient is set if the key's or the value's format has 'ignore-parse-errors'. The job then records each ignored
	// error as a dead letter.
	Lenient bool
	// UpsertKey holds the indexes of the key columns of an upsert-kafka source, whose records give a key's new row and
	// never its previous row. It is nil for other connectors.
	UpsertKey []int
	// Width is the number of physical columns.
	Width int
	// Key holds the indexes of the primary key's columns.
	Key []int
	// DeclaredKey is the PRIMARY KEY of a change format or of upsert-kafka. It is nil if there is none, and for a plain
	// format under the other connectors, whose records are events whatever the source declares.
	DeclaredKey *decode.SourceKey
	// MayLearnKey is set if the source declares no key, but its messages may give one.
	MayLearnKey bool
	// ReadsSeveralTables is set if the source may hold the changes of several database tables, whose keys may overlap.
	// Change.Table then tells them apart.
	ReadsSeveralTables bool
	// HasSeveralTopics is set if the source names several topics, or a pattern.
	HasSeveralTopics bool
	// Unused lists the options that were accepted but have no effect, such as those that only tune Flink.
	Unused []string

	// key describes the key of a Kafka record. Its format is nil if the source does not read keys.
	key recordPart
	// value describes the value of a Kafka record, or a whole record of a file.
	value recordPart
	// metadata has one entry for each metadata column. An entry's function read is nil if the column comes from the
	// format of the record's value, as "value.source.table" does.
	metadata []metadataField
	// metadataKeys is Definition.Metadata.
	metadataKeys []string
	// topicNamesTable is set if rows of different topics are different rows, even if their keys are equal.
	topicNamesTable bool
}

// recordPart describes how the key or the value of a record is decoded.
type recordPart struct {
	format *decode.Format
	// fields holds the fields that the format decodes, under the names that they have in the record.
	fields schema.Fields
	// columns holds the index in the source's row of each of those fields.
	columns []int
	// spec is what the format was built for.
	spec decode.Spec
	// isGone says for each field whether the user has declared that messages may lack it.
	isGone []bool
}

// New checks a definition. Its errors are of type *option.Error.
func New(d Definition) (*Connector, error) {
	r := option.NewReader(d.Options)
	name := r.Enum("connector", kafka, upsertKafka, filesystem)
	if r.Err() != nil {
		return nil, r.Err()
	}
	c := &Connector{Width: len(d.Fields), Key: d.Fields.Indexes(d.PrimaryKey), Own: ReadOwnOptions(r)}
	if r.Has(NameOption) {
		r.Required(NameOption, "orders") // This rejects an empty name.
	}
	for _, key := range d.Metadata {
		c.metadata = append(c.metadata, metadataOf(name)[key])
	}
	if name == filesystem {
		c.readFileOptions(r, d)
	} else {
		c.readKafkaOptions(r, d, name == upsertKafka)
	}
	c.metadataKeys = d.Metadata
	c.describeKey(r, d)
	if f := c.value.format; c.Evolves && f != nil && (f.Name == "csv" || f.Name == "raw" || f.Unpack != nil) {
		r.Fail("merger.schema-evolution", "set it to 'false' on this source",
			"needs a format that names its fields in each record, which %s does not", f.Name)
	}
	c.checkFieldOptions(r, d)
	if err := c.checkUnreadOptions(r, d.Options); err != nil {
		return nil, err
	}
	return c, r.Err()
}

// ReadOwnOptions reads the options in OwnOptions. An invalid option is recorded in r.
func ReadOwnOptions(r *option.Reader) Own {
	const ratioKey = "merger.max-error-ratio"
	text := r.String(ratioKey, "1")
	ratio, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	inRange := ratio >= 0 && ratio <= 1 // This is false for NaN too.
	if err != nil || !inRange {
		r.Fail(ratioKey, "give a share from 0 to 1, such as 0.01", "cannot be %s", value.Excerpt(text))
	}
	return Own{
		Sparse:        r.Enum("merger.absent-field", "null", "keep") == "keep",
		DeadLetters:   r.Enum("merger.on-error", "fail", "dead-letter") == "dead-letter",
		ErrorRatioMax: ratio,
		Evolves:       r.Bool("merger.schema-evolution"),
	}
}

// String describes the source and its format, as in "Kafka topic orders as json".
func (c *Connector) String() string { return c.Source.String() + " as " + c.value.format.Name }

// OrderNote returns a note, which the command "merger check" prints, on how the meaning of this source's records
// depends on the order in which they arrive. It returns "" if their meaning does not.
func (c *Connector) OrderNote() string {
	if c.DeclaredKey != nil || !strings.HasPrefix(c.value.format.Name, "debezium") {
		return ""
	}
	return "if its records have no key, a delete or an update that omits values refers to the values that arrived " +
		"before it"
}
