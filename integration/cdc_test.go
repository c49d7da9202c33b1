package integration

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fanInTable is a table in which a change stream fills one sequence group. Its first row already has a value from
// another writer, which the stream must leave alone. The format takes more table options.
const fanInTable = `CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, body STRING, n INT, pos BIGINT, other STRING)
		WITH ('merge-engine' = 'partial-update', 'fields.pos.sequence-group' = 'body,n'%s);
	INSERT INTO t (id, other) VALUES (1, 'kept');`

// cdcJob appends Debezium messages to events.jsonl, and writes a job that reads them into fanInTable. The query is the
// text after SELECT; if it is empty, the job selects all columns. Each message is given as four parts with spaces
// between them: the operation, the old row, the new row, and the members of the object "source".
func (l *lake) cdcJob(tableOptions, sourceOptions, query string, messages ...string) string {
	for _, message := range messages {
		parts := strings.Split(message, " ")
		l.appendLines("events.jsonl",
			fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"source":{%s}}`, parts[0], parts[1], parts[2], parts[3]))
	}
	const columns = "id INT PRIMARY KEY NOT ENFORCED, body STRING, n INT, " +
		"pos BIGINT METADATA FROM 'value.source.position'"
	source := sourceInFormat("debezium-json", "events", columns, sourceOptions)
	return l.write("job.sql", fmt.Sprintf(fanInTable, tableOptions)+source+
		"INSERT INTO t (id, body, n, pos) SELECT "+cmp.Or(query, "* FROM events"))
}

const (
	// unavailableValue is the placeholder that Debezium sends in place of a large value that an update has not changed.
	unavailableValue = `"__debezium_unavailable_value"`
	// summed is a table option for cdcJob, which makes the column n a sum.
	summed = ", 'fields.n.aggregate-function' = 'sum'"
)

// postgresSource returns the last part of a message for cdcJob, for a change at the given position of PostgreSQL's log.
func postgresSource(lsn int) string { return fmt.Sprintf(`"connector":"postgresql","lsn":%d`, lsn) }

func TestPlaceholdersKeepTheStoredValue(t *testing.T) {
	t.Parallel()
	messages := []string{
		`c null {"id":1,"body":"large","n":10} ` + postgresSource(1),
		`u {"id":1,"body":` + unavailableValue + `,"n":10} {"id":1,"body":` + unavailableValue + `,"n":7} ` +
			postgresSource(2),
	}
	for _, options := range []string{"", summed} {
		l := newLake(t)
		l.merger("run", l.cdcJob(options, "", "id, UPPER(body), n, pos FROM events", messages...))
		l.expect("SELECT * FROM t", "1,LARGE,7,2,kept")
	}
	for query, want := range map[string]string{
		"id, CONCAT(body, CAST(n AS STRING)), n, pos FROM events": "large7,7",
		"* FROM events WHERE body <> ''":                          "large,7",
	} {
		l := newLake(t)
		l.merger("run", l.cdcJob("", "", query, messages...))
		l.expect("SELECT body, n FROM t", want)
	}
	// PostgreSQL sends a change of key as a delete and an insert, and the new key has no stored value.
	l := newLake(t)
	l.fails(1, []string{"run", l.cdcJob("", "", "", `c null {"id":2,"body":`+unavailableValue+`} `+postgresSource(1))},
		"the table has none")
}

func TestDeletesThatCarryOnlyTheKey(t *testing.T) {
	t.Parallel()
	insert := `c null {"id":1,"body":"a","n":10} ` + postgresSource(10)
	filled := `d {"id":1,"body":"","n":0} null ` + postgresSource(20)
	l := newLake(t)
	l.merger("run", l.cdcJob("", "", "* FROM events WHERE n > 0", insert, filled, `d {"id":2} null `+postgresSource(40),
		`c null {"id":2,"body":"late","n":1} `+postgresSource(30)))
	l.expect("SELECT * FROM t ORDER BY id", "1,,,20,kept 2,,,40,")

	// If the sequence is not a log position, such a delete has no sequence, and takes effect at the stored sequence.
	l = newLake(t)
	l.merger("run", l.cdcJob(", 'merger.row-owner' = 'pos'", "", "id, body, n, n FROM events", insert, filled))
	l.expect("SELECT * FROM t", "")

	// A sum, and a table with another key, take the old row from the copy of the source's rows.
	for message, want := range map[string]string{
		filled: "0",
		`u {"id":1,"body":null} {"id":1,"n":3} ` + postgresSource(20): "3",
	} {
		l = newLake(t)
		l.merger("run", l.cdcJob(summed, "", "", insert, message))
		l.expect("SELECT n FROM t", want)
	}
	l = newLake(t)
	l.merger("run", l.cdcJob("", "", "n, body, n, pos FROM events", insert, filled))
	l.expect("SELECT COUNT(body) FROM t", "0")
}

func TestLogPositions(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	change := func(body, file string, pos, second, server int) string {
		return fmt.Sprintf(`u null {"id":1,"body":%q} "file":"binlog.%s","pos":%d,"ts_ms":%d000,"server_id":%d`, body,
			file, pos, second, server)
	}
	// The capture tool restarts and repeats an old change. Of two changes with the same position, the later wins.
	l.merger("run", l.cdcJob("", "", "",
		change("a", "000001", 900, 1, 7),
		change("b", "000002", 100, 2, 7),
		change("c", "000002", 100, 2, 7),
		change("a", "000001", 900, 1, 7),
		change("stale", "000002", 99, 2, 7),
	))
	l.expect("SELECT body, pos FROM t", fmt.Sprint("c,", 2<<40+100))
	l.merger("run", l.cdcJob("", "", "", change("failed-over", "000001", 4, 9, 8)))
	l.expect("SELECT body FROM t", "failed-over")

	l = newLake(t)
	l.fails(1, []string{"run", l.cdcJob("", "", "", `c null {"id":1} "connector":"oracle"`)}, "no log position")
}

func TestControlMessagesAndTableWideEvents(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"ts_ms":1}`, `{"schema":{"type":"struct"},"payload":{"ts_ms":2}}`,
		`{"source":{},"ddl":"ALTER TABLE x"}`,
		`{"status":"BEGIN","id":"5:1"}`, `{"op":"m","message":{}}`, `{"schema":null,"payload":null}`)
	job := l.cdcJob("", "", "", `r null {"id":1,"body":"a"} `+postgresSource(1), `t null null `+postgresSource(2),
		`c null {"id":2,"body":"b"} `+postgresSource(3))
	run := l.launch("run", job)
	l.must(run.wait())
	l.expectParts(run.log(), `"control_messages": 5`)
	l.expect("SELECT * FROM t ORDER BY id", "1,,,,kept 2,b,,3,")
}

func TestFormatMetadata(t *testing.T) {
	t.Parallel()
	const second = `"1970-01-01T00:00:01.000Z"`
	for format, c := range map[string]struct {
		// columns lists metadata keys with their types, separated by semicolons.
		columns string
		message string
		// want is a JSON array with the value of each column.
		want string
	}{
		"debezium-json": {
			"source.database STRING; source.schema STRING; source.table STRING; source.timestamp TIMESTAMP_LTZ(3); " +
				"ingestion-timestamp TIMESTAMP_LTZ(3); source.properties MAP<STRING, STRING>; schema STRING",
			`{"schema":{},"payload":{"op":"c","after":{"id":1},"ts_ms":1000,` +
				`"source":{"db":"d","table":"t","ts_ms":1000,"xmin":null}}}`,
			`["d",null,"t",` + second + `,` + second + `,{"db":"d","table":"t","ts_ms":"1000","xmin":null},"{}"]`,
		},
		"canal-json": {
			"database STRING; table STRING; sql-type MAP<STRING, INT>; pk-names ARRAY<STRING>; " +
				"ingestion-timestamp TIMESTAMP_LTZ(3); event-timestamp TIMESTAMP_LTZ(3)",
			`{"type":"INSERT","data":[{"id":"1"}],"database":"d","table":"t",` +
				`"sqlType":{"id":4},"pkNames":["id"],"ts":1000,"es":1000}`,
			`["d","t",{"id":4},["id"],` + second + `,` + second + `]`,
		},
		"maxwell-json": {
			"table STRING; primary-key-columns ARRAY<STRING>; ingestion-timestamp TIMESTAMP_LTZ(3); " +
				"source.position BIGINT",
			`{"type":"insert","data":{"id":1},"table":"t","primary_key_columns":["id"],"ts":1,` +
				`"position":"master.000001:5"}`,
			`["t",["id"],` + second + `,1099511627781]`,
		},
		"ogg-json": {
			"table STRING; primary-keys ARRAY<STRING>; ingestion-timestamp TIMESTAMP_LTZ(3); " +
				"event-timestamp TIMESTAMP_LTZ(3)",
			`{"op_type":"I","after":{"id":1},"table":"t","primary_keys":["id"],` +
				`"current_ts":"1970-01-01T00:00:01.000000","op_ts":"1970-01-01 00:00:01.000000"}`,
			`["t",["id"],` + second + `,` + second + `]`,
		},
	} {
		l := newLake(t)
		table := ""
		source := ""
		want := map[string]any{"id": parse("1")}
		for i, column := range strings.Split(c.columns, "; ") {
			key, typ, _ := strings.Cut(column, " ")
			table = fmt.Sprintf("%s, c%d %s", table, i, typ)
			source = fmt.Sprintf("%s, c%d %s METADATA FROM 'value.%s' VIRTUAL", source, i, typ, key)
			want[fmt.Sprint("c", i)] = parse(c.want).([]any)[i]
		}
		l.appendLines("events.jsonl", c.message)
		l.merger("run", l.write("job.sql", "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED"+table+");"+
			sourceInFormat(format, "events", "id INT"+source, "")+"INSERT INTO t SELECT * FROM events"))
		if got := l.sql("SELECT * FROM t")[0]; canonical(parse(got)) != canonical(want) {
			t.Errorf("%s: got %s, want %v", format, got, want)
		}
	}
}

// In a Debezium topic, the tombstone that follows a delete must change nothing, but must still count as read.
func testTombstone(k *kafkaLake) {
	for _, message := range []string{
		`{"op":"c","after":{"id":1,"n":10}}`,
		`{"op":"c","after":{"id":1,"n":3}}`,
		`{"op":"d","before":{"id":1,"n":3}}`,
	} {
		k.send(&kgo.Record{Key: []byte("1"), Value: []byte(message)})
	}
	k.send(&kgo.Record{Key: []byte("1")})
	job := k.write("t.sql", sumTable("t")+k.source("id INT, n INT", earliest+", 'format' = 'debezium-json'")+
		"INSERT INTO t SELECT * FROM events")
	for range 2 {
		k.merger("run", job, "--until-caught-up")
		k.expect("SELECT n FROM t", "10")
	}
	k.expectNoLag(4)
}
