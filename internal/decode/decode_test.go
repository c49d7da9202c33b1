package decode

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"merger/internal/base/option"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// buildFormat builds a format for a test. columns is a column list in SQL, and options is "key=value" words separated
// by spaces.
func buildFormat(tb testing.TB, name, columns, options string) (*Format, schema.Fields) {
	tb.Helper()
	statements, err := sql.Parse("", "CREATE TABLE t ("+columns+")", nil)
	if err != nil {
		tb.Fatal(err)
	}
	var fields schema.Fields
	for _, c := range statements[0].(*sql.Create).Columns {
		fields = append(fields, schema.Field{Name: c.Name, Type: c.Type})
	}
	values := map[string]string{"format": name}
	for word := range strings.FieldsSeq(options) {
		key, text, _ := strings.Cut(word, "=")
		values[name+"."+key] = text
	}
	r := option.NewReader(values)
	f := NewFormat(r, "format", "", Spec{Fields: fields})
	if r.Err() != nil {
		tb.Fatal(r.Err())
	}
	return f, fields
}

// decodeAll decodes a message, and returns each change as its kind (+I, +U or -D) followed by its row in JSON. An
// update's old row comes first, with the kind -U.
func decodeAll(d Decoder, fields schema.Fields, message []byte) (changes []string, err error) {
	err = d.Decode(message, func(c *Change) error {
		if c.Before != nil {
			changes = append(changes, "-U"+string(value.AppendObject(nil, fields, c.Before)))
		}
		changes = append(changes, c.Kind.String()+string(value.AppendObject(nil, fields, c.Row)))
		return nil
	})
	return changes, err
}

const lenient = "ignore-parse-errors=true"

// messageCase is a message for a format with the given columns and options. want is as checkOutcome takes it.
type messageCase struct{ format, columns, options, message, want string }

// formatCase holds the arguments of buildFormat.
type formatCase struct{ format, columns, options string }

func checkMessages(t *testing.T, cases []messageCase) {
	t.Helper()
	for _, c := range cases {
		f, fields := buildFormat(t, c.format, c.columns, c.options)
		changes, err := decodeAll(f.NewDecoder(silentHooks), fields, []byte(c.message))
		checkOutcome(t, fmt.Sprintf("%s %.200s", c.format, c.message), changes, err, c.want)
	}
}

// checkOutcome compares the result of decodeAll with want. If want is empty or starts with + or -, it lists the
// expected changes, separated by spaces. Otherwise it is a part of the expected error.
func checkOutcome(t *testing.T, what string, changes []string, err error, want string) {
	t.Helper()
	got := strings.Join(changes, " ")
	if wantsChanges := want == "" || want[0] == '+' || want[0] == '-'; wantsChanges {
		if got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", what, got, err, want)
		}
		return
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %s, %v; want the error %s", what, got, err, want)
	}
}

func TestFormats(t *testing.T) {
	checkMessages(t, []messageCase{
		{"json", "a STRING", "", `{"a":1.50}`, `+I{"a":"1.50"}`},
		{"json", "a STRING", "", `{"a":{"b": [1.50, "\u00e9"]}}`, `+I{"a":"{\"b\":[1.50,\"é\"]}"}`},
		{"json", "a BIGINT", "", `[{"a":9007199254740993},{"a":" 7 "},{"a":-1.0}]`,
			`+I{"a":9007199254740993} +I{"a":7} +I{"a":-1}`},
		{"json", "a INT", "", `{"a":1,"A":2,"a":3}`, `+I{"a":3}`},
		{"json", "a INT", "", `{"a":2147483648}`, `field a: cannot read "2147483648" as INT`},
		{"json", "a DECIMAL(4, 2)", "", `[{"a":1.005},{"a":99}]`, `+I{"a":"1.01"} +I{"a":"99.00"}`},
		{"json", "a BOOLEAN", "", `[{"a":"TRUE"},{"a":1}]`, `+I{"a":true} +I{"a":true}`},
		{"json", "a DATE", "", `{"a":"soon"}`, `field a: cannot read "soon" as DATE`},
		{"json", "a TIMESTAMP(3)", "", `{"a":"2026-02-30 01:02:03.4"}`, "no such day"},
		{"json", "a TIMESTAMP(3)", "", `{"a":1767225600000}`, "TO_TIMESTAMP_LTZ"},
		{"json", "a TIMESTAMP_LTZ(0)", "timestamp-format.standard=ISO-8601", `{"a":"2026-01-02T03:04Z"}`,
			`+I{"a":"2026-01-02T03:04:00Z"}`},
		{"json", "a ROW<b ARRAY<INT>>", "", `{"a":{"b":[1,"x"]}}`, `field a.b[2]: cannot read "x"`},
		{"json", "a ROW<b ARRAY<INT>>", lenient, `{"a":{"b":[1,"x"]}}`, `+I{"a":{"b":[1,null]}}`},
		{"json", "a INT", lenient, `{"a":1`, ""},
		{"json", "a INT", "fail-on-missing-field=true", `{}`, "field a: it is missing"},
		{"json", "a INT", "", `{"b":` + strings.Repeat("[", 1e6), "at most 1000 levels"},
		{"csv", "a INT, b STRING, c ARRAY<INT>", "", ` 1 ,"x,""y""",1;2`, `+I{"a":1,"b":"x,\"y\"","c":[1,2]}`},
		{"csv", "a INT, b STRING", "", `1,x,`, `+I{"a":1,"b":"x"}`},
		{"raw", "a SMALLINT", "endianness=little-endian", "\xfe\xff", `+I{"a":-2}`},
		{"raw", "a STRING", "", "\xff", "declare the column as BYTES"},
		{"debezium-json", "a INT", "", `{"op":"u","after":{"a":2},"before":{"a":1}}`, `-U{"a":1} +U{"a":2}`},
		{"debezium-json", "a INT", "", `{"schema":{},"payload":{"op":"c"}}`, `no "after" row`},
		{"debezium-json", "a INT", "", `{"op":"x"}`, "no change to one row"},
		{"maxwell-json", "a INT, b INT", "", `{"type":"update","data":{"a":1,"b":3},"old":{"b":null}}`,
			`-U{"a":1,"b":null} +U{"a":1,"b":3}`},
		{"canal-json", "a INT", "", `{"type":"DELETE","data":[{"a":"1"},{"a":"2"}]}`, `-D{"a":1} -D{"a":2}`},
		{"canal-json", "a INT", "", `{"type":"ALTER","data":null}`, ""},
		{"ogg-json", "a INT", "", `{"op_type":"D","before":{"a":1}}`, `-D{"a":1}`},
	})
}

func TestAQuoteThatIsAlsoTheEscapeEndsItsLine(t *testing.T) {
	f, _ := buildFormat(t, "csv", "a INT, b STRING", `escape-character="`)
	if end := f.Frame([]byte("1,\"a\"\"\n\"\n2,\"b\"\n"), '\n'); end != 8 {
		t.Error("the first record ends at ", end)
	}
}

const (
	benchColumns = "id BIGINT, seq BIGINT, qty INT, score DOUBLE, amount DECIMAL(12, 2), status STRING, " +
		"token STRING, seen TIMESTAMP(3)"
	benchMessage = `{"id":1234567,"seq":16000246,"qty":417,"score":12.345,"amount":99999.05,"status":"shipped",` +
		`"token":"0123456789abcdef","seen":"2026-01-01 04:26:40.246"}`
)

// BenchmarkJSON compares this package's scanner with encoding/json. The difference is why the scanner exists.
func BenchmarkJSON(b *testing.B) {
	message := []byte(benchMessage)
	b.Run("scanner", func(b *testing.B) {
		f, _ := buildFormat(b, "json", benchColumns, "")
		d := f.NewDecoder(silentHooks)
		for b.Loop() {
			if err := d.Decode(message, func(*Change) error { return nil }); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("encoding-json", func(b *testing.B) {
		var event struct {
			ID, Seq, Qty        int64
			Score               float64
			Amount              json.Number
			Status, Token, Seen string
		}
		for b.Loop() {
			if err := json.Unmarshal(message, &event); err != nil {
				b.Fatal(err)
			}
		}
	})
}
