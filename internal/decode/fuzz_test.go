package decode

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"merger/internal/value"
)

const (
	// flatColumns has a column of each type that CSV can fill.
	flatColumns = "a INT, b STRING, c DECIMAL(30, 4), d DOUBLE, e TIMESTAMP(9), f BYTES, g DATE, h TIME, " +
		"i BOOLEAN, j TINYINT, k ARRAY<BIGINT>, l ROW<x STRING, y TIMESTAMP_LTZ(3)>"
	allColumns = flatColumns + ", m MAP<STRING, ARRAY<FLOAT>>"
	// sampleRow has a value for each of allColumns.
	sampleRow = `{"a":-1,"b":"é\n\ud83d\ude00","c":1.5e3,"d":"NaN","e":"2026-01-02 03:04:05.123456789",` +
		`"f":"AQI=","g":"2024-02-29","h":"01:02:03","i":true,"j":"7","k":[1,null],` +
		`"l":{"x":{"p":[0.10]},"y":"2026-01-02 03:04:05Z"},"m":{"q":[1e-3]}}`
)

var silentHooks = Hooks{Ignored: func(error) {}, Control: func() {}}

// fuzzFormats checks the properties that every format has:
//   - Decoding does not change the message.
//   - A decoder that has seen other messages gives the same result as a new decoder.
//   - Each row can be printed as valid JSON in UTF-8.
//   - Under 'ignore-parse-errors', no error is returned.
//   - A record of a file ends at a line break.
func fuzzFormats(f *testing.F, variants []formatCase, seeds ...string) {
	checks := make([]func(*testing.T, []byte), len(variants))
	for i, v := range variants {
		built, fields := buildFormat(f, v.format, v.columns, v.options)
		used := built.NewDecoder(silentHooks)
		checks[i] = func(t *testing.T, message []byte) {
			original := bytes.Clone(message)
			changes, err := decodeAll(used, fields, message)
			fresh, freshErr := decodeAll(built.NewDecoder(silentHooks), fields, message)
			if !slices.Equal(changes, fresh) || (err == nil) != (freshErr == nil) || !bytes.Equal(message, original) {
				t.Fatalf("a used decoder gives %q, %v, and a new one %q, %v", changes, err, fresh, freshErr)
			}
			for _, change := range changes {
				if !json.Valid([]byte(change[2:])) || !utf8.ValidString(change) {
					t.Fatalf("the row is not JSON: %q", change)
				}
			}
			if err != nil && strings.Contains(v.options, "ignore-parse-errors") {
				t.Fatalf("an error was not ignored: %v", err)
			}
			if end := built.Frame(message, '\n'); end >= 0 && message[end] != '\n' {
				t.Fatalf("the record ends at %d, which is no line break", end)
			}
		}
		for _, seed := range seeds {
			f.Add(uint8(i), []byte(seed))
		}
	}
	f.Fuzz(func(t *testing.T, variant uint8, message []byte) { checks[int(variant)%len(checks)](t, message) })
}

func FuzzJSON(f *testing.F) {
	fuzzFormats(f, []formatCase{
		{"json", allColumns, ""},
		{"json", allColumns, "ignore-parse-errors=true timestamp-format.standard=ISO-8601"},
		{"json", "a INT, b STRING", "fail-on-missing-field=true"},
	}, sampleRow, "["+sampleRow+",{}]", `{"A":1,"L":{"X":2}}{"a":""},`)
}

func FuzzCSV(f *testing.F) {
	fuzzFormats(f, []formatCase{
		{"csv", flatColumns, "null-literal="},
		{"csv", flatColumns, "ignore-parse-errors=true allow-comments=true"},
		{"csv", "a STRING, b STRING", `escape-character=\ field-delimiter=； quote-character='`},
	},
		`1,"a""b",1.5,2e3,2026-01-02 03:04:05.6,AQI=,2024-02-29,01:02:03,true,7,1;2,x;2026-01-02 03:04:05Z`,
		"'a\nb'；c\\；d\n")
}

func FuzzRaw(f *testing.F) {
	fuzzFormats(f, []formatCase{
		{"raw", "a STRING", ""},
		{"raw", "a BYTES", ""},
		{"raw", "a FLOAT", "endianness=little-endian"},
		{"raw", "a BIGINT", ""},
	}, "text", "12345678")
}

func FuzzEnvelopes(f *testing.F) {
	var variants []formatCase
	for _, name := range []string{"debezium-json", "canal-json", "maxwell-json", "ogg-json"} {
		variants = append(variants, formatCase{name, allColumns, ""}, formatCase{name, allColumns, lenient})
	}
	variants = append(variants,
		formatCase{"debezium-json", "a INT", "schema-include=true"},
		formatCase{"canal-json", "a INT", "table.include=t.*"})
	fuzzFormats(f, variants,
		`{"op":"u","op_type":"U","before":{"a":1},"after":`+sampleRow+`}`,
		`{"payload":{"op":"d","before":{"a":1}}}`,
		`{"type":"UPDATE","table":"t1","data":[`+sampleRow+`],"old":[{"a":"2"}]}`,
		`{"type":"update","data":{"g":"0000-00-00"},"old":{"b":null}}`)
}

// FuzzScanner compares the scanner with encoding/json. The scanner must accept each document that encoding/json
// accepts, and must read the same value from it.
func FuzzScanner(f *testing.F) {
	f.Add(sampleRow)
	f.Add(` [ {"a" : "\u00e9\n", "b": [1.5e3, -0, true, null]}, {} ] `)
	f.Fuzz(func(t *testing.T, document string) {
		var want, got any
		if json.Unmarshal([]byte(document), &want) != nil {
			return
		}
		// The two differ on purpose over invalid UTF-8, very deep nesting and halves of surrogate pairs.
		mayHaveSurrogate := strings.Contains(strings.ToLower(document), `\ud`)
		if !utf8.ValidString(document) || len(document) > nestingMax || mayHaveSurrogate {
			return
		}
		s := scanner{data: []byte(document)}
		compacted := s.compact([]byte{}, 0)
		if s.err != nil {
			t.Fatalf("valid JSON was rejected: %v", s.err)
		}
		if err := json.Unmarshal(compacted, &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %s, %v; want %v", compacted, err, want)
		}
	})
}

// FuzzFastPath checks that the fast path for JSON gives the same rows and errors as the general reader. Each message is
// decoded twice, so that the fast path can use the order of members and the minute that it has cached.
func FuzzFastPath(f *testing.F) {
	const columns = "a INT, b BIGINT, c DOUBLE, d DECIMAL(6, 2), e STRING, a_name_of_more_than_16_bytes TINYINT, " +
		"g TIMESTAMP(3), h TIMESTAMP_LTZ(6)"
	const usual = `{"a":-12,"b":123456789012,"c":-3.25,"d":1234.50,"e":"some words",` +
		`"a_name_of_more_than_16_bytes":7,"g":"2026-01-02 03:04:05.678","h":"2026-01-02 03:04:59Z"}`
	for _, edit := range []struct{ from, to string }{
		{"", ""},
		{":", ": "},
		{",", ", "},
		{"-12", "012"},
		{"-12", "2147483648"},
		{"-12", "1.5"},
		{"789012", "78901234567"},
		{"-3.25", "-0.0"},
		{"-3.25", "0.123456789"},
		{"-3.25", "1e3"},
		{"-3.25", "1."},
		{"1234.50", "12345.50"},
		{"1234.50", "9999.995"},
		{"1234.50", "7"},
		{"some", `\"é`},
		{"bytes", "bytez"},
		{"05.678", "60.678"},
		{"05.678", "05.6"},
		{"03:04:05.678", "24:00:00"},
		{"59Z", "59"},
		{"}", ","},
	} {
		f.Add([]byte(usual), []byte(strings.ReplaceAll(usual, edit.from, edit.to)))
	}
	f.Add([]byte(`{"g":"2026-01-02 24:00:00"}`), []byte(`{"g":"2026-01-02 24:00:01"}`))
	built, fields := buildFormat(f, "json", columns, "")
	f.Fuzz(func(t *testing.T, first, second []byte) {
		fast := built.NewDecoder(silentHooks)
		general := built.NewDecoder(silentHooks)
		for i := range fields {
			general.(*jsonDecoder).root.fast[i].parser = noFastParser
		}
		for _, message := range [][]byte{first, first, second, second} {
			got, err := decodeAll(fast, fields, message)
			want, wantErr := decodeAll(general, fields, message)
			if !slices.Equal(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) {
				t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
			}
		}
	})
}

// FuzzPeek checks that whenever a Peek is sure of a value, every decoded row that has the field has that value.
func FuzzPeek(f *testing.F) {
	var checks []func(*testing.T, []byte)
	for _, v := range []formatCase{
		{"json", "id INT, b STRING", ""},
		{"json", "id STRING", ""},
		{"json", "id TINYINT", "ignore-parse-errors=true"},
		{"debezium-json", "id BIGINT", ""},
	} {
		built, fields := buildFormat(f, v.format, v.columns, v.options)
		peek := built.Peek(fields[0])
		decoder := built.NewDecoder(silentHooks)
		checks = append(checks, func(t *testing.T, message []byte) {
			seen, sure := peek(message)
			_ = decoder.Decode(message, func(c *Change) error {
				for _, row := range [][]value.Value{c.Row, c.Before} {
					if sure && row != nil && row[0].Valid && row[0] != seen {
						t.Fatalf("the peek sees %v in %s, and a row has %v", seen, message, row[0])
					}
				}
				return nil
			})
		})
		for _, seed := range []string{
			`{"id":7}`,
			`{"x":{"id":1},"id": "k"}`,
			`[{"id":1},{"id":2}]`,
			`{"b":"\"id\":3,","\u0069d":4}`,
			`{"id" :5,"x":{"id":6}}`,
			`{"id":300}`,
			`{"id":1e2}`,
			`{"x":{"id":1},"ID":2}`,
			`{"id":1}{"Id" :2}`,
			`{"ID":2,"id":1}`,
			`{"op":"c","after":{"iD":1},"transaction":{"id":2}}`,
			`{"op":"u","before":{"id":1},"after":{"id":1},"source":{"txid":2}}`,
			`{"op":"u","before":{"id":1},"after":{"id":2}}`,
		} {
			f.Add(uint8(len(checks)-1), []byte(seed))
		}
	}
	f.Fuzz(func(t *testing.T, variant uint8, message []byte) { checks[int(variant)%len(checks)](t, message) })
}
