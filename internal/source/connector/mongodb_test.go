package connector

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"merger/internal/value"
)

// quoted returns a text as a JSON string, or null for "".
func quoted(text string) string {
	if text == "" {
		return "null"
	}
	return string(value.AppendQuoted(nil, text))
}

// mongoEnvelope returns a message of Debezium's MongoDB connector. Each argument but the first may be "".
func mongoEnvelope(operation, before, after, description string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"updateDescription":%s,"op":%q,`+
		`"source":{"connector":"mongodb","db":"shop","collection":"items"}}`,
		quoted(before), quoted(after), strings.Replace(description+"null", "}null", "}", 1), operation)
}

func mongoKey(id string) string { return `{"id":` + quoted(id) + `}` }

func TestExtendedJSONFillsColumns(t *testing.T) {
	const id = `"c8edabc3-f738-4ca3-b68d-ab92a91478a3"`
	const idInBase64 = `"yO2rw/c4TKO2jauSqRR4ow=="`
	for _, c := range []struct{ columnType, field, want string }{
		{"STRING", `{"$oid": "65a1"}`, `"65a1"`},
		{"BIGINT", `{"$numberLong": "9007199254740993"}`, "9007199254740993"},
		{"INT", `{"$numberInt": "-3"}`, "-3"},
		{"INT", `{"$numberLong": "9007199254740993"}`, "!field a: cannot read"},
		{"DECIMAL(20, 2)", `{"$numberDecimal": "1234"}`, `"1234.00"`},
		{"DECIMAL(20, 2)", `{"$numberDecimal": "1.5E+3"}`, `"1500.00"`},
		{"STRING", `{"$numberDecimal": "0.10"}`, `"0.10"`},
		{"DOUBLE", `{"$numberDouble": "0.5"}`, "0.5"},
		{"ARRAY<STRING>", `[NaN, -Infinity, "NaN", {"$numberDouble": "Infinity"}]`,
			`["NaN","-Infinity","NaN","Infinity"]`},
		{"TIMESTAMP(3)", `{"$date": 1500}`, `"1970-01-01T00:00:01.500"`},
		{"TIMESTAMP_LTZ(0)", `{"$date": {"$numberLong": "-1000"}}`, `"1969-12-31T23:59:59Z"`},
		{"BIGINT", `{"$date": "1970-01-01T01:00:01.5+01:00"}`, "1500"},
		{"DATE", `{"$date": 86400000}`, `"1970-01-02"`},
		{"DATE", `{"$date": 86400001}`, "!declare the column as TIMESTAMP"},
		{"STRING", `{"$date": 0}`, `"1970-01-01T00:00:00.000Z"`},
		{"TIMESTAMP(0)", `{"$timestamp": {"t": 1, "i": 2}}`, `"1970-01-01T00:00:01"`},
		{"BIGINT", `{"$timestamp": {"t": 1, "i": 2}}`, "4294967298"},
		{"BYTES", `{"$binary": "AQI=", "$type": "00"}`, `"AQI="`},
		{"BYTES", `{"$binary": {"base64": ` + idInBase64 + `, "subType": "04"}}`, idInBase64},
		{"STRING", `{"$binary": ` + idInBase64 + `, "$type": "04"}`, id},
		{"STRING", `{"$undefined": true}`, "null"},
		{"ROW<at BIGINT, n ARRAY<INT>>", `{"AT": {"$date": 5}, "n": [{"$numberLong": "1"}]}`, `{"at":5,"n":[1]}`},
		{"MAP<STRING, DATE>", `{"x": {"$date": 0}}`, `{"x":"1970-01-01"}`},
		{"STRING", `{"x": [{"y": {"$numberLong": "1"}}], "\u00e9": {}}`, `"{\"x\":[{\"y\":1}],\"é\":{}}"`},
		{"STRING", `{"$ref": "users", "$id": {"$oid": "a"}}`, `"{\"$ref\":\"users\",\"$id\":\"a\"}"`},
		{"STRING", `{"$date": true}`, `"{\"$date\":true}"`},
		{"STRING", `{"$oid": `, "!MongoDB's document: the message is not JSON"},
	} {
		want := c.want
		if want[0] != '!' {
			want = "+I " + want
		}
		s := newKeyedSource(t, "a "+c.columnType, debeziumJSON)
		s.expect(t, "", "", mongoEnvelope("c", "", `{"a": `+c.field+`}`, ""), want)
	}
}

func TestMongoDBKeys(t *testing.T) {
	removal := mongoEnvelope("d", "", "", "")
	checkKeyed(t, "_id STRING, id INT", debeziumJSON, []keyedCase{
		{"", mongoKey(`{"$oid": "a"}`), "", mongoEnvelope("r", "", `{"_id": {"$oid": "a"},"id": 5}`, ""),
			`+I "a",5 {"_id":"a"}`},
		{"", mongoKey(`{"$oid": "a"}`), "", removal, `-D "a",null {"_id":"a"}`},
		{"pk=_id", `{"schema":{},"payload":` + mongoKey(`"a"`) + `}`, "", removal, `-D "a",null {"_id":"a"}`},
		{"", "", "", mongoEnvelope("d", `{"_id": "a","id": 5}`, "", ""), `-D "a",5`},
		{"", "", "", removal, `!no "before" row`},
		{"", mongoKey("a b"), "", removal, "!is not the Extended JSON of a document's _id"},
		{"debezium-json.table.include=users", mongoKey("1"), "", removal, ""},
		{"debezium-json.table.include=items", mongoKey("1"), "", removal, `-D "1",null {"_id":"1"} in shop.items`},

		// The record's key is in the relaxed form, and the document in the strict one.
		{"", mongoKey(`{"n": 1,"at": {"$date": "1970-01-01T00:00:01Z"}}`), "", removal,
			`-D "{\"n\":1,\"at\":\"1970-01-01T00:00:01.000Z\"}",null ` +
				`{"_id":"{\"n\":1,\"at\":\"1970-01-01T00:00:01.000Z\"}"}`},
		{"pk=_id", "", "", mongoEnvelope("c", "", `{"_id": {"n": {"$numberLong": "1"},"at": {"$date": 1000}}}`, ""),
			`+I "{\"n\":1,\"at\":\"1970-01-01T00:00:01.000Z\"}",null ` +
				`{"_id":"{\"n\":1,\"at\":\"1970-01-01T00:00:01.000Z\"}"}`},
	})
	checkKeyed(t, "v INT", debeziumJSON, []keyedCase{
		{"", mongoKey("7"), "", mongoEnvelope("u", `{"_id": 7}`, `{"_id": {"$numberLong": "7"},"v": 1}`, ""),
			`+U 1 {"_id":7}`},
	})
}

func TestMongoDBUpdates(t *testing.T) {
	described := func(before, updated, rest string) string {
		return mongoEnvelope("u", before, "", `{"updatedFields":`+quoted(updated)+rest+`}`)
	}
	const (
		key     = `{"id":"1"}`
		old     = `{"_id": 1,"n": NaN,"r": {"a": 1,"b": 2},"list": [1,2,3]}`
		shorter = `,"truncatedArrays":[{"field":"list","size":1}]`
	)
	checkKeyed(t, "_id INT, n STRING, r ROW<a INT, b INT>, list STRING", debeziumJSON, []keyedCase{
		{"", key, "", mongoEnvelope("u", "", `{"_id": 1,"n": 2}`, `{"updatedFields":"{\"r.a\": 5}"}`),
			`+U 1,"2",null,null {"_id":1}`},
		{"", key, "", described("", `{"n": {"$numberLong": "2"}}`, `,"removedFields":["r"]`),
			`+U 1,"2",null,~ {"_id":1}`},
		{"", key, "", described("", `{"other.x": 1, "r.c": 1}`, ""), `+U 1,~,~,~ {"_id":1}`},
		{"", key, "", described("", `{"r.a": 5}`, ""), `!changes "r.a", which is only a part of the column "r"`},
		{"", key, "", described("", "", `,"removedFields":["list.x"]`), "!change_streams_update_full"},
		{"", key, "", described("", "{}", shorter), `!changes "list"`},
		{"", "", "", described("", `{"n": 2}`, ""), "!no record key says which document"},
		{"", key, "", mongoEnvelope("u", "", "", ""), `!neither the new document`},

		// With the old document, every edit can be made.
		{"", key, "", described(old, `{"r.a": 5, "list.2": 9}`, `,"removedFields":["r.b"]`+shorter),
			`+U 1,"NaN",{"a":5,"b":null},"[1,null,9]" {"_id":1}`},
		{"", key, "", described(`{"_id": 1,"n": {"x": 1,"y": 2}}`, `{"list.0.x": 1}`, `,"removedFields":["n.x"]`),
			`+U 1,"{\"y\":2}",null,"{\"0\":{\"x\":1}}" {"_id":1}`},
		{"", key, "", described(old, `{"_id.x": 1}`, ""), "!does not fit the message's old document"},
		{"", key, "", described(old, `{"list.999999999": 1}`, ""), "!does not fit the message's old document"},
	})
}

func TestMongoDBSchemaEvolution(t *testing.T) {
	const document = `{"_id": {"$oid": "a"},"n": {"$numberLong": "3000000000"},"at": {"$date": 1},` +
		`"price": {"$numberDecimal": "1.50"},"data": {"$binary": "AQ==","$type": "00"},"sub": {"x": 1},"x": 0.5}`
	checkKeyed(t, "n INT", debeziumJSON+" merger.schema-evolution=true", []keyedCase{
		{"", "", "", mongoEnvelope("c", "", document, ""), "!the record needs the columns _id STRING, n BIGINT, " +
			"at TIMESTAMP_LTZ(3), price DECIMAL(38, 18), data BYTES, sub STRING, x DOUBLE"},
	})
}

// FuzzMongoDB checks that any documents and edits give either an error or rows that can be printed as JSON, and that a
// Reader's buffers carry nothing over from one message to the next.
func FuzzMongoDB(f *testing.F) {
	const columns = "_id STRING, a INT, b DECIMAL(9, 2), c TIMESTAMP(3), d BYTES, e ROW<x DATE, y ARRAY<DOUBLE>>, " +
		"f MAP<STRING, STRING>"
	used := newKeyedSource(f, columns, debeziumJSON)
	const document = `{"_id": {"$oid": "a"},"a": {"$numberInt": "1"},"b": {"$numberDecimal": "1E-1"},` +
		`"c": {"$timestamp": {"t": 1,"i": 1}},"d": {"$binary": {"base64": "AQ==","subType": "04"}},` +
		`"e": {"x": {"$date": {"$numberLong": "0"}},"y": [NaN,1.5]},"f": {"k": [{"$undefined": true}]}}`
	f.Add(`{"$oid": "a"}`, "", document, "", "")
	f.Add(`"a"`, document, "", `{"e.y.3": -Infinity, "f.k.0.z": 1}`, "e.x")
	f.Add(`{"k": 1}`, "", "", `{"a": 2, "g.h": 1}`, "b")
	f.Fuzz(func(t *testing.T, id, before, after, updated, removed string) {
		description := `{"updatedFields":` + quoted(updated) + `,"removedFields":[` + quoted(removed) + `]}`
		message := mongoEnvelope("u", before, after, description)
		used.keys = nil
		got := used.read(mongoKey(id), "", message)
		if want := newKeyedSource(t, columns, debeziumJSON).read(mongoKey(id), "", message); got != want {
			t.Fatalf("a used Reader gives %s, and a new one %s", got, want)
		}
		for _, change := range used.changes {
			end := strings.LastIndex(change, ` {"_id":`)
			if end < 0 || strings.ContainsAny(change, "~<>") {
				continue
			}
			if row := "[" + change[len("+U "):end] + "]"; !json.Valid([]byte(row)) || !utf8.ValidString(row) {
				t.Fatalf("the row is not JSON: %q", change)
			}
		}
	})
}
