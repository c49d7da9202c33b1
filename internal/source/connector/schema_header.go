package connector

import (
	"merger/internal/decode"
	"merger/internal/source"
)

// passSchemaHeaders gives Avro's decoders the headers in which Confluent's serializers can name a record's schemas.
func (r *Reader) passSchemaHeaders(record *source.Record) {
	passSchemaHeader(r.keys, "__key_schema_id", record)
	passSchemaHeader(r.values, "__value_schema_id", record)
}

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
