package decode

import (
	"bytes"
	"strings"

	"merger/internal/source"
	"merger/internal/value"
)

// Each capture tool has its own way to say which fields are the key of a message's row. This file finds that key for a
// source that declares none, and implements ChangeDecoder.ReadKey for the JSON formats.

// keyReader holds what one decoder needs to find keys and to read their values.
type keyReader struct {
	keyLearner
	values jsonKeyReader
	// record is the argument of ChangeDecoder.UseRecord, or nil.
	record *source.Record

	// recordKey is the record's key, if that is JSON.
	recordKey keyObject
	// avroKey reads a record's key that is Avro. It is nil unless the format is Avro.
	avroKey *avroKeyReader
	// keyForm says what Debezium's record key has turned out to be.
	keyForm recordKeyForm
	// header is the header that holds the other key of a change of the key.
	header keyObject
	// names is a buffer for the names of a key's fields.
	names []string
}

// recordKeyForm says how the key of Debezium's Kafka record is written.
type recordKeyForm uint8

const (
	keyNotParsed recordKeyForm = iota
	// keyWithoutFields is a missing key, or any key that is neither a JSON object nor an Avro record.
	keyWithoutFields
	keyInJSON
	keyInAvro
)

func newKeyReader(catalog *keyCatalog, o *jsonOptions) keyReader {
	return keyReader{keyLearner: keyLearner{keyCatalog: catalog}, values: o.newKeyReader()}
}

// beginMessage forgets what has been read for the previous message.
func (k *keyReader) beginMessage() {
	k.keyForm = keyNotParsed
	k.values.reset(nil)
}

// debeziumKey returns the key of a Debezium message's row, or nil if it has none.
func (k *keyReader) debeziumKey(e *debeziumEnvelope) (*SourceKey, error) {
	if k.Declared != nil {
		return k.Declared, nil
	}
	err := k.parseRecordKey(e)
	switch k.keyForm {
	case keyInJSON:
		return k.learn(k.recordKey.names, k.recordKey.isInteger), err
	case keyInAvro:
		return k.learn(k.avroKey.plan.names, k.avroKey.plan.isInteger), err
	}
	return nil, err
}

// parseRecordKey sets k.keyForm, once for each message. A connector that writes Avro values may still write JSON keys.
func (k *keyReader) parseRecordKey(e *debeziumEnvelope) error {
	if k.keyForm != keyNotParsed {
		return nil
	}
	k.keyForm = keyWithoutFields
	data := kafkaKey(k.record)
	if len(data) == 0 {
		return nil
	}
	if k.avroKey != nil {
		isRecord, err := k.avroKey.parse(data, kafkaHeader(k.record, keySchemaHeader))
		if err != nil {
			return err
		}
		if isRecord {
			k.keyForm = keyInAvro
		}
	}
	if k.keyForm != keyInAvro && k.recordKey.parseConnect(data) {
		k.keyForm = keyInJSON
	}
	if e.isFromMongoDB() {
		return k.parseDocumentKey(e.documents)
	}
	return nil
}

// parseDocumentKey replaces the MongoDB connector's record key, {"id": "<Extended JSON>"}, with {"_id": <plain JSON>}.
func (k *keyReader) parseDocumentKey(documents *mongoReader) error {
	var id string
	switch k.keyForm {
	case keyInJSON:
		id = jsonText(k.recordKey.member("id"))
	case keyInAvro:
		id = k.avroKey.documentID()
	}
	k.keyForm = keyWithoutFields
	if id == "" {
		return nil
	}
	document, err := documents.keyDocument(id)
	if err == nil && k.recordKey.parse(document) {
		k.keyForm = keyInJSON
	}
	return err
}

// readDebeziumKey implements ChangeDecoder.ReadKey for the places InRecordKey and InHeader. row is the wire type of the
// message's row, which says how its values are encoded, or nil.
func (k *keyReader) readDebeziumKey(
	place KeyPlace, c *Change, row *wireType, e *debeziumEnvelope, values []value.Value,
) (bool, error) {
	if place == InHeader {
		if !k.header.parseOtherKey(k.record, c.Kind) {
			return false, nil
		}
		return true, k.values.readObject(&k.header, row, c.Key, values)
	}
	if err := k.parseRecordKey(e); err != nil {
		return false, ignoreIfLenient(err, false, nil)
	}
	switch k.keyForm {
	case keyInJSON:
		return true, k.values.readObject(&k.recordKey, row, c.Key, values)
	case keyInAvro:
		return true, k.avroKey.readKey(c.Key, values)
	}
	return false, nil
}

func (d *envelopeDecoder) ReadKey(place KeyPlace, values []value.Value) (bool, error) {
	var row *wireType
	if d.debezium && !d.envelope.isFromMongoDB() {
		row = d.root.wire
	}
	if place == InRow || place == InOldRow {
		image := d.imageAt(place)
		return image != nil, d.keys.values.readUndeclared(image, row, d.key, values)
	}
	if !d.debezium {
		return false, nil
	}
	return d.keys.readDebeziumKey(place, &d.change, row, &d.envelope, values)
}

// listedKey returns the key of a message that lists the names of the key's fields in a JSON array. isInteger says
// whether a field is an integer.
func (k *keyReader) listedKey(array []byte, isInteger func(name string) bool) *SourceKey {
	if k.Declared != nil {
		return k.Declared
	}
	k.readNames(array)
	return k.learn(k.names, isInteger)
}

// readNames sets k.names to the strings in a JSON array.
func (k *keyReader) readNames(array []byte) {
	k.names = k.names[:0]
	s := scanner{data: array}
	if s.peek() != '[' {
		return
	}
	for more := s.enter(']'); more; more = s.more(']') {
		if raw := s.skip(); raw[0] == '"' {
			k.names = append(k.names, jsonText(raw))
		}
	}
}

// canalKey returns the key of a Canal message's rows, or nil. Canal writes every value as a string, so only the
// column's MySQL type tells an integer.
func canalKey(d *envelopeDecoder) *SourceKey {
	return d.keys.listedKey(d.member("pkNames"), func(name string) bool {
		mysqlType := strings.ToLower(jsonText(memberInAnyCase(d.member("mysqlType"), name)))
		mysqlType, _, _ = strings.Cut(mysqlType, "(")
		mysqlType, _, _ = strings.Cut(mysqlType, " ")
		switch mysqlType {
		case "tinyint", "smallint", "mediumint", "int", "integer", "bigint":
			return true
		}
		return false
	})
}

// oggKey returns the key of a GoldenGate message's row, or nil.
func oggKey(d *envelopeDecoder) *SourceKey {
	return d.keys.listedKey(d.member("primary_keys"), func(name string) bool {
		raw := memberInAnyCase(d.member("after"), name)
		if raw == nil {
			raw = memberInAnyCase(d.member("before"), name)
		}
		return isIntegerJSON(raw)
	})
}

// maxwellKey returns the key of a Maxwell message's row, or nil. Maxwell writes the names in lower case in a record's
// key. They are taken in lower case from the message too, so that the key is the same either way.
func maxwellKey(d *envelopeDecoder) *SourceKey {
	k := &d.keys
	if k.Declared != nil {
		return k.Declared
	}
	k.readNames(d.member("primary_key_columns"))
	if len(k.names) == 0 {
		k.readMaxwellRecordKey()
	}
	for i, name := range k.names {
		k.names[i] = strings.ToLower(name)
	}
	return k.learn(k.names, func(name string) bool { return isIntegerJSON(memberInAnyCase(d.member("data"), name)) })
}

// readMaxwellRecordKey adds the names in the key of Maxwell's Kafka record to k.names. That key has one of two forms:
//
//	{"database":"shop","table":"orders","pk.id":1}
//	["shop","orders",[{"id":1}]]
func (k *keyReader) readMaxwellRecordKey() {
	data := kafkaKey(k.record)
	if k.recordKey.parse(data) {
		for _, name := range k.recordKey.names {
			if field, isInKey := strings.CutPrefix(name, "pk."); isInKey {
				k.names = append(k.names, field)
			}
		}
		return
	}
	if !bytes.HasPrefix(data, []byte("[")) {
		return
	}
	s := scanner{data: data}
	parts := elementsOf(s.skip())
	if s.err != nil || len(parts) != 3 {
		return
	}
	for _, field := range elementsOf(parts[2]) {
		k.names = append(k.names, namesOf(field)...)
	}
}
