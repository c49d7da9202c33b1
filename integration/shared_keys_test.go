package integration

import (
	"testing"
	"time"
)

// A table follows a change stream as a mirror, whose own row is the source's previous row, or through a copy of the
// source's rows. The scripts in this file must give the same rows either way. See paymentsJob.play for their form.

const notesRows = "SELECT * FROM t ORDER BY id"

// jobsByPath all give a table of ids, amounts and notes.
var jobsByPath = map[string]paymentsJob{
	"mirror": {table: notesTable, query: "SELECT id, amount, note FROM events", rows: notesRows},
	"mirror by position": {
		table: "(id INT PRIMARY KEY NOT ENFORCED, amount INT, note STRING, lsn BIGINT) WITH ('sequence.field' = 'lsn')",
		query: "SELECT id, amount, note, lsn FROM events",
		rows:  "SELECT id, amount, note FROM t ORDER BY id",
	},
	"copy": {table: notesTable, query: "SELECT id, amount, note FROM events WHERE note <> ''", rows: notesRows},
	"copy with a sum": {
		query: "SELECT id, amount, amount, note, lsn FROM events",
		rows:  "SELECT id, paid, note FROM t WHERE lsn IS NOT NULL ORDER BY id",
	},
}

var sharedKeyScripts = []struct{ name, options, text string }{
	{"four rows with one key", "", `
		0 c 10 1 7 1 first
		0 c 20 1 7 2 second
		0 c 21 1 7 3 third
		0 c 22 1 7 4 fourth
		0 D 23 1 7 4 fourth
		= 1,3,third
		sql ALTER TABLE t SET ('bucket' = '3')
		0 D 24 1 7 1 first
		0 D 25 1 7 3 third
		= 1,2,second`},
	{"a shift and a visit overtake the inserts", "", `
		1 c 30 1 7 2 shifted
		1 D 31 1 7 1 gone
		1 c 32 2 7 4 visitor
		1 D 33 2 7 4 visitor
		=
		0 c 10 1 7 1 gone
		0 r 20 2 7 3 host
		= 1,2,shifted 2,3,host`},
	{"an unchanged value overtakes its insert", "", `
		0 u 30 1 7 2 ~
		0 c 40 3 7 5 later
		1 c 10 1 7 1 long
		1 u 50 2 7 4 ~
		0 c 60 4 7 6 last
		1 c 70 5 7 7 other
		! partition 1, offset 1
		options , ` + deadLetter + `
		= 1,2,long 3,5,later 4,6,last 5,7,other`},
	{"unchanged values overtake their inserts in both partitions", ", " + deadLetter, `
		0 c 10 1 7 1 one
		1 c 20 2 7 2 two
		0 u 30 2 7 4 ~
		1 u 40 1 7 3 ~
		= 1,3,one 2,4,two`},
	{"a truncate of one schema's table", "", `
		0 c@east 10 1 7 1 east
		1 c@west 20 2 7 2 west
		= 1,1,east 2,2,west
		0 c@west 30 3 7 3 west
		0 t@east 50
		= 2,2,west 3,3,west
		1 c@east 35 4 7 4 late
		1 c@west 40 5 7 5 late
		= 2,2,west 3,3,west 5,5,late
		0 t@west 60
		=`},
	{"a row moves to another schema", "", `
		0 c@east 10 1 7 1 east
		0 c@west 20 1 7 1 west
		= 1,1,west
		0 d@east 30 1
		= 1,1,west
		0 d@renamed 40 1
		=`},
	{"shards with one key", ", 'debezium-json.table.include' = 'pay.*'", `
		0 c@east 10 1 7 0 east
		0 c@west 20 1 7 0 west
		0 c@west 30 2 7 0 west
		0 c@west 40 3 7 0 west
		0 c@east 50 3 7 0 east
		= 1,0,west 2,0,west 3,0,east
		0 d@east 60 1
		0 d@east 70 2
		0 u@east 80 3 7 0 ~
		= 1,0,west 2,0,west 3,0,east
		0 c@east 90 2 7 0 east
		0 d@east 100 3
		= 1,0,west 2,0,east 3,0,west
		0 t@east 110
		= 1,0,west 2,0,west 3,0,west
		0 c@east 120 1 7 0 east
		0 t@west 130
		= 1,0,east
		0 d@east 140 1
		=`},
}

func TestRowsThatShareAKey(t *testing.T) {
	t.Parallel()
	for _, script := range sharedKeyScripts {
		for path, job := range jobsByPath {
			t.Run(script.name+"/"+path, func(t *testing.T) {
				t.Parallel()
				job.options = script.options
				job.play(onOwnBroker(t), script.text)
			})
		}
	}
}

func TestTheLogWarnsIfTheDeleteOfAKeyChangeIsMissing(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"mirror", "copy with a sum"} {
		job := jobsByPath[path]
		job.recordAge = time.Hour
		job.play(onOwnBroker(t), "1 c 20 2 7 10 ~ old=1\nlog rows whose key has changed are missing")
	}
}

func TestATruncateLeavesRowsThatMayBeFromAnotherSchema(t *testing.T) {
	t.Parallel()
	jobsByPath["mirror"].play(onOwnBroker(t), `
		0 c@east 10 1 7 1 east
		0 c@west 20 2 7 2 west
		= 1,1,east 2,2,west
		sql INSERT INTO t VALUES (3, 3, 'either')
		0 t@east 30
		log a truncate has left rows
		= 2,2,west 3,3,either`)
}

// The table first reads the source without a key. It then has sums, but no copy.
func TestASnapshotCountsOnceInAPartialCopy(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	change := func(operation string, lsn int, row string) string { return loggedChange("items", operation, lsn, row) }
	run := func(key, count, want string) {
		t.Helper()
		l.merger("run", l.write("job.sql", "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, paid INT, "+
			"largest INT, n INT) WITH ('merge-engine' = 'aggregation', 'fields.default-aggregate-function' = 'sum', "+
			"'fields.largest.aggregate-function' = 'max');"+
			sourceInFormat("debezium-json", "s", "id INT "+key+", parent INT, amount INT", "")+
			"INSERT INTO t SELECT parent, amount, amount, "+count+" FROM s"))
		l.expect(notesRows, want)
	}
	const key = "PRIMARY KEY NOT ENFORCED"
	const small, large = `{"id":1,"parent":7,"amount":5}`, `{"id":2,"parent":7,"amount":10}`
	l.appendLines("s.jsonl", change("r", 100, small))
	run("", "CAST(NULL AS INT)", "7,5,5,")
	// The first snapshot goes on after the copy has been begun.
	l.appendLines("s.jsonl", change("r", 100, `{"id":3,"parent":7,"amount":1}`))
	run("", "CAST(NULL AS INT)", "7,6,5,")
	l.appendLines("s.jsonl", change("r", 100, large), change("c", 200, `{"id":4,"parent":8,"amount":2}`))
	run(key, "1", "7,16,10,1 8,2,2,1")

	// The second snapshot also has two rows that the table has never had.
	l.appendLines("s.jsonl", change("r", 300, small), change("r", 300, large),
		change("r", 300, `{"id":3,"parent":7,"amount":1}`), change("r", 300, `{"id":4,"parent":8,"amount":2}`),
		change("r", 300, `{"id":5,"parent":9,"amount":3}`), change("r", 300, `{"id":6,"parent":9,"amount":4}`))
	run(key, "1", "7,16,10,3 8,2,2,1 9,7,4,2")
	l.appendLines("s.jsonl", change("d", 400, `{"id":2}`), change("d", 400, `{"id":1}`))
	run(key, "1", "7,1,1,1 8,2,2,1 9,7,4,2")
}

func TestARemovedRowComesBackWithItsChildren(t *testing.T) {
	t.Parallel()
	for name, filter := range map[string]string{"mirror": "", "copy": "WHERE v <> ''"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			const position = ", lsn BIGINT METADATA FROM 'value.source.position'"
			job := l.write("job.sql", "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, v STRING, "+
				"o BIGINT, paid INT, p BIGINT) WITH ("+sequenceGroup("o", "v")+", 'fields.p.sequence-group' = 'paid', "+
				"'fields.paid.aggregate-function' = 'sum', 'partial-update.remove-record-on-sequence-group' = 'o');"+
				sourceInFormat("debezium-json", "orders", mirrorSource+position, "")+
				sourceInFormat("debezium-json", "payments", "id INT PRIMARY KEY NOT ENFORCED, n INT"+position, "")+
				"INSERT INTO t (id, v, o) SELECT * FROM orders "+filter+";"+
				"INSERT INTO t (id, paid, p) SELECT 1, n, lsn FROM payments")
			l.appendLines("payments.jsonl", loggedChange("payments", "c", 50, `{"id":9,"n":5}`))
			for i, step := range [][2]string{{"c", "1,a,5"}, {"d", ""}, {"c", "1,a,5"}} {
				l.appendLines("orders.jsonl", loggedChange("orders", step[0], 100*(i+1), mirrorRow(1, "a")))
				l.merger("run", job)
				l.expect("SELECT id, v, paid FROM t", step[1])
			}
		})
	}
}
