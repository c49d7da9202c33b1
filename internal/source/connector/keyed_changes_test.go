package connector

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// keyedSource is a Reader that describes each change with its key, as in `+I 1,"a",~ {"id":1}<{"id":2}`. A ~ stands for
// value.Unchanged. A < leads to the row's former key, and a > to its next key.
type keyedSource struct {
	*Reader
	fields  schema.Fields
	changes []string
	keys    []*decode.SourceKey
}

// newKeyedSource takes a source's columns in SQL, and its options as "key=value" words. The word "pk=a;b" declares the
// PRIMARY KEY instead, and "metadata=a;b" declares metadata columns.
func newKeyedSource(tb testing.TB, columns, options string) *keyedSource {
	tb.Helper()
	statements, err := sql.Parse("", "CREATE TABLE t ("+columns+")", nil)
	if err != nil {
		tb.Fatal(err)
	}
	d := Definition{Options: map[string]string{}}
	for _, c := range statements[0].(*sql.Create).Columns {
		d.Fields = append(d.Fields, schema.Field{Name: c.Name, Type: c.Type})
	}
	for word := range strings.FieldsSeq(options) {
		switch key, text, _ := strings.Cut(word, "="); key {
		case "pk":
			d.PrimaryKey = strings.Split(text, ";")
		case "metadata":
			d.Metadata = strings.Split(text, ";")
		default:
			d.Options[key] = text
		}
	}
	c, err := New(d)
	if err != nil {
		tb.Fatal(err)
	}
	s := &keyedSource{fields: d.Fields}
	ignored := func(error) { s.changes = append(s.changes, "ignored") }
	s.Reader = c.NewReader(s.describe, decode.Hooks{Ignored: ignored, Control: func() {}, Evolves: c.Evolves})
	return s
}

func (s *keyedSource) describe(c *decode.Change) error {
	var cells []string
	for i := range s.fields {
		cell := string(value.AppendJSON(nil, &s.fields[i].Type, c.Row[i].Stored()))
		if c.Row[i] == value.Unchanged {
			cell = "~"
		}
		cells = append(cells, cell)
	}
	if slices.Contains(cells, "~") && !c.Unchanged {
		return errors.New("the flag Unchanged is not set")
	}
	text := c.Kind.String() + " " + strings.Join(cells, ",")
	appendKey := func(sign string, values []value.Value) {
		if values != nil {
			text += sign + string(value.AppendObject(nil, c.Key.Fields, values))
		}
	}
	appendKey(" ", c.KeyValues)
	appendKey("<", c.OldKeyValues)
	appendKey(">", c.NewKeyValues)
	if c.Table != "" {
		text += " in " + c.Table
	}
	s.changes = append(s.changes, text)
	s.keys = append(s.keys, c.Key)
	return nil
}

// read decodes a record of the topic t, and returns its changes with "; " between them, or else its error after a "!".
// header is "name=value" or "".
func (s *keyedSource) read(key, header, message string) string {
	record := &source.Record{Value: []byte(message), Kafka: &kgo.Record{Key: []byte(key)}}
	if name, text, isSet := strings.Cut(header, "="); isSet {
		record.Kafka.Headers = []kgo.RecordHeader{{Key: name, Value: []byte(text)}}
	}
	s.changes = nil
	if err := s.Read(&source.Stream{Topic: "t"}, record); err != nil {
		return "!" + err.Error()
	}
	return strings.Join(s.changes, "; ")
}

// expect reads a record twice, since the second time uses the Reader's caches. If want starts with "!", the rest of it
// must be a part of the error.
func (s *keyedSource) expect(t *testing.T, key, header, message, want string) {
	t.Helper()
	for range 2 {
		got := s.read(key, header, message)
		phrase, wantsError := strings.CutPrefix(want, "!")
		isWantedError := wantsError && strings.HasPrefix(got, "!") && strings.Contains(got, phrase)
		if got != want && !isWantedError {
			t.Errorf("%q %q %q:\n got %s\nwant %s", key, header, message, got, want)
			return
		}
	}
}

type keyedCase struct{ options, key, header, message, want string }

func checkKeyed(t *testing.T, columns, options string, cases []keyedCase) {
	t.Helper()
	for _, c := range cases {
		newKeyedSource(t, columns, options+" "+c.options).expect(t, c.key, c.header, c.message, c.want)
	}
}

const (
	debeziumJSON = plain + " format=debezium-json"
	keepAbsent   = " merger.absent-field=keep"
	unavailable  = `"__debezium_unavailable_value"`
	newKey       = "__debezium.newkey="
	oldKey       = "__debezium.oldkey="
)

func envelope(operation, before, after string) string {
	const origin = `{"connector":"postgresql","db":"shop","schema":"public","table":"orders"}`
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":%s,"op":%q}`, before, after, origin, operation)
}

func TestDebeziumRecordKeys(t *testing.T) {
	insert := envelope("c", "null", `{"id":1,"v":"a"}`)
	const wrapped = `{"schema":{"type":"struct","fields":[]},"payload":`
	checkKeyed(t, "id INT, v STRING", debeziumJSON, []keyedCase{
		{"", `{"id":1}`, "", insert, `+I 1,"a" {"id":1}`},
		{"", wrapped + `{"ID":1}}`, "", insert, `+I 1,"a" {"id":1}`},
		{"", `{"payload":{"id":1},"schema":null}`, "", insert, `+I 1,"a" {"id":1}`},
		{"", `{"sid":7,"id":1,"Region":"e\"u"}`, "", insert, `+I 1,"a" {"id":1,"Region":"e\"u","sid":7}`},
		{"", `{"schema":"s","payload":1}`, "", insert, `+I 1,"a" {"payload":1,"schema":"s"}`},
		{"", `{"sid":18446744073709551615}`, "", insert, `+I 1,"a" {"sid":-1}`},
		{"pk=v", `{"id":1}`, "", insert, `+I 1,"a" {"v":"a"}`},

		// Only an object is a key.
		{"", "", "", insert, `+I 1,"a"`},
		{"", "1", "", insert, `+I 1,"a"`},
		{"", "{}", "", insert, `+I 1,"a"`},
		{"", "Struct{id=1}", "", insert, `+I 1,"a"`},
		{"", "{id=1}", "", insert, `+I 1,"a"`},
		{"", wrapped + `1}`, "", insert, `+I 1,"a"`},
		{"", wrapped + `null}`, "", insert, `+I 1,"a"`},

		{"", `{"sid":null}`, "", insert, "!the field sid of the source's key (Debezium's record key) is null"},
		{"pk=id", "", "", envelope("c", "null", `{"v":"a"}`), "!the field id of the source's key (its PRIMARY KEY)"},
		{"pk=id debezium-json.ignore-parse-errors=true", "", "", envelope("c", "null", `{"v":"a"}`), "ignored"},

		// A delete needs nothing but its key.
		{"", `{"id":1}`, "", envelope("d", "null", "null"), `-D 1,null {"id":1}`},
		{"pk=id", `{"id":1,"x":2}`, "", envelope("d", `{"v":"a"}`, "null"), `-D 1,"a" {"id":1}`},
		{"", `{"sid":7}`, "", envelope("d", `{"sid":7}`, "null"), `-D null,null {"sid":7}`},
		{"", `{"sid":7}`, "", envelope("d", `{"sid":7,"id":0}`, "null"), `-D 0,null {"sid":7}`},
		{"", `{"id":"x"}`, "", envelope("d", "null", "null"), `!the row's key: field id: cannot read "x" as INT`},
		{"", "", "", envelope("d", "null", "null"), `!no "before" row`},
		{"pk=id", "", "", envelope("d", "null", "null"), "!names no row"},
		{"pk=id", `{"id":1}`, "", "", ""},

		{"merger.field.id.also-named=old", `{"old":1}`, "", envelope("d", "null", "null"), `-D 1,null {"id":1}`},
	})
}

func TestAKeyThatOnlyTheRecordsKeyFills(t *testing.T) {
	const options = plain + " value.format=debezium-json key.format=json key.fields=k_id" +
		" key.fields-prefix=k_" + exceptKey
	checkKeyed(t, "k_id INT, v STRING", options, []keyedCase{
		{"", `{"id":1}`, "", envelope("c", "null", `{"id":1,"v":"a"}`), `+I 1,"a" {"k_id":1}`},
		{"pk=k_id", `{"id":1}`, newKey + `{"id":2}`, envelope("d", "null", "null"), `-D 1,null {"k_id":1}>{"k_id":2}`},
		{"", "", "", envelope("c", "null", `{"v":"a"}`), "!key is null or empty"},
	})
}

func TestEqualKeysAreOnePointer(t *testing.T) {
	s := newKeyedSource(t, "id INT", debeziumJSON)
	for _, key := range []string{`{"id":1,"n":1}`, `{"id":1,"n":"x"}`, `{"n":2,"ID":1}`, `{"id":1}`} {
		s.read(key, "", envelope("c", "null", `{"id":1}`))
	}
	s.Reader = s.NewReader(s.describe, decode.Hooks{})
	s.read(`{"id":1,"n":3}`, "", envelope("c", "null", `{"id":1}`))
	if k := s.keys; k[0] != k[2] || k[0] != k[4] || k[0] == k[1] || k[0] == k[3] {
		t.Errorf("the keys are %v", k)
	}
	if got := s.keys[0].Columns; !slices.Equal(got, []int{0, -1}) {
		t.Errorf("the columns are %v", got)
	}
}

func TestDeclaringAKeysFieldKeepsItsBytes(t *testing.T) {
	const schemaOfRow = `{"type":"struct","fields":[{"field":"after","type":"struct","fields":[` +
		`{"field":"v","type":"int32"},{"field":"n","type":"int32"},{"field":"s","type":"string"},` +
		`{"field":"b","type":"bytes"},{"field":"D","type":"int32","name":"io.debezium.time.Date"}]}]}`
	const fields = `"n":-5,"s":"é","b":"/wA=","D":20000`
	message := `{"schema":` + schemaOfRow + `,"payload":` + envelope("c", "null", `{"v":1,`+fields+`}`) + `}`
	var encoded []string
	for _, columns := range []string{"v INT", "v INT, s VARCHAR(9), n SMALLINT, b BYTES, d DATE"} {
		s := newKeyedSource(t, columns, debeziumJSON)
		s.Reader = s.NewReader(func(c *decode.Change) error {
			encoded = append(encoded, string(value.AppendKey(nil, c.Key.Fields, []int{0, 1, 2, 3}, c.KeyValues)))
			return nil
		}, decode.Hooks{})
		s.expect(t, "{"+fields+"}", "", message, "")
	}
	if len(encoded) != 4 || len(slices.Compact(encoded)) != 1 {
		t.Errorf("the keys are %q", encoded)
	}
}

func TestReadingAKeyAllocatesNothing(t *testing.T) {
	for format, record := range map[string][2]string{
		"debezium-json": {`{"schema":{},"payload":{"id":1,"n":2}}`, envelope("u", `{"id":1,"n":2}`, `{"id":1,"n":2}`)},
		"maxwell-json":  {`{"table":"t","pk.id":1,"pk.n":2}`, `{"type":"update","data":{"id":1,"n":2},"old":{"v":1}}`},
		"ogg-json":      {"", `{"op_type":"I","primary_keys":["id","n"],"after":{"id":1,"n":2}}`},
	} {
		s := newKeyedSource(t, "id INT, v INT", plain+" format="+format)
		fields := 0
		r := s.NewReader(func(c *decode.Change) error {
			fields = len(c.KeyValues)
			return nil
		}, decode.Hooks{})
		stream := &source.Stream{}
		keyed := &source.Record{Value: []byte(record[1]), Kafka: &kgo.Record{Key: []byte(record[0])}}
		if n := testing.AllocsPerRun(10, func() { _ = r.Read(stream, keyed) }); n != 0 || fields != 2 {
			t.Errorf("%s: %v allocations for a key of %d fields", format, n, fields)
		}
	}
}

func TestDebeziumKeyChanges(t *testing.T) {
	removal := envelope("d", `{"id":1,"v":""}`, "null")
	arrival := envelope("c", "null", `{"id":2,"v":`+unavailable+`}`)
	checkKeyed(t, "id INT, v STRING", debeziumJSON, []keyedCase{
		{"", `{"id":1}`, newKey + `{"id":2}`, removal, `-D 1,"" {"id":1}>{"id":2}`},
		{"", `{"id":2}`, oldKey + `{"id":1}`, arrival, `+I 2,~ {"id":2}<{"id":1}`},
		{"pk=id", "", oldKey + `{"schema":{},"payload":{"id":1}}`, arrival, `+I 2,~ {"id":2}<{"id":1}`},
		{"", `{"id":2}`, oldKey + "Struct{id=1}", arrival, `+I 2,~ {"id":2}`},
		{"", `{"id":2}`, newKey + `{"id":1}`, arrival, `+I 2,~ {"id":2}`},
		{"", `{"id":1}`, newKey + `{"id":2}`, "", ""},
		// A transformation has added a field to the record's key, but not to the header.
		{"", `{"id":1,"shard":"a"}`, newKey + `{"id":2}`, removal, `-D 1,"" {"id":1,"shard":"a"}>{"id":2,"shard":"a"}`},
		// The database's key has changed, but the declared part of it has not.
		{"pk=id", `{"id":1,"day":5}`, newKey + `{"id":1,"day":6}`, removal, ""},
		{"pk=id", `{"id":2,"day":6}`, oldKey + `{"id":2,"day":5}`, arrival, `+U 2,~ {"id":2}`},
		{keepAbsent, `{"id":2}`, oldKey + `{"id":1}`, envelope("c", "null", `{"id":2}`), `+I 2,~ {"id":2}<{"id":1}`},

		{"pk=id", "", "", envelope("u", `{"id":1,"v":"a"}`, `{"id":2,"v":"b"}`),
			`-D 1,"a" {"id":1}>{"id":2}; +I 2,"b" {"id":2}<{"id":1}`},
		{"", `{"sid":8}`, "", envelope("u", `{"sid":7}`, `{"sid":8,"id":2}`),
			`-D null,null {"sid":7}>{"sid":8}; +I 2,null {"sid":8}<{"sid":7}`},
		{"pk=id", "", "", envelope("u", `{"id":null,"v":"a"}`, `{"id":2,"v":"b"}`), `+U 2,"b" {"id":2}`},
		{"pk=id", "", "", envelope("u", "null", `{"id":2,"v":"b"}`), `+U 2,"b" {"id":2}`},
		{"", "", "", envelope("u", `{"id":1,"v":"a"}`, `{"id":2,"v":"b"}`), `+U 2,"b"`},
	})
	// The header has decimals as numbers, and Kafka Connect's own dates without quotes.
	checkKeyed(t, "n DECIMAL(4, 2), day DATE", debeziumJSON+" debezium-json.field.n=Decimal(2)", []keyedCase{
		{"", `{"n":"BNI=","day":1}`, newKey + `{"n":12.35,"day":1970-01-03}`, envelope("d", "null", "null"),
			`-D "12.34","1970-01-02" {"day":"1970-01-02","n":"12.34"}>{"day":"1970-01-03","n":"12.35"}`},
	})
}

func TestAnUnchangedValueNeverComesFromAMadeUpOldRow(t *testing.T) {
	const hstore = `"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"`
	update := func(before, after string) string {
		return envelope("u", `{"id":1,`+before+`}`, `{"id":1,`+after+`}`)
	}
	checkKeyed(t, "id INT, v STRING, a ARRAY<STRING>", debeziumJSON, []keyedCase{
		{"pk=id", "", "", update(`"v":"default"`, `"v":`+unavailable), `+U 1,~,null {"id":1}`},
		{"", `{"id":1}`, "", update(`"v":"{}"`, `"v":`+hstore), `+U 1,~,null {"id":1}`},
		{"pk=id", "", "", update(`"a":[]`, `"a":[`+unavailable+`]`), `+U 1,null,~ {"id":1}`},
		// Before version 2.5, Debezium did not copy arrays and hstores from a whole old row.
		{"pk=id", "", "", update(`"a":["x"]`, `"a":[`+unavailable+`]`), `+U 1,null,["x"] {"id":1}`},
		{"pk=id", "", "", update(`"v":"{1}"`, `"v":`+hstore), `+U 1,"{1}",null {"id":1}`},
		{"", "", "", update(`"v":"large"`, `"v":`+unavailable), `+U 1,"large",null`},
	})
}

func TestCanalKeys(t *testing.T) {
	canal := func(operation, names, rows string) string {
		return `{"type":"` + operation + `","pkNames":` + names + `,` + rows +
			`,"mysqlType":{"id":"int","v":"text","sid":"BIGINT(20) unsigned","code":"char(2)"}}`
	}
	checkKeyed(t, "id INT, v STRING", plain+" format=canal-json", []keyedCase{
		{"", "", "", canal("INSERT", `["id"]`, `"data":[{"id":"1"},{"id":"2"}]`),
			`+I 1,null {"id":1}; +I 2,null {"id":2}`},
		{"", "", "", canal("DELETE", `["sid","code"]`, `"data":[{"id":"1","sid":"7","code":"08"}]`),
			`-D 1,null {"code":"08","sid":7}`},
		{"", "", "", canal("INSERT", "null", `"data":[{"id":"1"}]`), `+I 1,null`},
		{"", "", "", canal("INSERT", `["sid"]`, `"data":[{"id":"1","sid":"x"}]`), `!field sid: cannot read "x"`},
		{"", "", "", canal("UPDATE", `["id"]`, `"data":[{"id":"2","v":"b"},{"id":"3"}],"old":[{"id":"1"},{"v":"a"}]`),
			`-D 1,"b" {"id":1}>{"id":2}; +I 2,"b" {"id":2}<{"id":1}; +U 3,null {"id":3}`},
		{"", "", "", canal("UPDATE", `["sid"]`, `"data":[{"id":"1","sid":"8"}],"old":[{"sid":"7"}]`),
			`-D 1,null {"sid":7}>{"sid":8}; +I 1,null {"sid":8}<{"sid":7}`},
	})
}

func TestMaxwellKeys(t *testing.T) {
	const insert = `{"type":"insert","data":{"Id":1,"Sid":7}}`
	checkKeyed(t, "id INT, v STRING", plain+" format=maxwell-json", []keyedCase{
		{"", `{"database":"d","table":"t","pk.id":1}`, "", insert, `+I 1,null {"id":1}`},
		{"", `["d","t",[{"sid":7},{"id":1}]]`, "", insert, `+I 1,null {"id":1,"sid":7}`},
		{"", "", "", `{"type":"delete","primary_key_columns":["Sid"],"data":{"Sid":7}}`, `-D null,null {"sid":7}`},
		{"", `{"database":"d","table":"t","_uuid":"5"}`, "", insert, `+I 1,null`},
		{"", `["d","t",[]]`, "", insert, `+I 1,null`},
		{"pk=id", "", "", `{"type":"update","data":{"id":2,"v":"a"},"old":{"id":1}}`,
			`-D 1,"a" {"id":1}>{"id":2}; +I 2,"a" {"id":2}<{"id":1}`},
		// This is from a minimal binlog.
		{"pk=id", "", "", `{"type":"update","data":{"id":2},"old":{"id":1}}`,
			`-D 1,~ {"id":1}>{"id":2}; +I 2,~ {"id":2}<{"id":1}`},
		// This is from a Maxwell that leaves nulls out.
		{"pk=id", "", "", `{"type":"update","data":{"id":2},"old":{"id":1,"v":"a"}}`,
			`-D 1,"a" {"id":1}>{"id":2}; +I 2,null {"id":2}<{"id":1}`},
	})
}

func TestGoldenGateKeys(t *testing.T) {
	update := func(names, before, after string) string {
		return `{"op_type":"U","primary_keys":` + names + `,"before":` + before + `,"after":` + after + `}`
	}
	for _, options := range []string{"", keepAbsent} {
		checkKeyed(t, "id INT, v STRING, w STRING", plain+" format=ogg-json"+options, []keyedCase{
			{"", "", "", update(`["ID"]`, `{"ID":1}`, `{"V":"a","W":null}`), `+U 1,"a",null {"id":1}`},
			{"", "", "", update(`["N"]`, `{"N":7}`, `{"ID":1,"V":"a","W":"b"}`), `+U 1,"a","b" {"N":7}`},
		})
	}
	moved := update(`["ID"]`, `{"ID":1,"V":"a"}`, `{"ID":2}`)
	checkKeyed(t, "id INT, v STRING, w STRING", plain+" format=ogg-json", []keyedCase{
		{"", "", "", moved, `-D 1,"a",~ {"id":1}>{"id":2}; +I 2,"a",~ {"id":2}<{"id":1}`},
		{keepAbsent, "", "", moved, `-D 1,"a",null {"id":1}>{"id":2}; +I 2,"a",~ {"id":2}<{"id":1}`},
	})
}

func TestUpsertKeys(t *testing.T) {
	checkKeyed(t, "id INT, v STRING", upsert+" pk=id", []keyedCase{
		{"", `{"id":1}`, "", `{"v":"a"}`, `+U 1,"a" {"id":1}`},
		{"metadata=topic", `{"id":1}`, "", `{"v":"a"}`, `+U 1,"a" {"id":1} in t`},
		{"", "", "", `{"v":"a"}`, "!names no row"},
	})
	checkKeyed(t, "id INT", plain+" format=json pk=id", []keyedCase{{"", "", "", `{"id":1}`, `+I 1`}})
}

func TestTablesAreNamedOnlyIfThereMayBeSeveral(t *testing.T) {
	insert := envelope("c", "null", `{"id":1}`)
	checkKeyed(t, "id INT", debeziumJSON, []keyedCase{
		{"debezium-json.table.include=ord.*", "", "", insert, "+I 1 in shop.public.orders"},
		{"metadata=value.source.schema", "", "", insert, "+I 1 in shop.public.orders"},
		{"metadata=offset", "", "", insert, "+I 1"},
		{"topic=t;u", "", "", insert, "+I 1 in t:shop.public.orders"},
		{"topic=t;u pk=id", "", "", insert, `+I 1 {"id":1}`},
		{"topic=t;u pk=id metadata=topic", "", "", insert, `+I 1 {"id":1} in t:shop.public.orders`},
		{"format=maxwell-json maxwell-json.database.include=.*", "", "",
			`{"type":"insert","database":"d","table":"t","data":{"id":1}}`, "+I 1 in d.t"},
	})
}

func TestWhatTheDefinitionSaysAboutKeys(t *testing.T) {
	const files = "connector=filesystem path=x format="
	for options, want := range map[string]string{
		debeziumJSON:                            "learns, leaves out [2]",
		debeziumJSON + " pk=s":                  "leaves out []",
		debeziumJSON + " pk=id" + keepAbsent:    "leaves out [1 2]",
		files + "debezium-json":                 "leaves out [2]",
		files + "canal-json":                    "learns, leaves out []",
		files + "ogg-json pk=id":                "leaves out [1 2]",
		plain + " format=json":                  "leaves out []",
		upsert + " pk=id metadata=topic;offset": "leaves out [], 3 names the table",
	} {
		c := newKeyedSource(t, "id INT, n INT, s STRING", options)
		leftOut := slices.DeleteFunc([]int{0, 1, 2, 3, 4}, func(column int) bool { return !c.MayLeaveOut(column) })
		got := fmt.Sprint("leaves out ", leftOut)
		if c.MayLearnKey {
			got = "learns, " + got
		}
		for column := range 5 {
			if c.NamesTable(column) {
				got += fmt.Sprintf(", %d names the table", column)
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", options, got, want)
		}
	}
}

// FuzzKeys checks that any record key and header give either an error or whole keys, and that a Reader's caches change
// nothing.
func FuzzKeys(f *testing.F) {
	const columns = "id INT, d DECIMAL(4, 2), v STRING, r ROW<a INT>"
	formats := []string{"debezium-json", "canal-json", "maxwell-json", "ogg-json"}
	var used []*keyedSource
	for _, format := range formats {
		used = append(used, newKeyedSource(f, columns, plain+" format="+format))
	}
	f.Add(uint8(0), `{"schema":{},"payload":{"id":1,"n":"x"}}`, `{"id":2,"d":1970-01-01}`, envelope("d", "{}", "null"))
	f.Add(uint8(0), `{"id":"{\"$oid\": \"a\"}"}`, "", `{"op":"d","source":{"connector":"mongodb"}}`)
	f.Add(uint8(1), "", "", `{"type":"UPDATE","pkNames":["n","id"],"data":[{"id":"1","n":"2"}],"old":[{"n":"1"}]}`)
	f.Add(uint8(2), `["d","t",[{"r":1}]]`, "", `{"type":"update","data":{"r":{"a":1}},"old":{"r":{}}}`)
	f.Add(uint8(3), "", "", `{"op_type":"U","primary_keys":["N"],"before":{"N":1},"after":{"N":2,"V":"a"}}`)
	f.Fuzz(func(t *testing.T, format uint8, key, header, message string) {
		i := int(format) % len(formats)
		fresh := newKeyedSource(t, columns, plain+" format="+formats[i])
		fresh.Reader = fresh.NewReader(func(c *decode.Change) error {
			if slices.ContainsFunc(slices.Concat(c.KeyValues, c.OldKeyValues, c.NewKeyValues), isNull) {
				t.Fatalf("a key has a null: %+v", c)
			}
			return fresh.describe(c)
		}, decode.Hooks{Ignored: func(error) { fresh.changes = append(fresh.changes, "ignored") }, Control: func() {}})
		used[i].keys = nil
		got := used[i].read(key, newKey+header, message)
		// A used Reader remembers the first table that it has seen, so messages that name tables may differ.
		namesTable := strings.Contains(message, "table") || strings.Contains(message, "collection") ||
			strings.Contains(message, `\u`)
		if want := fresh.read(key, newKey+header, message); got != want && !namesTable {
			t.Fatalf("a used Reader gives %s, and a new one %s", got, want)
		}
	})
}
