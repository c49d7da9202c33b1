package connector

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/schema"
)

// This file reads the WITH options of a source table. The option.Reader r does not return errors. Instead,
// r.Fail(option, advice, problem) and r.Reject(advice, problem) record the first error, and New checks for it at the
// end. r also remembers which options have been read, so that the rest can be reported.

// readFileOptions sets c.Source and c.value for the filesystem connector.
func (c *Connector) readFileOptions(r *option.Reader, d Definition) {
	c.value = c.newPart(r, "", d, d.Fields.Names(), "")
	format := c.value.format
	if format == nil {
		return
	}
	if format.Binary {
		r.Fail("format", "use 'connector' = 'kafka'", "has binary messages, which the lines of a file cannot be")
	}
	c.Source = source.NewFileConfig(r, source.FileFormat{Layout: format.Layout, Unpack: format.Unpack})
}

// readKafkaOptions sets c.Source, c.key and c.value for the kafka and upsert-kafka connectors.
func (c *Connector) readKafkaOptions(r *option.Reader, d Definition, upsert bool) {
	c.Source = source.NewKafkaConfig(r, upsert)
	c.readFormats(r, d, upsert)
	for _, format := range []*decode.Format{c.key.format, c.value.format} {
		if format != nil && format.Unpack != nil {
			r.Reject("use 'connector' = 'filesystem'", "parquet is a format of files, not of messages")
		}
	}
}

// newPart reads the format that decodes the columns with the given names. optionPrefix is "key.", "value." or "", and
// starts the names of the format's options. namePrefix is removed from each column's name to get the name of its field
// in the record.
func (c *Connector) newPart(
	r *option.Reader, optionPrefix string, d Definition, names []string, namePrefix string,
) recordPart {
	p := recordPart{columns: d.Fields.Indexes(names)}
	// If a column is in both the key and the value, the record's key fills the column when the record's value lacks the
	// field. The value's format must then tell a missing field from an explicit null.
	overlapsKey := slices.ContainsFunc(p.columns, c.key.has)
	spec := decode.Spec{MarkNulls: c.Sparse || overlapsKey, Sparse: c.Sparse}
	for _, name := range slices.Concat(d.OtherColumns, d.Fields.Names()) {
		if !slices.Contains(names, name) {
			spec.OtherColumns = append(spec.OtherColumns, name)
		}
	}
	for _, key := range d.Metadata {
		if formatKey, isFromFormat := strings.CutPrefix(key, formatPrefix); isFromFormat {
			spec.Metadata = append(spec.Metadata, formatKey)
		}
	}
	for _, column := range p.columns {
		f := d.Fields[column]
		f.Name = strings.TrimPrefix(f.Name, namePrefix)
		spec.Fields = append(spec.Fields, f)
	}
	spec.OtherNames, p.isGone = readFieldOptions(r, d, names)
	p.spec = spec
	p.spec.Key = c.keySpec(d, p)
	p.format = decode.NewFormat(r, optionPrefix+"format", optionPrefix, p.spec)
	p.fields = spec.Fields
	if p.format != nil && p.format.Lenient {
		c.Lenient = true
	}
	return p
}

// readFormats reads which columns come from a Kafka record's key and which from its value, and the format of each.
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
		r.Reject("add PRIMARY KEY (…) NOT ENFORCED with the columns of the record's key",
			"an upsert-kafka source needs a primary key")
	case keyed && len(keyNames) == 0:
		r.Fail("key.format", "list the key's columns in 'key.fields', with ; between them", "needs 'key.fields'")
	case !keyed && len(keyNames) > 0:
		r.Fail("key.fields", "add 'key.format' = 'json', or the format that the keys have", "needs 'key.format'")
	case prefix != "" && !exceptKey:
		r.Fail("key.fields-prefix", "add 'value.fields-include' = 'EXCEPT_KEY'",
			"needs the key's columns to be left out of the value")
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
		c.value = c.newPart(r, "value.", d, valueNames, "")
	} else {
		c.value = c.newPart(r, "", d, valueNames, "")
	}
	if upsert {
		c.UpsertKey = c.key.columns
		if c.value.format != nil && c.value.format.Retracts {
			r.Fail("value.format", "use 'connector' = 'kafka'", "is a change format, which upsert-kafka cannot take")
		}
	}
}

// readKey sets c.key. names lists the key's columns, and prefix is the option 'key.fields-prefix'.
func (c *Connector) readKey(r *option.Reader, fields schema.Fields, names []string, prefix string) {
	for _, name := range names {
		if fields.Index(name) < 0 {
			r.Fail("key.fields", suggest.Hint(name, fields.Names()), "names %s, which is not a physical column", name)
			return
		}
		if !strings.HasPrefix(name, prefix) {
			r.Fail("key.fields-prefix", "rename the column to "+prefix+name,
				"is not at the start of the key column %s", name)
		}
	}
	c.key = c.newPart(r, "key.", Definition{Fields: fields}, names, prefix)
	if c.key.format != nil && c.key.format.Retracts {
		r.Fail("key.format", "use json, csv, raw or avro-confluent", "is a change format, which a key cannot have")
	}
}

// flinkOnly lists the prefixes of the options that only tune Flink or its Kafka client. They are accepted and ignored.
var flinkOnly = []string{"properties.", "sink.", "scan.parallelism", "scan.watermark.", "source.report-statistics"}

// hasNoEffect reports whether an option is accepted and ignored. The 'before-image' of Debezium's formats promises
// whole old rows, which a source with a key does not need.
func hasNoEffect(key string) bool {
	isPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	isOfDebezium := strings.HasPrefix(strings.TrimPrefix(key, "value."), "debezium-")
	return slices.ContainsFunc(flinkOnly, isPrefix) || (isOfDebezium && strings.HasSuffix(key, ".before-image"))
}

// checkUnreadOptions examines the options that nothing has read. It adds those without an effect to c.Unused, and
// records an error in r for any other option.
//
// The exception is an option that looks like a misspelling, whose error is returned instead. That error takes
// precedence over any error in r, because a misspelt option is often why a required option is missing.
func (c *Connector) checkUnreadOptions(r *option.Reader, options map[string]string) error {
	known := r.Asked()
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if slices.Contains(known, key) {
			continue
		}
		if lower := strings.ToLower(key); slices.Contains(known, lower) {
			return option.Errorf(key, "write '"+lower+"'",
				"is not an option, since the names of options are case-sensitive")
		}
		closest := closestOption(key, known)
		if _, isSet := options[closest]; closest != "" && !isSet {
			return option.Errorf(key, "did you mean '"+closest+"'?", "is not an option of this source")
		}
		if hasNoEffect(key) {
			c.Unused = append(c.Unused, key)
		} else {
			r.Fail(key, "remove it; docs/reference/options.md lists the options", "is not an option of this source")
		}
	}
	return nil
}

// closestOption returns the known option that the user probably meant by key, or "". A missing or surplus "value." or
// "key." at the start is a likelier mistake than a typing error.
func closestOption(key string, known []string) string {
	closest := suggest.Closest(key, known)
	for _, prefix := range []string{"value.", "key."} {
		withoutPrefix := strings.TrimPrefix(key, prefix)
		if slices.Contains(known, prefix+key) {
			closest = prefix + key
		} else if slices.Contains(known, withoutPrefix) {
			closest = withoutPrefix
		}
	}
	return closest
}
