package connector

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// recordSchema returns the schema of an Avro record. fields alternates between a field's name and its type.
func recordSchema(name string, fields ...string) string {
	var texts []string
	for i := 0; i < len(fields); i += 2 {
		texts = append(texts, fmt.Sprintf(`{"name":%q,"type":%s}`, fields[i], fields[i+1]))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(texts, ","))
}

// avroEncoder registers a schema. The function that it returns encodes ints as longs and strings with their lengths, in
// Confluent's wire format. The index of a union's branch is written as an int.
func avroEncoder(t *testing.T, registry *srfake.Registry, schema string) func(values ...any) string {
	id, _, err := registry.RegisterSchema(fmt.Sprint("subject-", len(schema)), sr.Schema{Schema: schema})
	if err != nil {
		t.Fatal(err)
	}
	return func(values ...any) string {
		message := []byte{0, 0, 0, 0, byte(id)}
		for _, v := range values {
			switch v := v.(type) {
			case int:
				message = binary.AppendVarint(message, int64(v))
			case string:
				message = append(binary.AppendVarint(message, int64(len(v))), v...)
			}
		}
		return string(message)
	}
}

func avroOptions(t *testing.T) (*srfake.Registry, string) {
	registry := srfake.New()
	t.Cleanup(registry.Close)
	return registry, plain + " format=debezium-avro-confluent debezium-avro-confluent.url=" + registry.URL()
}

func TestAvroRecordKeys(t *testing.T) {
	registry, options := avroOptions(t)
	const money = `{"type":"bytes","logicalType":"decimal","scale":2}`
	row := recordSchema("Value", "id", `"int"`, "sid", `"long"`, "price", money, "code", `"bytes"`)
	message := avroEncoder(t, registry,
		recordSchema("Envelope", "before", `["null",`+row+`]`, "after", `["null","Value"]`, "op", `"string"`))
	byID := avroEncoder(t, registry, recordSchema("Key", "id", `"int"`))
	bySID := avroEncoder(t, registry, recordSchema("Key", "sid", `["null","long"]`))
	encoded := avroEncoder(t, registry, recordSchema("Key", "price", money, "code", `"bytes"`))
	text := avroEncoder(t, registry, `"string"`)

	insert := message(0, 1, 1, 7, "\x04\xd2", "ab", "c")
	removal := message(0, 0, "d")
	checkKeyed(t, "id INT", options, []keyedCase{
		{"", byID(1), "", insert, `+I 1 {"id":1}`},
		{"", bySID(1, 7), "", insert, `+I 1 {"sid":7}`},
		{"", bySID(1, 7)[5:], "__key_schema_id=" + bySID(), insert, `+I 1 {"sid":7}`},
		{"", `{"sid":7}`, "", insert, `+I 1 {"sid":7}`},
		{"", bySID(0), "", removal, "!the field sid of the source's key"},
		{"", text("1"), "", insert, "+I 1"},
		{"", byID(1, 2), "", insert, "+I 1"},
		{"", "\x00\x00\x00\x00\x00\x00\x00\x01", "", insert, "+I 1"},
		{"pk=id", byID(1), "", removal, `-D 1 {"id":1}`},
		{"", byID(1), newKey + `{"id":2}`, removal, `-D 1 {"id":1}>{"id":2}`},
		{"", encoded("\x04\xd2", "ab"), oldKey + `{"price":12.30,"code":"YWM="}`, insert,
			`+I 1 {"code":"ab","price":"12.34"}<{"code":"ac","price":"12.30"}`},
		{"", encoded("\x04\xd2", "ab"), newKey + `{"price":12.30,"code":"YWM="}`, removal,
			`-D null {"code":"ab","price":"12.34"}>{"code":"ac","price":"12.30"}`},
		{"", bySID(1, 8), "", message(1, 1, 7, "\x00", "", 1, 1, 8, "\x00", "", "u"),
			`-D 1 {"sid":7}>{"sid":8}; +I 1 {"sid":8}<{"sid":7}`},
	})
}

func TestMongoDBInAvro(t *testing.T) {
	registry, options := avroOptions(t)
	const optionalText = `["null","string"]`
	description := recordSchema("Description",
		"removedFields", `["null",{"type":"array","items":"string"}]`, "updatedFields", optionalText)
	message := avroEncoder(t, registry, recordSchema("Envelope", "before", optionalText, "after", optionalText,
		"updateDescription", `["null",`+description+`]`,
		"source", recordSchema("Source", "connector", `"string"`, "db", `"string"`, "collection", `"string"`),
		"op", optionalText))
	key := avroEncoder(t, registry, recordSchema("Key", "id", `"string"`))(`{"$oid": "a"}`)
	checkKeyed(t, "_id STRING, n INT, s STRING, t STRING", options, []keyedCase{
		{"", key, "", message(0, 1, `{"_id": {"$oid": "a"},"n": {"$numberLong": "1"}}`, 0, "mongodb", "d", "c", 1, "c"),
			`+I "a",1,null,null {"_id":"a"}`},
		{"", key, "", message(0, 0, 1, 1, 1, "s", 0, 1, `{"n": 2}`, "mongodb", "d", "c", 1, "u"),
			`+U "a",2,null,~ {"_id":"a"}`},
		{"metadata=value.source.table", key, "", message(0, 0, 0, "mongodb", "d", "c", 1, "d"),
			`-D "a",null,null,null {"_id":"a"} in d.c`},
	})
}
