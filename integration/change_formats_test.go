package integration

import (
	"testing"
)

// mirrorJob writes job.sql, with a job that applies the change messages in events.jsonl to the table t.
func (l *lake) mirrorJob(format, tableOptions, sourceOptions string) string {
	const columns = "id INT PRIMARY KEY NOT ENFORCED, name STRING, qty INT"
	source := sourceInFormat(format, "events", columns, sourceOptions)
	return l.write("job.sql", "CREATE TABLE t ("+columns+") WITH ('bucket' = '1'"+tableOptions+");\n"+
		source+"INSERT INTO t SELECT * FROM events")
}

func TestTwoTablesOfOneStreamAreNotMixed(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl",
		`{"database":"shop","table":"orders","type":"insert","data":{"id":1,"name":"bolt","qty":5}}`,
		`{"database":"shop","table":"users","type":"delete","data":{"id":1,"name":"ann"}}`,
		`{"database":"shop","table":"users","type":"table-drop"}`,
		`{"database":"shop","table":"orders","type":"insert","data":{"id":2,"name":"nut","qty":6}}`)
	// The second run starts at the change to the table users, and must still remember the table orders.
	for range 2 {
		l.fails(1, []string{"run", l.mirrorJob("maxwell-json", "", deadLetter)}, "line 2", "shop.orders and shop.users")
		l.expect("SELECT * FROM t", "1,bolt,5")
	}
	l.merger("run", l.mirrorJob("maxwell-json", "", "'maxwell-json.table.include' = 'orders'"))
	l.expect("SELECT * FROM t ORDER BY id", "1,bolt,5 2,nut,6")
}

func TestGoldenGateUpdatesKeepTheColumnsThatTheyLeaveOut(t *testing.T) {
	t.Parallel()
	const sums = ", 'merge-engine' = 'aggregation', 'fields.qty.aggregate-function' = 'sum', " +
		"'fields.name.aggregate-function' = 'last_value'"
	for tableOptions, lastUpdate := range map[string]string{
		"":   `"after":{"ID":2,"NAME":null}`,
		sums: `"before":{"ID":2,"NAME":"nut"},"after":{"ID":2,"NAME":null}`,
	} {
		l := newLake(t)
		l.appendLines("events.jsonl",
			`{"op_type":"I","after":{"ID":1,"NAME":"bolt","QTY":5}}`,
			`{"op_type":"I","after":{"ID":2,"NAME":"nut","QTY":6}}`,
			`{"op_type":"U","before":{"ID":1,"QTY":5},"after":{"ID":1,"QTY":7}}`,
			`{"op_type":"U",`+lastUpdate+`}`)
		l.merger("run", l.mirrorJob("ogg-json", tableOptions, ""))
		l.expect("SELECT * FROM t ORDER BY id", "1,bolt,7 2,,6")
	}
}

func TestMaxwellUpdatesFromAMinimalBinlogKeepTheOtherColumns(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl",
		`{"type":"insert","data":{"id":1,"name":"bolt","qty":5}}`, `{"type":"update","data":{"id":1,"qty":7}}`)
	l.merger("run", l.mirrorJob("maxwell-json", "", ""))
	l.expect("SELECT * FROM t", "1,bolt,7")
}

// The option 'merger.absent-field' decides whether a field that a record lacks keeps the stored value, or sets it to
// NULL.
func TestAbsentIsNotNull(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{"keep": "1,,2", "null": "1,,"} {
		l := newLake(t)
		l.write("s.jsonl", `{"k":1,"a":1,"b":2}`+"\n"+`{"k":1,"a":null}`)
		job := l.write("job.sql", "CREATE TABLE t (k INT PRIMARY KEY NOT ENFORCED, a BIGINT, b INT);"+
			jsonSource("s", "k INT, a INT, b INT", "")+
			"INSERT INTO t SELECT k, a + 0, b FROM s")
		l.merger("run", "-D", "merger.absent-field="+setting, job)
		l.expect("SELECT * FROM t", want)
	}
}
