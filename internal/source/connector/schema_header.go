package connector

import (
	"merger/internal/decode"
	"merger/internal/source"
)

// passSchemaHeaders gives the Avro decoders the Kafka record's headers in which Confluent's serializers may put the
// schema ids of the key and the value.
func (r *Reader) passSchemaHeaders(record *source.Record) {
	passSchemaHeader(r.keyDecoder, "__key_schema_id", record)
	passSchemaHeader(r.valueDecoder, "__value_schema_id", record)
}

// passSchemaHeader gives a decoder the last header with the given name, if the decoder reads such headers.
func passSchemaHeader(decoder decode.Decoder, name string, record *source.Record) {
	reader, takesHeader := decoder.(decode.SchemaHeaderReader)
	if !takesHeader {
		return
	}
	var last []byte
	for _, header := range record.Kafka.Headers {
		if header.Key == name {
			last = header.Value
		}
	}
	reader.UseSchemaHeader(name, last)
}
