package decode

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"merger/internal/value"
	"merger/schema"
)

// messageWithSchema returns a Debezium insert, wrapped with its schema, whose row has the one field "a". attributes is
// the JSON that describes the field in the schema, and payload is the field's value.
func messageWithSchema(attributes, payload string) string {
	row := `{"type":"struct","field":"after","fields":[{"field":"a",` + attributes + `}]}`
	return `{"schema":{"type":"struct","fields":[` + row + `]},"payload":{"op":"c","after":{"a":` + payload + `}}}`
}

func TestDebeziumEncodings(t *testing.T) {
	logical := func(name string) string { return `"type":"int64","name":"io.debezium.time.` + name + `"` }
	const decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	for _, c := range []struct {
		columnType string
		// encoding is the field's attributes in the message's schema if it starts with a quote. Otherwise it is the
		// value of the option 'field.a', or empty for neither.
		encoding string
		payload  string
		// want is the column's value in JSON, or a part of the error.
		want string
	}{
		{"DATE", "", "-1", `"1969-12-31"`},
		{"DATE", "", `"soon"`, `cannot read "soon"`},
		{"TIMESTAMP(0)", logical("Date"), "1", `"1970-01-02T00:00:00"`},
		{"TIMESTAMP(9)", logical("NanoTimestamp"), "-1", `"1969-12-31T23:59:59.999999999"`},
		{"BIGINT", logical("MicroTimestamp"), "5", "5"},
		{"TIMESTAMP(3)", logical("MicroTimestamp"), "9223372036825200001", "stands for a TIMESTAMP(6)"},
		{"DATE", logical("Timestamp"), "1", "is no DATE"},
		{"TIME(3)", logical("MicroTime"), "3600001000", `"01:00:00.001"`},
		{"TIME(0)", logical("ZonedTime"), `"08:00:00+09:00"`, `"23:00:00"`},
		{"TIMESTAMP(3)", "", "1", "'debezium-json.field.<name>' = 'Timestamp'"},
		{"TIMESTAMP(6)", "MicroTimestamp", "1", `"1970-01-01T00:00:00.000001"`},
		{"TIMESTAMP_LTZ(0)", "", `"2026-01-31T08:00:00+08:00"`, `"2026-01-31T00:00:00Z"`},
		{"TIME(0)", "", "1", "MicroTime"},
		{"DECIMAL(10, 2)", "", `"BNI="`, "Decimal(<its scale"},
		{"DECIMAL(10, 2)", "", `"1234"`, "Decimal(<its scale"},
		{"DECIMAL(10, 2)", "text", `"1234"`, `"1234.00"`},
		{"DECIMAL(10, 2)", "", `"1.25"`, `"1.25"`},
		{"DECIMAL(10, 3)", "Decimal(2)", `"+y4="`, `"-12.340"`},
		{"DECIMAL(3, 2)", decimal, `"BNI="`, "is no DECIMAL(3, 2)"},
		{"DOUBLE", decimal, `"BNI="`, "12.34"},
		{"INT", decimal, `"ZA=="`, "1"},
		{"INT", decimal, `"BNI="`, "is no INT"},
		{"STRING", decimal, `"BNI="`, `"12.34"`},
		{"DECIMAL(38, 2)", decimal, `"/wAAAAAAAAAAAA=="`, `"-47223664828696452136.96"`},
		{"DECIMAL(5, 1)", "", `{"scale":3,"value":"Bdw="}`, `"1.5"`},
		{"DECIMAL(20, 0)", "unsigned", "-1", `"18446744073709551615"`},
		{"BIGINT", "unsigned", "-1", "is no BIGINT"},
		{"STRING", decimal, `"/w=="`, `"-0.01"`},
		{"STRING", decimal, `"AQAAAAAAAAAAAAAAAAAAAAAA"`, `"871122859317602466466238995025326621327.36"`},
		{"STRING", "unsigned", "-1", `"18446744073709551615"`},
		{"DECIMAL(6, 2)", "", "12345.67", `cannot read "12345.67" as DECIMAL(6, 2)`},
		{"DECIMAL(6, 2)", "", `"12345.67"`, `cannot read "12345.67" as DECIMAL(6, 2)`},
		{"FLOAT", "", `{"scale":-40,"value":"AQ=="}`, "cannot read"},
		{"BOOLEAN", `"type":"int16"`, "1", "true"},
		{"BOOLEAN", `"type":"int16"`, "2", `cannot read "2" as BOOLEAN`},
		{"TIME(6)", logical("MicroTime"), "1", "holds only milliseconds"},
		{"TIME(3)", logical("MicroTime"), "86400000000", "within one day"},
		{"DATE", "", "20260131", "stands for a DATE"},
		{"DATE", "", "-2147472692", `"9999-12-31"`},
		{"DATE", logical("Date"), "-2147472691", `"0001-01-01"`},
		{"TIMESTAMP(3)", logical("MicroTimestamp"), "9223372036825200000", `"9999-12-31T23:59:59.999"`},
		{"TIMESTAMP(3)", logical("Timestamp"), "-9223372036832400", `"0001-01-01T00:00:00.000"`},
		{"TIMESTAMP(9)", logical("NanoTimestamp"), "9223372036854775807", `"9999-12-31T23:59:59.999999999"`},
		{"TIMESTAMP_LTZ(0)", logical("ZonedTimestamp"), `"-infinity"`, `"0001-01-01T00:00:00Z"`},
		{"ARRAY<DATE>", `"type":"array","items":{` + logical("Date") + `}`, "[1,null]", `["1970-01-02",null]`},
	} {
		options := ""
		message := `{"op":"c","after":{"a":` + c.payload + `}}`
		if strings.HasPrefix(c.encoding, `"`) {
			message = messageWithSchema(c.encoding, c.payload)
		} else if c.encoding != "" {
			options = "field.a=" + c.encoding
		}
		want := c.want
		if json.Valid([]byte(want)) {
			want = `+I{"a":` + want + `}`
		}
		f, fields := buildFormat(t, "debezium-json", "a "+c.columnType, options)
		changes, err := decodeAll(f.NewDecoder(silentHooks), fields, []byte(message))
		checkOutcome(t, fmt.Sprintf("%q", c), changes, err, want)
	}
}

func TestThePlaceholderIsRecognisedInEveryType(t *testing.T) {
	const text = `"__debezium_unavailable_value"`
	const textAsBytes = "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95," +
		"118,97,108,117,101]"
	for typ, payload := range map[string]string{
		"ARRAY<STRING>":       `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`,
		"ARRAY<BYTES>":        `["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]`,
		"ARRAY<VARCHAR(9)>":   "[" + text + "]",
		"BYTES":               text,
		"MAP<STRING, STRING>": "{" + text + ":" + text + "}",
		"ARRAY<INT>":          textAsBytes,
	} {
		f, _ := buildFormat(t, "debezium-json", "a "+typ, "")
		var got value.Value
		err := f.NewDecoder(silentHooks).Decode([]byte(`{"op":"u","after":{"a":`+payload+`}}`), func(c *Change) error {
			got = c.Row[0]
			return nil
		})
		if got != value.Unchanged {
			t.Errorf("%s: got %v, %v", typ, got, err)
		}
	}
}

func TestSchemaEvolutionFindsTheColumnsThatAMessageNeeds(t *testing.T) {
	for _, c := range []struct{ format, columns, message, wantColumns string }{
		{"json", "a INT", `{"a":1.0,"b":null}`, ""},
		{"json", "a INT", `{"a":1.5,"b":true,"c":[1],"d":1e3}`, "a DOUBLE, b BOOLEAN, c STRING, d DOUBLE"},
		{"json", "a TINYINT", `{"a":300}`, "a BIGINT"},
		{"json", "a BIGINT", `{"a":0.5}`, "a DECIMAL(38, 18)"},
		{"json", "a STRING", `{"a":1}`, ""},
		{"json", "a BIGINT", `{"a":99999999999999999999}`, "a DECIMAL(38, 0)"},
		{"json", "a DECIMAL(4, 2)", `{"a":-0.125}`, "a DECIMAL(5, 3)"},
		{"debezium-json", "a TIMESTAMP(3)",
			messageWithSchema(`"type":"int64","name":"io.debezium.time.MicroTimestamp"`, "1"), "a TIMESTAMP(6)"},
		{"json", "a INT, b INT", `{"A":1,"B":3000000000}`, "b BIGINT"},
		{"json", "a INT", `{"a":1,"A":2}`, "A BIGINT"},
		{"debezium-json", "A INT", messageWithSchema(`"type":"int64"`, "1"), "A BIGINT"},
		{"canal-json", "a INT", `{"type":"INSERT","mysqlType":{"b":"blob"},"data":[{"a":"1"}]}`, "b BYTES"},
		{"debezium-json", "a BIGINT", messageWithSchema(`"type":"int32"`, "1"), ""},
		{"debezium-json", "b INT", messageWithSchema(`"type":"int16"`, "null"), "a SMALLINT"},
		{"canal-json", "a INT",
			`{"type":"INSERT","mysqlType":{"a":"int(10) unsigned","b":"decimal(6,2)"},"data":[{"a":"1"}]}`,
			"a BIGINT, b DECIMAL(6, 2)"},
	} {
		f, fields := buildFormat(t, c.format, c.columns, lenient)
		_, err := decodeAll(f.NewDecoder(Hooks{Evolves: true}), fields, []byte(c.message))
		var want error
		if c.wantColumns != "" {
			want = errors.New("the record needs the columns " + c.wantColumns)
		}
		if fmt.Sprint(err) != fmt.Sprint(want) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}

// FuzzDescribedMessages checks that Debezium messages with any schema give only rows that can be printed as valid JSON.
func FuzzDescribedMessages(f *testing.F) {
	built, fields := buildFormat(f, "debezium-json", allColumns, "")
	const decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"},` +
		`"default":"AA=="`
	const mapOfArrays = `"type":"map","keys":{"type":"string"},"values":{"type":"array","items":{"type":"int8"}}`
	f.Add([]byte(messageWithSchema(decimal, `"BNI="`)), true)
	f.Add([]byte(`{"op":"d","before":`+sampleRow+`,"source":{"connector":"postgresql"}}`), false)
	f.Add([]byte(strings.ReplaceAll(messageWithSchema(mapOfArrays, `{}`), `"a"`, `"m"`)), false)
	f.Fuzz(func(t *testing.T, message []byte, evolves bool) {
		hooks := silentHooks
		hooks.Evolves = evolves
		changes, _ := decodeAll(built.NewDecoder(hooks), fields, message)
		for _, change := range changes {
			if !json.Valid([]byte(change[2:])) {
				t.Fatalf("the row is not JSON: %q", change)
			}
		}
	})
}

func TestAScaleBeyondAnyDecimal(t *testing.T) {
	column := &schema.Type{Kind: schema.Decimal, Precision: 10, Scale: 2}
	for scale, want := range map[string]bool{"200": true, "-200": false} {
		if _, fits := fromVariableScaleDecimal(`{"scale":`+scale+`,"value":"AQ=="}`, column); fits != want {
			t.Errorf("at the scale %s, it fits: %v", scale, fits)
		}
	}
}
