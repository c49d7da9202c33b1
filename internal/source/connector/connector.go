// Package connector turns a source table's definition into a source and the formats that decode its records.
//
// A source's row is its physical columns, followed by the metadata that it asks for.
package connector

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

// The connectors.
const (
	kafka       = "kafka"
	upsertKafka = "upsert-kafka"
	filesystem  = "filesystem"
)

// OwnOptions are merger's options of a source. A job may also SET them for all of its sources.
var OwnOptions = []string{"merger.absent-field", "merger.on-error", "merger.schema-evolution", "merger.max-error-ratio"}

// NameOption gives the name under which tables know a source, if that is not its own.
const NameOption = "merger.source-name"

// Own is the values of OwnOptions.
type Own struct {
	// Sparse is set if a field that a record lacks keeps its stored value.
	Sparse bool
	// DeadLetters is set if a bad record is set aside, and does not stop the job.
	DeadLetters bool
	// ErrorRatioMax is the largest share of the recent records that may become dead letters.
	ErrorRatioMax float64
	// Evolves is set if new fields become columns, and wider types widen theirs.
	Evolves bool
}

// Definition is a source table.
type Definition struct {
	Fields     schema.Fields
	PrimaryKey []string
	// Metadata holds keys that MetadataType has accepted.
	Metadata []string
	// Others names the columns that are not physical.
	Others  []string
	Options map[string]string
}

// Connector is a checked Definition.
type Connector struct {
	Source source.Config
	Own
	// Lenient is set if a format ignores parse errors. Each is then recorded as a dead letter.
	Lenient bool
	// UpsertKey lists the key columns of an upsert source, whose records have no old values. It is nil for any other.
	UpsertKey []int
	// Width is the number of physical columns, and Key lists those of the primary key.
	Width int
	Key   []int
	// Unused lists the options that only Flink needs.
	Unused []string

	key, value part
	// metadata has no read where the format gives it.
	metadata []metadata
}

// part is the key or the value of a record.
type part struct {
	format *decode.Format
	// columns says where the format's fields go in the row.
	columns []int
	fields  schema.Fields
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
		r.Required(NameOption, "orders")
	}
	for _, key := range d.Metadata {
		c.metadata = append(c.metadata, metadataOf(name)[key])
	}
	if name == filesystem {
		c.value = c.newPart(r, "format", "", d, d.Fields.Names(), "")
		if c.value.format != nil {
			if c.value.format.Binary {
				r.Fail("format", "use 'connector' = 'kafka'", "has binary messages, which the lines of a file cannot be")
			}
			format := source.FileFormat{Layout: c.value.format.Layout, Unpack: c.value.format.Unpack}
			c.Source = source.NewFileConfig(r, format)
		}
	} else {
		c.Source = source.NewKafkaConfig(r, name == upsertKafka)
		c.readFormats(r, d, name == upsertKafka)
		if slices.ContainsFunc([]part{c.key, c.value}, func(p part) bool { return p.format != nil && p.format.Unpack != nil }) {
			r.Reject("use 'connector' = 'filesystem'", "parquet is a format of files, not of messages")
		}
	}
	if f := c.value.format; c.Evolves && f != nil && (f.Name == "csv" || f.Name == "raw" || f.Unpack != nil) {
		r.Fail("merger.schema-evolution", "set it to 'false' on this source", "needs a format that names its fields in each record, which %s does not", f.Name)
	}
	if err := c.sortOptions(r, d.Options); err != nil {
		return nil, err
	}
	return c, r.Err()
}

// ReadOwnOptions reads merger's options of a source.
func ReadOwnOptions(r *option.Reader) Own {
	const ratioKey = "merger.max-error-ratio"
	text := r.String(ratioKey, "1")
	ratio, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if inRange := ratio >= 0 && ratio <= 1; err != nil || !inRange {
		r.Fail(ratioKey, "give a share from 0 to 1, such as 0.01", "cannot be %s", value.Excerpt(text))
	}
	return Own{
		Sparse:      r.Enum("merger.absent-field", "null", "keep") == "keep",
		DeadLetters: r.Enum("merger.on-error", "fail", "dead-letter") == "dead-letter", ErrorRatioMax: ratio,
		Evolves: r.Bool("merger.schema-evolution"),
	}
}

// newPart reads the format of the named columns. In the record, their names lack namePrefix.
func (c *Connector) newPart(r *option.Reader, key, optionPrefix string, d Definition, names []string, namePrefix string) part {
	p := part{columns: d.Fields.Indexes(names)}
	// A value that shares columns with the key must tell a null from a missing field, which the key then fills.
	sharesColumns := slices.ContainsFunc(p.columns, c.key.has)
	spec := decode.Spec{MarkNulls: c.Sparse || sharesColumns, Sparse: c.Sparse}
	spec.Others = slices.DeleteFunc(slices.Concat(d.Others, d.Fields.Names()), func(name string) bool { return slices.Contains(names, name) })
	for _, key := range d.Metadata {
		if inner, is := strings.CutPrefix(key, formatPrefix); is {
			spec.Metadata = append(spec.Metadata, inner)
		}
	}
	for _, column := range p.columns {
		f := d.Fields[column]
		f.Name = strings.TrimPrefix(f.Name, namePrefix)
		spec.Fields = append(spec.Fields, f)
	}
	p.format = decode.NewFormat(r, key, optionPrefix, spec)
	p.fields = spec.Fields
	c.Lenient = c.Lenient || (p.format != nil && p.format.Lenient)
	return p
}

func (c *Connector) readFormats(r *option.Reader, d Definition, upsert bool) {
	keyNames := d.PrimaryKey
	valueNames := d.Fields.Names()
	if !upsert {
		keyNames = r.List("key.fields", ";")
	}
	prefix := r.String("key.fields-prefix", "")
	exceptKey := r.Enum("value.fields-include", "ALL", "EXCEPT_KEY") != "ALL"
	switch keyed := r.Has("key.format") || upsert; {
	case upsert && len(keyNames) == 0:
		r.Reject("add PRIMARY KEY (…) NOT ENFORCED with the columns of the record's key", "an upsert-kafka source needs a primary key")
	case keyed && len(keyNames) == 0:
		r.Fail("key.format", "list the key's columns in 'key.fields', with ; between them", "needs 'key.fields'")
	case !keyed && len(keyNames) > 0:
		r.Fail("key.fields", "add 'key.format' = 'json', or the format that the keys have", "needs 'key.format'")
	case prefix != "" && !exceptKey:
		r.Fail("key.fields-prefix", "add 'value.fields-include' = 'EXCEPT_KEY'", "needs the key's columns to be left out of the value")
	case keyed:
		c.readKey(r, d.Fields, keyNames, prefix)
	}
	if exceptKey {
		valueNames = slices.DeleteFunc(valueNames, func(name string) bool { return slices.Contains(keyNames, name) })
	}
	if r.Has("value.format") && r.Has("format") {
		r.Fail("format", "remove one of the two", "cannot be combined with 'value.format'")
	}
	if r.Has("value.format") || upsert {
		c.value = c.newPart(r, "value.format", "value.", d, valueNames, "")
	} else {
		c.value = c.newPart(r, "format", "", d, valueNames, "")
	}
	if upsert {
		c.UpsertKey = c.key.columns
		if c.value.format != nil && c.value.format.Retracts {
			r.Fail("value.format", "use 'connector' = 'kafka'", "is a change format, which upsert-kafka cannot take")
		}
	}
}

func (c *Connector) readKey(r *option.Reader, fields schema.Fields, names []string, prefix string) {
	for _, name := range names {
		if fields.Index(name) < 0 {
			r.Fail("key.fields", suggest.Hint(name, fields.Names()), "names %s, which is not a physical column", name)
			return
		} else if !strings.HasPrefix(name, prefix) {
			r.Fail("key.fields-prefix", "rename the column to "+prefix+name, "is not at the start of the key column %s", name)
		}
	}
	c.key = c.newPart(r, "key.format", "key.", Definition{Fields: fields}, names, prefix)
	if c.key.format != nil && c.key.format.Retracts {
		r.Fail("key.format", "use json, csv, raw or avro-confluent", "is a change format, which a key cannot have")
	}
}

// flinkOnly are the prefixes of options that tune Flink or its Kafka client.
var flinkOnly = []string{"properties.", "sink.", "scan.parallelism", "scan.watermark.", "source.report-statistics"}

// sortOptions goes through the options that nothing has read. A misspelling comes first, since it may be what caused
// the reader's own fault.
func (c *Connector) sortOptions(r *option.Reader, options map[string]string) error {
	asked := r.Asked()
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if slices.Contains(asked, key) {
			continue
		}
		closest := suggest.Closest(key, asked)
		for _, prefix := range []string{"value.", "key."} {
			if other, _ := strings.CutPrefix(key, prefix); slices.Contains(asked, prefix+key) {
				closest = prefix + key
			} else if slices.Contains(asked, other) {
				closest = other
			}
		}
		if lower := strings.ToLower(key); slices.Contains(asked, lower) {
			return option.Errorf(key, "write '"+lower+"'", "is not an option, since their names are case-sensitive")
		}
		switch _, taken := options[closest]; {
		case closest != "" && !taken:
			return option.Errorf(key, "did you mean '"+closest+"'?", "is not an option of this source")
		case slices.ContainsFunc(flinkOnly, func(prefix string) bool { return strings.HasPrefix(key, prefix) }):
			c.Unused = append(c.Unused, key)
		default:
			r.Fail(key, "remove it; docs/options.md lists the options", "is not an option of this source")
		}
	}
	return nil
}

func (c *Connector) String() string { return c.Source.String() + " as " + c.value.format.Name }

// OrderNote says what in the source's records relies on the order in which they arrive, or "".
func (c *Connector) OrderNote() string {
	switch {
	case c.UpsertKey != nil:
		return "a delete has only the key, and takes back whatever has arrived"
	case strings.HasPrefix(c.value.format.Name, "debezium"):
		return "a delete that has only the key, and the placeholder for an unchanged value, mean whatever has arrived"
	}
	return ""
}
