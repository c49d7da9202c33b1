package decode

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"merger/internal/base/option"
	"merger/internal/decode/registry"
	"merger/internal/value"
	"merger/schema"
)

// oneSchema is a fake registry with a single schema, which has the id 1 and the GUID of all zeros.
type oneSchema struct {
	text     string
	requests int
}

func (s *oneSchema) Schema(id int) (string, error) {
	s.requests++
	if id != 1 {
		return "", registry.ErrUnknown
	}
	return s.text, nil
}

func (s *oneSchema) SchemaByGUID(guid string) (string, error) {
	if guid != "00000000-0000-0000-0000-000000000000" {
		return "", registry.ErrUnknown
	}
	return s.Schema(1)
}

func columnsOf(tb testing.TB, columns string) schema.Fields {
	_, fields := buildFormat(tb, "json", columns, "")
	return fields
}

// avroMessage builds a message in Confluent's wire format for the schema with the id 1. It encodes an int as Avro's
// long, a string with its length, and a []byte as it is. Tests write the index of a union's branch and the count of an
// array's block as ints.
func avroMessage(values ...any) []byte {
	message := []byte{0, 0, 0, 0, 1}
	for _, v := range values {
		switch v := v.(type) {
		case int:
			message = binary.AppendVarint(message, int64(v))
		case string:
			message = append(binary.AppendVarint(message, int64(len(v))), v...)
		case float32:
			message = binary.LittleEndian.AppendUint32(message, math.Float32bits(v))
		case float64:
			message = binary.LittleEndian.AppendUint64(message, math.Float64bits(v))
		case []byte:
			message = append(message, v...)
		}
	}
	return message
}

// avroRecordOf returns the schema of a record. fields alternates between a field's name and the JSON of its type, which
// may be followed by further attributes such as a default.
func avroRecordOf(name string, fields ...string) string {
	var texts []string
	for i := 0; i < len(fields); i += 2 {
		texts = append(texts, fmt.Sprintf(`{"name":%q,"type":%s}`, fields[i], fields[i+1]))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(texts, ","))
}

// newAvroFor builds the avro-confluent format for a writer schema and a reader schema, which may be "".
func newAvroFor(writer, reader string, spec Spec) (*Format, error) {
	options := map[string]string{}
	if reader != "" {
		options["schema"] = reader
	}
	r := option.NewReader(options)
	return newAvroFrom(&oneSchema{text: writer}, r, spec), r.Err()
}

func decodeAvro(t *testing.T, writer, reader, columns string, message []byte) ([]string, error) {
	t.Helper()
	fields := columnsOf(t, columns)
	f, err := newAvroFor(writer, reader, Spec{Fields: fields})
	if err != nil {
		return nil, err
	}
	return decodeAll(f.NewDecoder(silentHooks), fields, message)
}

func TestAvroTypesFillColumns(t *testing.T) {
	logical := func(kind, name string) string { return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, kind, name) }
	const money = `{"type":"bytes","logicalType":"decimal","scale":2}`
	const scaled = `{"type":"record","name":"v","connect.name":"io.debezium.data.VariableScaleDecimal",` +
		`"fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`
	list := avroRecordOf("list", "n", `"int"`, "next", `["null","list"]`)
	for _, c := range []struct {
		avro, column string
		data         []any
		want         string
	}{
		{`"bytes"`, "STRING", []any{"hello"}, `"hello"`},
		{`"bytes"`, "STRING", []any{"\xff"}, "not UTF-8"},
		{`"string"`, "BYTES", []any{"abcd"}, `"YWJjZA=="`},
		{`"string"`, "DATE", []any{"2026-01-31"}, `"2026-01-31"`},
		{`"string"`, "INT", []any{""}, "null"},
		{`"long"`, "TIMESTAMP(3)", []any{1500}, `"1970-01-01T00:00:01.500"`},
		{`"long"`, "TIMESTAMP(6)", []any{1500}, "cannot tell the unit of 1500"},
		{`"int"`, "DATE", []any{1}, `"1970-01-02"`},
		{`"int"`, "TIME(3)", []any{1}, `"00:00:00.001"`},
		{`"long"`, "INT", []any{1 << 32}, `field a: cannot read "4294967296" as INT`},
		{`"int"`, "DECIMAL(4, 2)", []any{100}, `cannot read "100" as DECIMAL(4, 2)`},
		{`"int"`, "BOOLEAN", []any{1}, "true"},
		{`"int"`, "BYTES", []any{1}, "cannot read Avro's int as BYTES"},
		{`"float"`, "DOUBLE", []any{float32(0.5)}, "0.5"},
		{`"float"`, "STRING", []any{float32(0.1)}, `"0.1"`},
		{`"double"`, "FLOAT", []any{1e40}, `"1.0E40" as FLOAT`},
		{`"double"`, "INT", []any{2.9}, `"2.9" as INT`},
		{`"double"`, "BIGINT", []any{float64(1 << 62)}, "4611686018427387904"},
		{money, "DECIMAL(6, 3)", []any{"\x04\xd2"}, `"12.340"`},
		{money, "DECIMAL(3, 2)", []any{"\x04\xd2"}, `"12.34" as DECIMAL(3, 2)`},
		{money, "STRING", []any{"\xfb\x2e"}, `"-12.34"`},
		{`"bytes"`, "DECIMAL(6, 2)", []any{"\x04\xd2"}, "cannot read Avro's bytes"},
		{scaled, "DOUBLE", []any{3, "\x04\xd2"}, "1.234"},
		{logical("bytes", "big-decimal"), "STRING", []any{"\x04\x04\xd2\x02"}, `"123.4"`},
		{logical("long", "local-timestamp-nanos"), "TIMESTAMP(9)", []any{-1}, `"1969-12-31T23:59:59.999999999"`},
		{logical("long", "timestamp-millis"), "TIMESTAMP(3)", []any{math.MaxInt64}, "is no TIMESTAMP(3)"},
		{logical("long", "timestamp-micros"), "BIGINT", []any{7}, "7"},
		{`{"type":"fixed","name":"u","size":16,"logicalType":"uuid"}`, "STRING", []any{[]byte("0123456789abcdef")},
			`"30313233-3435-3637-3839-616263646566"`},
		{`["null","int","string"]`, "STRING", []any{1, 5}, `"5"`},
		{`["int",{"type":"array","items":"int"}]`, "INT", []any{0, 5}, "5"},
		{`{"type":"array","items":"int"}`, "ARRAY<BIGINT>", []any{-2, 2, 7, 8, 1, 9, 0}, "[7,8,9]"},
		{`{"type":"array","items":"int"}`, "ARRAY<TINYINT>", []any{2, 7, 300, 0}, "field a[2]: cannot read"},
		{`{"type":"map","values":"int"}`, "MAP<STRING, INT>", []any{2, "y", 1, "x", 2, 0}, `{"x":2,"y":1}`},
		{`{"type":"map","values":"int"}`, "ROW<x INT>", []any{2, "y", 1, "X", 2, 0}, `{"x":2}`},
		{avroRecordOf("p", "x", `"int"`), "MAP<STRING, INT>", []any{4}, `{"x":4}`},
		{list, "ROW<N INT, `next` ROW<n INT>>", []any{1, 1, 2, 1, 3, 0}, `{"N":1,"next":{"n":2}}`},
		{list, "STRING", []any{1, 1, 2, 0}, `"{\"n\":1,\"next\":{\"n\":2,\"next\":null}}"`},
	} {
		changes, err := decodeAvro(t, avroRecordOf("r", "a", c.avro), "", "a "+c.column, avroMessage(c.data...))
		if json.Valid([]byte(c.want)) {
			c.want = `+I{"a":` + c.want + "}"
		}
		checkOutcome(t, c.avro+" as "+c.column, changes, err, c.want)
	}
}

func TestAvroNames(t *testing.T) {
	amount := func(name string, scale int) string {
		return fmt.Sprintf(`{"type":"fixed","name":%q,"size":2,"logicalType":"decimal","precision":4,"scale":%d}`, name,
			scale)
	}
	other := avroRecordOf("fx.Quote", "rate", amount("Amount", 4), "own", `"Amount"`, "price", `"shop-1.2024.Amount"`)
	writer := avroRecordOf("shop-1.2024.Order", "größe", amount("Amount", 2), "quote", other, "total", `"Amount"`)
	digits := []byte("\x04\xd2")
	changes, err := decodeAvro(t, writer, "", "größe STRING, quote ROW<own STRING, price STRING>, total DECIMAL(6, 2)",
		avroMessage(digits, digits, digits, digits, digits))
	checkOutcome(t, "namespaces", changes, err,
		`+I{"größe":"12.34","quote":{"own":"0.1234","price":"12.34"},"total":"12.34"}`)
}

func TestAvroObeysTheReadersSchema(t *testing.T) {
	enum := func(symbols string) string { return `{"type":"enum","name":"e","symbols":` + symbols + "}" }
	one := func(attributes string) string { return avroRecordOf("r", "a", attributes) }
	for _, c := range []struct {
		writer, reader, columns string
		data                    []any
		want                    string
	}{
		{
			avroRecordOf("w", "gone", `"int"`, "cust", `"string"`),
			avroRecordOf("r", "customer", `"string","aliases":["cust"]`, "status", `"string","default":"NEW"`),
			"customer STRING, status STRING", []any{1, "ann"}, `+I{"customer":"ann","status":"NEW"}`,
		},
		{
			one(`"int"`),
			avroRecordOf("r", "a", `["null","double"]`, "b",
				`{"type":"map","values":["null","bytes"]},"default":{"k":"\u00ff"}`,
				"c", avroRecordOf("c", "d", `"long","default":7`)+`,"default":{}`, "e",
				`["null","int"],"default":null`),
			"a DOUBLE, b MAP<STRING, BYTES>, c ROW<d INT>, e INT", []any{1},
			`+I{"a":1.0,"b":{"k":"/w=="},"c":{"d":7},"e":null}`,
		},
		{one(`"long"`), one(`{"type":"long","logicalType":"timestamp-micros"}`), "a TIMESTAMP(6)", []any{1},
			`+I{"a":"1970-01-01T00:00:00.000001"}`},
		{one(enum(`["A","B"]`)), one(enum(`["B","X"],"default":"X"`)), "a STRING", []any{0}, `+I{"a":"X"}`},
		{one(enum(`["A","B"]`)), one(enum(`["B"]`)), "a STRING", []any{1}, `+I{"a":"B"}`},
		{one(enum(`["A","B"]`)), one(enum(`["B"]`)), "a STRING", []any{0}, `neither the symbol "A" nor a default`},
		{one(`["null","int"]`), one(`"long"`), "a INT", []any{1, 2}, `+I{"a":2}`},
		{one(`["null","int"]`), one(`"long"`), "a INT", []any{0}, "field a: the writer's null does not match"},
		{one(`"long"`), one(`"int"`), "a INT", []any{1}, "cannot be read as the format's 'schema': field a"},
		{avroRecordOf("r", "b", `"int"`), one(`"int"`), "a INT", []any{1}, "gives it no default"},
		{one(`"int"`), one(`"int"`), "a INT, b INT", []any{1}, "has no field for the column b"},
		{one(`"int"`), `{"type":"rekord"}`, "a INT", []any{1}, "is no Avro schema"},
		{one(`"int"`), "", "b INT", []any{1}, "none of the declared fields"},
		{avroRecordOf("r", "Ab", `"int"`, "AB", `"int"`), "", "ab INT", []any{1, 2}, "ambiguous"},
		{`["null",` + one(`"int"`) + "]", `["null",` + one(`"int"`) + "]", "a INT", []any{1, 2}, `+I{"a":2}`},
		{`{"type":"array","items":` + one(`"int"`) + "}", "", "a INT", []any{2, 5, 6, 0}, `+I{"a":5} +I{"a":6}`},
		{`"string"`, "", "a STRING", []any{"x"}, "only a record has fields"},
	} {
		changes, err := decodeAvro(t, c.writer, c.reader, c.columns, avroMessage(c.data...))
		checkOutcome(t, c.writer+" as "+c.reader, changes, err, c.want)
	}
}

func TestDamagedAvroIsBounded(t *testing.T) {
	doubling := avroRecordOf("r0")
	for i := 1; i < 60; i++ {
		doubling = avroRecordOf(fmt.Sprint("r", i), "x", doubling, "y", fmt.Sprintf(`"r%d"`, i-1))
	}
	for _, c := range []struct {
		avro string
		data []any
		want string
	}{
		{`{"type":"array","items":"null"}`, []any{1 << 40}, "more items than the message can hold"},
		{`{"type":"array","items":"null"}`, []any{math.MinInt64, 0}, "more items than the message can hold"},
		{`"string"`, []any{1 << 40}, "ends too early"},
		{`"string"`, []any{-1}, "a length is damaged"},
		{`["null","int"]`, []any{2}, "a branch or a symbol"},
		{`"int"`, []any{1, 1}, "1 bytes are left"},
		{avroRecordOf("loop", "x", `"loop"`), nil, "levels of nesting"},
		{doubling, nil, "more records than the message can hold"},
	} {
		// The first column list reads the damaged value as text, and the second skips it.
		for _, columns := range []string{"a STRING", "id INT"} {
			writer := avroRecordOf("r", "id", `"int"`, "a", c.avro)
			changes, err := decodeAvro(t, writer, "", columns, avroMessage(append([]any{1}, c.data...)...))
			checkOutcome(t, fmt.Sprintf("%.60s into %s", c.avro, columns), changes, err, c.want)
		}
	}
}

func TestASchemaThatCannotBeReadStopsTheJob(t *testing.T) {
	schemas := &oneSchema{text: `{"type":"record"}`}
	f := newAvroFrom(schemas, option.NewReader(map[string]string{"ignore-parse-errors": "true"}), Spec{})
	for range 3 {
		if _, err := decodeAll(f.NewDecoder(silentHooks), nil, avroMessage()); !errors.As(err, new(Fatal)) {
			t.Errorf("the error is %v", err)
		}
	}
	if schemas.requests != 1 {
		t.Errorf("the registry was asked %d times", schemas.requests)
	}
}

func TestASchemasIDInAHeader(t *testing.T) {
	fields := columnsOf(t, "a INT")
	f, _ := newAvroFor(avroRecordOf("r", "a", `"int"`), "", Spec{Fields: fields})
	decoder := f.NewDecoder(silentHooks)
	for header, want := range map[string]string{
		"\x00\x00\x00\x00\x01":              `+I{"a":0}`,
		"\x01" + strings.Repeat("\x00", 16): `+I{"a":0}`,
		"1":                                 "the header __value_schema_id",
	} {
		decoder.(SchemaHeaderReader).UseSchemaHeader("__value_schema_id", []byte(header))
		changes, err := decodeAll(decoder, fields, []byte{0})
		checkOutcome(t, fmt.Sprintf("the header %q", header), changes, err, want)
	}
}

func TestAvroTellsANullFromAnAbsentField(t *testing.T) {
	const nullable = `["null","int"],"default":null`
	spec := Spec{Fields: columnsOf(t, "a INT, b INT"), MarkNulls: true}
	f, _ := newAvroFor(avroRecordOf("r", "a", nullable), avroRecordOf("r", "a", nullable, "b", nullable), spec)
	var row []value.Value
	err := f.NewDecoder(silentHooks).Decode(avroMessage(0), func(c *Change) error {
		row = c.Row
		return nil
	})
	if err != nil || row[0] != value.Cleared || row[1].Given() {
		t.Errorf("the row is %v, %v", row, err)
	}
}

func TestDebeziumAvroEnvelope(t *testing.T) {
	row := avroRecordOf("pg-main.public.Value", "id", `"int"`, "cust", `["string","null"],"default":"new"`,
		"due", `{"type":"int","connect.name":"io.debezium.time.Date"}`)
	origin := avroRecordOf("Source", "connector", `"string"`, "table", `"string"`, "lsn", `["null","long"]`)
	writer := avroRecordOf("pg-main.public.Envelope", "before", `["null",`+row+"]", "after", `["null","Value"]`,
		"source", origin, "op", `"string"`, "ts_ms", `["null","long"]`)
	reader := avroRecordOf("e", "after",
		avroRecordOf("v", "id", `"long"`, "customer", `"string","aliases":["cust"]`, "due", `"int"`))
	fields := columnsOf(t, "id INT, customer STRING, due DATE")
	spec := Spec{Fields: fields, Metadata: []string{"source.position", "ingestion-timestamp"}}
	options := option.NewReader(map[string]string{"schema": reader})
	decoder := newDebeziumAvroFrom(&oneSchema{text: writer}, options, spec).NewDecoder(silentHooks)

	const unavailable = "__debezium_unavailable_value"
	var got []string
	describe := func(c *Change) error {
		got = append(got,
			fmt.Sprint(c.Kind, string(value.AppendObject(nil, fields, c.Row)), " ", c.Meta[0].N, c.Meta[1].N,
				c.Unchanged, c.OldRowMayBeFake))
		return nil
	}
	// Each message holds the fields before, after, source, op and ts_ms. A nullable value starts with its union's
	// index.
	err := errors.Join(
		decoder.Decode(avroMessage(0, 1, 1, 0, "ann", 2146033979, "postgresql", "orders", 1, 70, "c", 1, 5), describe),
		decoder.Decode(avroMessage(0, 1, 1, 0, unavailable, 0, "postgresql", "orders", 1, 80, "u", 0), describe),
		decoder.Decode(avroMessage(1, 1, 0, "new", 0, 0, "postgresql", "orders", 1, 90, "d", 0), describe),
	)
	checkOutcome(t, "three changes", got, err, `+I{"id":1,"customer":"ann","due":"9999-12-31"} 70 5 false false `+
		`+U{"id":1,"customer":null,"due":"1970-01-01"} 80 0 true false `+
		`-D{"id":1,"customer":"new","due":"1970-01-01"} 90 0 false true`)
	err = decoder.Decode(avroMessage(0, 1, 1, 1, 0, "postgresql", "users", 1, 99, "c", 0), describe)
	checkOutcome(t, "another table", nil, err, "two tables, orders and users")
}
