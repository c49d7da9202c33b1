package decode

import (
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/twmb/avro"

	"merger/internal/base/option"
	"merger/schema"
)

var (
	fuzzWriter = avroRecordOf("w",
		"i", `"int"`,
		"gone", `{"type":"map","values":["float","string"]}`,
		"old", `"string"`,
		"u", `["null","long","boolean"]`,
		"e", `{"type":"enum","name":"e","symbols":["A","B","C"]}`,
		"f", `{"type":"fixed","name":"f","size":2}`,
		"m", `{"type":"map","values":{"type":"array","items":"bytes"}}`,
		"l", avroRecordOf("l", "n", `"int"`, "next", `["null","l"]`))
	// fuzzReader reorders, drops, adds, renames and promotes fields of fuzzWriter.
	fuzzReader = avroRecordOf("w",
		"l", avroRecordOf("l", "next", `["null","l"]`, "n", `"long"`, "z", `"int","default":3`),
		"i", `["null","long"]`,
		"new", `"bytes","aliases":["old"]`,
		"u", `["boolean","null","long"]`,
		"e", `{"type":"enum","name":"e","symbols":["C","A"],"default":"C"}`,
		"f", `{"type":"fixed","name":"f","size":2}`,
		"m", `{"type":"map","values":{"type":"array","items":"bytes"}}`,
		"d", `{"type":"array","items":"string"},"default":["x"]`)
	// fuzzSeed is a valid message of fuzzWriter, with one line for each field.
	fuzzSeed = avroMessage(
		-7,
		1, "k", 1, "v", 0,
		"text",
		1, 1<<40,
		1,
		[]byte("ab"),
		1, "k", -1, 2, "b", 0, 0,
		1, 1, 2, 0)
)

// normalJSON parses JSON, so that two texts of the same value can be compared.
func normalJSON(t *testing.T, text []byte) (tree any) {
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		t.Fatalf("%s is not JSON: %v", text, err)
	}
	return tree
}

// FuzzAvro compares the decoder, including schema resolution, with the library twmb/avro.
func FuzzAvro(f *testing.F) {
	// The union u and the recursive record l go into STRING columns, as JSON.
	fields := columnsOf(f,
		"i BIGINT, `new` BYTES, u STRING, e STRING, f BYTES, m MAP<STRING, ARRAY<BYTES>>, d ARRAY<STRING>, l STRING")
	ours, err := newAvroFor(fuzzWriter, fuzzReader, Spec{Fields: fields})
	oracle, oracleErr := avro.Resolve(avro.MustParse(fuzzWriter), avro.MustParse(fuzzReader))
	if err != nil || oracleErr != nil {
		f.Fatal(err, oracleErr)
	}
	writer := avro.MustParse(fuzzWriter)
	decoder := ours.NewDecoder(silentHooks)
	if _, err := decodeAll(decoder, fields, fuzzSeed); err != nil {
		f.Fatal(err)
	}
	f.Add(fuzzSeed[schemaIDBytes:])
	f.Fuzz(func(t *testing.T, data []byte) {
		changes, err := decodeAll(decoder, fields, avroMessage(data))
		var want map[string]any
		rest, oracleErr := oracle.Decode(data, &want)
		// Unlike the library, the decoder rejects bytes after the record, invalid UTF-8, and booleans above 1.
		switch {
		case oracleErr != nil, err != nil && (len(rest) > 0 || isStricterThanOracle(err)):
			return
		case err != nil:
			// The library skips a dropped field's block by its stated size, without checking the items in it. Decoding
			// without the reader schema makes the library check them.
			if _, wholeErr := writer.Decode(data, new(any)); wholeErr != nil {
				return
			}
			t.Fatalf("the library reads %v, and the decoder fails: %v", want, err)
		}
		got := normalJSON(t, []byte(changes[0][2:])).(map[string]any)
		for _, name := range []string{"u", "l"} {
			if text, isText := got[name].(string); isText {
				got[name] = normalJSON(t, []byte(text))
			}
		}
		wantText, _ := json.Marshal(want)
		if len(rest) > 0 || !reflect.DeepEqual(got, normalJSON(t, wantText)) {
			t.Fatalf("got %s, want %s and %d more bytes", changes[0], wantText, len(rest))
		}
	})
}

func isStricterThanOracle(err error) bool {
	return strings.Contains(err.Error(), "UTF-8") || strings.Contains(err.Error(), "neither 0 nor 1")
}

// FuzzAvroSchemas checks that, for any schemas and any data, both Avro formats give either an error or rows that can be
// printed as valid JSON.
func FuzzAvroSchemas(f *testing.F) {
	row := avroRecordOf("v", "a", `["null",{"type":"fixed","name":"f","size":1,"logicalType":"decimal","scale":1}]`,
		"k", `{"type":"array","items":"f"},"default":["x"]`)
	envelope := avroRecordOf("e", "before", `["null",`+row+"]", "after", `"v"`, "source",
		avroRecordOf("s", "lsn", `"long"`), "op", `"string"`)
	f.Add(fuzzWriter, fuzzReader, fuzzSeed[schemaIDBytes:], false)
	f.Add(row, "", []byte{2, 7, 2, 8, 0}, true)
	f.Add(envelope, envelope, []byte{0, 2, 7, 0, 2, 2, 'c'}, false)
	sources := []schema.Fields{columnsOf(f, allColumns), columnsOf(f, "a STRING"), columnsOf(f, "l STRING")}
	f.Fuzz(func(t *testing.T, writer, reader string, data []byte, isLenient bool) {
		options := map[string]string{"ignore-parse-errors": fmt.Sprint(isLenient)}
		if reader != "" {
			options["schema"] = reader
		}
		for _, build := range []func(schemaRegistry, *option.Reader, Spec) *Format{newAvroFrom, newDebeziumAvroFrom} {
			for _, fields := range sources {
				built := build(&oneSchema{text: writer}, option.NewReader(options), Spec{Fields: fields})
				changes, _ := decodeAll(built.NewDecoder(silentHooks), fields, avroMessage(data))
				for _, change := range changes {
					if !json.Valid([]byte(change[2:])) || !utf8.ValidString(change) {
						t.Fatalf("the row is not JSON: %q", change)
					}
				}
			}
		}
	})
}

// BenchmarkAvro decodes the same row from Avro and from JSON. For comparison, it also has the library twmb/avro decode
// the row into a map and into a struct.
func BenchmarkAvro(b *testing.B) {
	writer := avroRecordOf("r",
		"id", `"long"`,
		"seq", `"long"`,
		"qty", `["null","int"]`,
		"score", `["null","double"]`,
		"amount", `["null",{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}]`,
		"status", `["null","string"]`,
		"token", `["null","string"]`,
		"seen", `["null",{"type":"long","logicalType":"timestamp-millis"}]`)
	message := avroMessage(1234567, 16000246, 1, 417, 1, 12.345, 1, "\x00\x98\x96\x21", 1, "shipped", 1,
		"0123456789abcdef", 1, 1767241600246)
	ofJSON, fields := buildFormat(b, "json", benchColumns, "")
	ofAvro, _ := newAvroFor(writer, "", Spec{Fields: fields})
	jsonRows, _ := decodeAll(ofJSON.NewDecoder(silentHooks), fields, []byte(benchMessage))
	if avroRows,
		err := decodeAll(ofAvro.NewDecoder(silentHooks), fields, message); !reflect.DeepEqual(avroRows, jsonRows) {
		b.Fatalf("Avro gives %v, %v, and JSON %v", avroRows, err, jsonRows)
	}
	run := func(name string, decode func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := decode(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	discard := func(*Change) error { return nil }
	avroDecoder := ofAvro.NewDecoder(silentHooks)
	jsonDecoder := ofJSON.NewDecoder(silentHooks)
	jsonMessage := []byte(benchMessage)
	run("avro", func() error { return avroDecoder.Decode(message, discard) })
	run("json", func() error { return jsonDecoder.Decode(jsonMessage, discard) })

	library := avro.MustParse(writer)
	run("library-generic", func() error {
		var record any
		_, err := library.Decode(message[schemaIDBytes:], &record)
		return err
	})
	// Decoding into a struct is the library's fastest way. merger could not use it, because a job's columns are not
	// known when merger is compiled.
	var event struct {
		ID     int64      `avro:"id"`
		Seq    int64      `avro:"seq"`
		Qty    *int32     `avro:"qty"`
		Score  *float64   `avro:"score"`
		Amount *big.Rat   `avro:"amount"`
		Status *string    `avro:"status"`
		Token  *string    `avro:"token"`
		Seen   *time.Time `avro:"seen"`
	}
	run("library-struct", func() error {
		_, err := library.Decode(message[schemaIDBytes:], &event)
		return err
	})
}
