package connector

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

// ordersSource returns a source of files with the columns id, which is its key, and total. It takes further options as
// "key=value" words.
func ordersSource(format, options string) (*Connector, error) {
	number := schema.Type{Kind: schema.Int}
	d := Definition{
		Fields:     schema.Fields{{Name: "id", Type: number}, {Name: "total", Type: number}},
		PrimaryKey: []string{"id"},
		Options:    map[string]string{"connector": filesystem, "path": "in", "format": format},
	}
	for word := range strings.FieldsSeq(options) {
		key, text, _ := strings.Cut(word, "=")
		d.Options[key] = text
	}
	return New(d)
}

// recordMillis is the timestamp of each record that readTracked makes.
const recordMillis = 77

// readTracked reads messages up to the first that fails, and restarts after each. A message is from partition 0, unless
// it starts with "1:".
func readTracked(t testing.TB, c *Connector, messages []string) (changes []decode.Change, err error) {
	positions := map[int32]source.Position{}
	for _, message := range messages {
		stream := source.Stream{Topic: "t"}
		if rest, isOther := strings.CutPrefix(message, "1:"); isOther {
			message = rest
			stream.Partition = 1
		}
		stored := slices.Collect(maps.Values(positions))
		reader := c.ResumeHistory(stored, stored).NewReader(func(change *decode.Change) error {
			changes = append(changes, *change)
			changes[len(changes)-1].Row = value.CloneAll(change.Row)
			return nil
		}, decode.Hooks{Ignored: func(error) {}, Control: func() {}, Evolves: c.Evolves})
		if err := reader.Read(&stream, &source.Record{Value: []byte(message), Millis: recordMillis}); err != nil {
			return changes, err
		}
		end := source.Position{Stream: stream}
		reader.EndBatch(&end)
		text, err := json.Marshal(end)
		end = source.Position{}
		if err := errors.Join(err, json.Unmarshal(text, &end)); err != nil {
			t.Fatal(err)
		}
		positions[stream.Partition] = end
	}
	return changes, nil
}

func debezium(operation, origin string) string {
	return fmt.Sprintf(`{"op":%q,"after":{"id":1},"source":{%s}}`, operation, origin)
}

func TestVersionsAndTransactions(t *testing.T) {
	const postgres, oracle = `"connector":"postgresql",`, `"connector":"oracle",`
	for _, c := range []struct {
		format, message string
		// want holds the position, the step, the time and the transaction.
		want [4]int64
	}{
		{"debezium-json", debezium("u", postgres+`"lsn":1900,"sequence":"[\"2200\",\"1900\"]","txId":9,"ts_ms":5`),
			[4]int64{2200, 1900, 5, 9}},
		{"debezium-json", debezium("c", postgres+` "lsn" : 624 , "sequence": "[null,1]","x":{"lsn":1},"ts_ms":5 `),
			[4]int64{624, 624, 5, 5}},
		{"debezium-json", debezium("t", postgres+`"lsn":30,"txId":9`), [4]int64{30, 30, recordMillis, 9}},
		{"debezium-json", debezium("r", postgres+`"lsn":872,"txId":9,"ts_ms":5`), [4]int64{872, 0, 5, 0}},
		{"debezium-json", debezium("r", postgres+`"lsn":null,"sequence":"[\"20\",\"21\"]"`),
			[4]int64{21, 21, recordMillis, 0}},
		{"debezium-json", debezium("c", `"connector":"mysql","file":"bin.000002","pos":4,"ts_ms":5`),
			[4]int64{2<<40 + 4, 1, 5, 0}},
		{"debezium-json", debezium("r", `"file":"","pos":0,"ts_ms":0`), [4]int64{0, 0, recordMillis, 0}},
		{"debezium-json", debezium("c", oracle+`"scn":"10","commit_scn":"12","ts_ms":5,"commit_ts_ms":6`),
			[4]int64{12, 10, 6, 6}},
		{"debezium-json", debezium("c", `"commit_lsn":"00000027:00000758:0005"`),
			[4]int64{0x27<<32 + 0x758, 6, recordMillis, 0}},
		{"debezium-json", debezium("c", `"commit_lsn":"x","lsn":"99999999999999999999"`),
			[4]int64{0, 0, recordMillis, 0}},
		{"debezium-json", debezium("c", `"ord":3,"ts_ms":5000`), [4]int64{5<<28 + 3, 1, 5000, 0}},
		{"maxwell-json", `{"type":"insert","data":{"id":1},"position":"m.000001:5","ts":2}`,
			[4]int64{1<<40 + 5, 1, 2000, 0}},
		{"maxwell-json", `{"type":"insert","data":{"id":1},"ts":2}`, [4]int64{0, 0, 2000, 0}},
		{"canal-json", `{"type":"INSERT","data":[{"id":"1"}],"es":4,"_tidb":{"commitTs":429918007904436226}}`,
			[4]int64{429918007904436226, 1, 4, 0}},
		{"ogg-json", `{"op_type":"I","after":{"id":1},"pos":"00000000020000001444","op_ts":"1970-01-01 00:00:01"}`,
			[4]int64{20000001444, 1, 1000, 0}},
	} {
		connector, err := ordersSource(c.format, "")
		if err != nil {
			t.Fatal(err)
		}
		changes, err := readTracked(t, connector, []string{c.message})
		if err != nil || len(changes) != 1 {
			t.Fatalf("%s: got %v, %v", c.message, changes, err)
		}
		v := changes[0].Version
		if got := [4]int64{v.Position, v.Step, v.Millis, changes[0].Transaction}; got != c.want {
			t.Errorf("%s: got %d, want %d", c.message, got, c.want)
		}
	}
}

// withSchema returns a Debezium message with a schema. Each field is given by its name, and its value is the LSN.
func withSchema(lsn int, names ...string) string {
	var fields, members []string
	for _, name := range names {
		fields = append(fields, fmt.Sprintf(`{"field":%q,"type":"int32"}`, name))
		members = append(members, fmt.Sprintf(`%q:%d`, name, lsn))
	}
	return fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[%s]}]},`+
		`"payload":{"op":"u","after":{%s},"source":{"lsn":%d}}}`,
		strings.Join(fields, ","), strings.Join(members, ","), lsn)
}

func TestVanishedColumns(t *testing.T) {
	const (
		renamed   = "!the column total has vanished"
		alsoNamed = "merger.field.total.also-named=grand_total;sum"
		evolves   = "merger.schema-evolution=true "
	)
	had, lacks := withSchema(2, "id", "total"), withSchema(3, "id", "note", "grand_total")
	schemaless := func(origin, row string) string {
		return fmt.Sprintf(`{"op":"u","after":{"id":1%s},"source":{%s}}`, row, origin)
	}
	canal := func(operation string, second int, types string) string {
		return fmt.Sprintf(`{"type":%q,"es":%d000,"data":[{"id":"1"}],%s}`, operation, second, types)
	}
	const bothTypes, keyType = `"mysqlType":{"id":"int","total":"int"}`, `"sqlType":{"id":4}`
	maxwell := func(row string) string { return `{"type":"update","old":{"n":1},"data":{"id":1` + row + `}}` }

	old, newKey := withSchema(1, "id"), withSchema(3, "no", "total")

	// check takes as want the column total of each change, or after "!" a part of the last message's Fatal error.
	check := func(name, format, options, want string, messages ...string) {
		connector, err := ordersSource(format, options)
		if err != nil {
			t.Fatal(name, err)
		}
		changes, err := readTracked(t, connector, messages)
		var totals []string
		for _, change := range changes {
			totals = append(totals, string(value.AppendJSON(nil, &schema.Type{Kind: schema.Int}, change.Row[1])))
		}
		phrase, wantsError := strings.CutPrefix(want, "!")
		isRight := err == nil && strings.Join(totals, " ") == want
		if wantsError {
			isRight = errors.As(err, new(decode.Fatal)) && strings.Contains(err.Error(), phrase) &&
				len(changes) == len(messages)-1
		}
		if !isRight {
			t.Errorf("%s: got %s, %v; want %s", name, totals, err, want)
		}
	}
	const dbz, lenient = "debezium-json", "debezium-json.ignore-parse-errors=true"
	check("renamed", dbz, "", "!'merger.field.total.also-named' = 'grand_total'", had, lacks)
	check("dropped", dbz, "", "!'merger.field.total.gone' = 'true'", had, withSchema(3, "id"))
	check("renamed again", dbz, alsoNamed, "!'grand_total;sum;due'", lacks, withSchema(4, "id", "due"))
	check("the key renamed", dbz, "", "!column id has", had, newKey)
	check("the key renamed, under ignore-parse-errors", dbz, lenient, "!column id has", had, newKey)
	check("under ignore-parse-errors", dbz, lenient, renamed, had, lacks)
	check("under schema evolution", dbz, evolves, renamed, had, lacks)
	check("seen in another partition", dbz, "", renamed, had, "1:"+lacks)
	check("a partition that lags", dbz, "", "2 null", had, "1:"+old)
	check("added, and then repeated", dbz, "", "null 2 null 2", old, had, old, had)
	check("added, and then dropped", dbz, "", renamed, old, had, lacks)
	check("also named", dbz, alsoNamed, "2 3 2 4", had, lacks, had, withSchema(4, "id", "SUM"))
	check("also named, and no growth", dbz, evolves+alsoNamed, "2 3", had, withSchema(3, "id", "sum", "total"))
	check("the key also named", dbz, "merger.field.id.also-named=no", "2 3", had, newKey)
	check("gone", dbz, "merger.field.total.gone=true", "2 null 2", had, lacks, had)
	check("own name first", dbz, alsoNamed, "1 1",
		schemaless("", `,"total":1,"sum":2`), schemaless("", `,"sum":2,"total":1`))

	const version, null = `"version":"3.7"`, `"xmin":null`
	const genuine = version + "," + null
	check("no schema", dbz, "", renamed, schemaless(genuine, `,"total":null`), schemaless(genuine, ""))
	check("no schema, under evolution", dbz, evolves, renamed,
		schemaless(genuine, `,"total":1`), schemaless(genuine, `,"sum":1`))
	check("nulls removed", dbz, "", "1 null", schemaless(version, `,"total":1`), schemaless(version, ""))
	check("an imitation of Debezium", dbz, "", "1 null", schemaless(null, `,"total":1`), schemaless(null, ""))

	wide, narrow := canal("INSERT", 1, bothTypes), canal("INSERT", 1, keyType)
	check("Canal", "canal-json", "", renamed, wide, narrow)
	check("Canal's delete of a key", "canal-json", "", "null null", wide, canal("DELETE", 2, keyType))
	check("Canal's repeat within a second", "canal-json", "", "null null null", narrow, wide, narrow)
	check("Maxwell with nulls", "maxwell-json", "", renamed, maxwell(`,"total":null`), maxwell(`,"sum":1`))
	check("Maxwell, perhaps without nulls", "maxwell-json", "", "1 null", maxwell(`,"total":1`), maxwell(""))
}

func TestWrongFieldOptions(t *testing.T) {
	for options, phrase := range map[string]string{
		"merger.field.totl.gone=true":                                  "did you mean total",
		"merger.field.total.also-name=x":                               "did you mean 'merger.field.total.also-named'",
		"merger.field.total.gone=maybe":                                "true",
		"merger.field.id.gone=true":                                    "PRIMARY KEY",
		"merger.field.total.also-named=;":                              "is empty",
		"merger.field.total.also-named=ID":                             "a column of the source",
		"merger.field.total.also-named=x merger.field.id.also-named=X": "repeats the name",
		"merger.field.total.also-named=x format=csv":                   "which csv does not",
	} {
		_, err := ordersSource("debezium-json", options)
		if text := fmt.Sprint(err); !strings.Contains(text, phrase) {
			t.Errorf("%s: got %s, want %s", options, text, phrase)
		}
	}
}

func FuzzTrackedReader(f *testing.F) {
	f.Add(withSchema(2, "id", "total"), withSchema(3, "id"))
	f.Add(debezium("r", `"sequence":"[null,\"6\"]","file":"b.1","version":1,"a":[null]`), debezium("u", `"lsn":-1e3 `))
	c, err := ordersSource("debezium-json", "merger.field.total.also-named=sum")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		changes, _ := readTracked(t, c, []string{first, second})
		for _, change := range changes {
			if change.Version.Position < 0 || (change.Row != nil && change.Row[1].Nanos < 0) {
				t.Errorf("got %+v", change)
			}
		}
	})
}
