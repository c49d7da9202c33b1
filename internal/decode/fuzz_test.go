package decode

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"merger/internal/value"
)

const (
	flatColumns = "a INT, b STRING, c DECIMAL(30, 4), d DOUBLE, e TIMESTAMP(9), f BYTES, g DATE, h TIME, i BOOLEAN, j TINYINT, " +
		"k ARRAY<BIGINT>, l ROW<x STRING, y TIMESTAMP_LTZ(3)>"
	allColumns = flatColumns + ", m MAP<STRING, ARRAY<FLOAT>>"
	sampleRow  = `{"a":-1,"b":"é\n\ud83d\ude00","c":1.5e3,"d":"NaN","e":"2026-01-02 03:04:05.123456789","f":"AQI=","g":"2024-02-29",` +
		`"h":"01:02:03","i":true,"j":"7","k":[1,null],"l":{"x":{"p":[0.10]},"y":"2026-01-02 03:04:05Z"},"m":{"q":[1e-3]}}`
)

var quiet = Hooks{Ignored: func(error) {}, Control: func() {}}

// fuzz checks what holds for every format: rows are valid UTF-8 JSON, the message is left alone, and a decoder that has
// seen other messages answers as a new one does.
func fuzz(f *testing.F, variants [][3]string, seeds ...string) {
	checks := make([]func(*testing.T, []byte), len(variants))
	for i, v := range variants {
		built, fields := format(f, v[0], v[1], v[2])
		used := built.NewDecoder(quiet)
		checks[i] = func(t *testing.T, message []byte) {
			original := bytes.Clone(message)
			changes, err := decodeAll(used, fields, message)
			fresh, freshErr := decodeAll(built.NewDecoder(quiet), fields, message)
			if !slices.Equal(changes, fresh) || (err == nil) != (freshErr == nil) || !bytes.Equal(message, original) {
				t.Fatalf("a used decoder gives %q, %v, and a new one %q, %v", changes, err, fresh, freshErr)
			}
			for _, change := range changes {
				if !json.Valid([]byte(change[2:])) || !utf8.ValidString(change) {
					t.Fatalf("the row is not JSON: %q", change)
				}
			}
			if err != nil && strings.Contains(v[2], "ignore-parse-errors") {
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
	fuzz(f, [][3]string{
		{"json", allColumns, ""}, {"json", allColumns, "ignore-parse-errors=true timestamp-format.standard=ISO-8601"},
		{"json", "a INT, b STRING", "fail-on-missing-field=true"},
	}, sampleRow, "["+sampleRow+",{}]", `{"A":1,"L":{"X":2}}{"a":""},`)
}

func FuzzCSV(f *testing.F) {
	fuzz(f, [][3]string{
		{"csv", flatColumns, "null-literal="}, {"csv", flatColumns, "ignore-parse-errors=true allow-comments=true"},
		{"csv", "a STRING, b STRING", `escape-character=\ field-delimiter=； quote-character='`},
	}, `1,"a""b",1.5,2e3,2026-01-02 03:04:05.6,AQI=,2024-02-29,01:02:03,true,7,1;2,x;2026-01-02 03:04:05Z`, "'a\nb'；c\\；d\n")
}

func FuzzRaw(f *testing.F) {
	fuzz(f, [][3]string{{"raw", "a STRING", ""}, {"raw", "a BYTES", ""}, {"raw", "a FLOAT", "endianness=little-endian"}, {"raw", "a BIGINT", ""}},
		"text", "12345678")
}

func FuzzEnvelopes(f *testing.F) {
	var variants [][3]string
	for _, name := range []string{"debezium-json", "canal-json", "maxwell-json", "ogg-json"} {
		variants = append(variants, [3]string{name, allColumns, ""}, [3]string{name, allColumns, "ignore-parse-errors=true"})
	}
	fuzz(f, append(variants, [3]string{"debezium-json", "a INT", "schema-include=true"}, [3]string{"canal-json", "a INT", "table.include=t.*"}),
		`{"op":"u","op_type":"U","before":{"a":1},"after":`+sampleRow+`}`, `{"payload":{"op":"d","before":{"a":1}}}`,
		`{"type":"UPDATE","table":"t1","data":[`+sampleRow+`],"old":[{"a":"2"}]}`, `{"type":"update","data":{"g":"0000-00-00"},"old":{"b":null}}`)
}

// FuzzPath also holds the scanner against the standard library: what that accepts, the scanner reads alike.
func FuzzPath(f *testing.F) {
	f.Add("lax $.l.x['p'][0]", sampleRow)
	f.Add("$[*].*", "["+sampleRow+"]")
	whole, _ := ParsePath("$")
	f.Fuzz(func(t *testing.T, text, document string) {
		if path, err := ParsePath(text); err == nil {
			found, _ := path.Find(document)
			for _, match := range found {
				if !json.Valid([]byte(match.JSON())) {
					t.Fatalf("the match is not JSON: %q", match.JSON())
				}
			}
		}
		var want, got any
		if json.Unmarshal([]byte(document), &want) != nil || !utf8.ValidString(document) || len(document) > nestingMax ||
			strings.Contains(strings.ToLower(document), `\ud`) {
			return
		}
		found, err := whole.Find(document)
		if err != nil || json.Unmarshal([]byte(found[0].JSON()), &got) != nil {
			t.Fatalf("valid JSON was refused: %v", err)
		}
		a, _ := json.Marshal(got)
		if b, _ := json.Marshal(want); !bytes.Equal(a, b) {
			t.Fatalf("got %s, want %s", a, b)
		}
	})
}

// FuzzQuick holds the short way against the general one. Two messages in a row let it use what it remembers.
func FuzzQuick(f *testing.F) {
	const columns = "a INT, b BIGINT, c DOUBLE, d DECIMAL(6, 2), e STRING, a_name_of_more_than_16_bytes TINYINT, g TIMESTAMP(3), h TIMESTAMP_LTZ(6)"
	const usual = `{"a":-12,"b":123456789012,"c":-3.25,"d":1234.50,"e":"some words","a_name_of_more_than_16_bytes":7,` +
		`"g":"2026-01-02 03:04:05.678","h":"2026-01-02 03:04:59Z"}`
	for _, change := range [][2]string{
		{"", ""}, {":", ": "}, {",", ", "}, {"-12", "012"}, {"-12", "2147483648"}, {"-12", "1.5"}, {"789012", "78901234567"}, {"-3.25", "-0.0"},
		{"-3.25", "0.123456789"}, {"-3.25", "1e3"}, {"-3.25", "1."}, {"1234.50", "12345.50"}, {"1234.50", "9999.995"}, {"1234.50", "7"},
		{"some", `\"é`}, {"bytes", "bytez"}, {"05.678", "60.678"}, {"05.678", "05.6"}, {"03:04:05.678", "24:00:00"}, {"59Z", "59"}, {"}", ","},
	} {
		f.Add([]byte(usual), []byte(strings.ReplaceAll(usual, change[0], change[1])))
	}
	f.Add([]byte(`{"g":"2026-01-02 24:00:00"}`), []byte(`{"g":"2026-01-02 24:00:01"}`))
	built, fields := format(f, "json", columns, "")
	f.Fuzz(func(t *testing.T, first, second []byte) {
		quick := built.NewDecoder(quiet)
		general := built.NewDecoder(quiet)
		for i := range fields {
			general.(*jsonDecoder).root.quick[i].shortcut = noShortcut
		}
		for _, message := range [][]byte{first, first, second, second} {
			got, err := decodeAll(quick, fields, message)
			if want, wantErr := decodeAll(general, fields, message); !slices.Equal(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) {
				t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
			}
		}
	})
}

// FuzzPeek holds that a value of which a peek is sure is that of every row that has one.
func FuzzPeek(f *testing.F) {
	var checks []func(*testing.T, []byte)
	for _, v := range [][3]string{
		{"json", "id INT, b STRING", ""}, {"json", "id STRING", ""}, {"json", "id TINYINT", "ignore-parse-errors=true"}, {"debezium-json", "id BIGINT", ""},
	} {
		built, fields := format(f, v[0], v[1], v[2])
		peek := built.Peek(fields[0])
		decoder := built.NewDecoder(quiet)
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
			`{"id":7}`, `{"x":{"id":1},"id": "k"}`, `[{"id":1},{"id":2}]`, `{"b":"\"id\":3,","\u0069d":4}`, `{"id" :5,"x":{"id":6}}`, `{"id":300}`, `{"id":1e2}`,
			`{"x":{"id":1},"ID":2}`, `{"id":1}{"Id" :2}`, `{"ID":2,"id":1}`, `{"op":"c","after":{"iD":1},"transaction":{"id":2}}`,
			`{"op":"u","before":{"id":1},"after":{"id":1},"source":{"txid":2}}`, `{"op":"u","before":{"id":1},"after":{"id":2}}`,
		} {
			f.Add(uint8(len(checks)-1), []byte(seed))
		}
	}
	f.Fuzz(func(t *testing.T, variant uint8, message []byte) { checks[int(variant)%len(checks)](t, message) })
}
