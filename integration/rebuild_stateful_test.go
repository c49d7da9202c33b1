package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
)

// This file tests how tables with joins and groups are changed, and what the commands around a job do with them.

const (
	namedOrdersTable = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, qty INT, name STRING) " +
		"WITH ('bucket' = '1', " + withChangelog + ");\n"
	fromOrdersAndCustomers = " FROM orders o LEFT JOIN customers c ON o.customer = c.id"
	namedOrders            = "SELECT * FROM t ORDER BY id"
)

// joinJob writes a job that joins orders.jsonl with customers.jsonl. Before and query are SQL.
func (l *lake) joinJob(before, query string) string {
	return l.write("job.sql", before+
		sourceInFormat("debezium-json", "orders", "id INT PRIMARY KEY NOT ENFORCED, customer INT, qty INT", "")+
		sourceInFormat("debezium-json", "customers", "id INT PRIMARY KEY NOT ENFORCED, name STRING, tier INT", "")+
		"INSERT INTO t "+query)
}

// withJoinedOrders returns a lake whose table t has two orders, with the names of their customers.
func withJoinedOrders(t *testing.T) (l *lake, job string) {
	l = newLake(t)
	l.appendLines("customers.jsonl", upsert(`"id":1,"name":"Ann","tier":3`), upsert(`"id":2,"name":"Bo","tier":4`))
	l.appendLines("orders.jsonl", upsert(`"id":10,"customer":1,"qty":1`), upsert(`"id":20,"customer":2,"qty":2`),
		upsert(`"id":30,"customer":2,"qty":3`), `{"op":"d","before":{"id":30}}`)
	job = l.joinJob(namedOrdersTable, "SELECT o.id, o.qty, c.name"+fromOrdersAndCustomers)
	l.merger("run", job)
	l.expect(namedOrders, "10,1,Ann 20,2,Bo")
	return l, job
}

func TestARebuildUndoesATruncate(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("orders.jsonl", upsert(`"id":10,"customer":1,"qty":1`))
	job := l.joinJob(namedOrdersTable, "SELECT customer, SUM(qty), 'x' FROM orders GROUP BY customer")
	l.merger("run", job)
	l.sql("TRUNCATE TABLE t")
	l.appendLines("orders.jsonl", upsert(`"id":40,"customer":1,"qty":4`))
	l.merger("run", job)
	l.expect(namedOrders, "1,4,x")
	l.replaceInFile(job, "SUM(qty)", "SUM(10 * qty)")
	l.merger("run", job, "--rebuild", "--discard-other-writes")
	l.expect(namedOrders, "1,50,x")
}

func TestANewQueryGetsTheRowsOfASharedGroup(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("orders.jsonl", upsert(`"id":1,"customer":1`))
	l.appendLines("customers.jsonl", upsert(`"id":1`))
	const before = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, a BIGINT, b BIGINT) " +
		"WITH ('merge-engine' = 'partial-update');\n" +
		"CREATE TEMPORARY VIEW counts AS SELECT k, COUNT(*) AS n FROM (VALUES (1), (1)) AS v (k) GROUP BY k;\n"
	const first = "(id, a) SELECT id, n FROM orders JOIN counts ON id = k;\n"
	l.merger("run", l.joinJob(before, first))
	job := l.joinJob(before, first+"INSERT INTO t (id, b) SELECT id, n FROM customers JOIN counts ON id = k")
	l.fails(2, []string{"run", job}, "shares with an older query", "--rebuild")
	l.merger("run", job, "--rebuild")
	l.expect("SELECT * FROM t", "1,2,2")
}

func TestAChangedJoinIsRebuiltFromStoredState(t *testing.T) {
	t.Parallel()
	l, _ := withJoinedOrders(t)
	job := l.joinJob(namedOrdersTable, "SELECT o.id, 10 * o.qty, UPPER(c.name)"+fromOrdersAndCustomers)
	snapshots := l.csv(countOfT)
	l.fails(2, []string{"run", job}, "job.sql:", "has changed", "--rebuild")
	l.fails(2, []string{"check", job}, "--rebuild")
	l.expect(countOfT, snapshots)

	// The sources now hold only later records.
	for _, name := range []string{"orders", "customers"} {
		l.must(os.Remove(filepath.Join(l.dir, name+".jsonl")))
		l.replaceInFile(job, name+".jsonl", name+"-2.jsonl")
	}
	l.appendLines("orders-2.jsonl", upsert(`"id":40,"customer":1,"qty":4`))
	l.appendLines("customers-2.jsonl", upsert(`"id":3,"name":"Cy"`))
	l.merger("run", job, "--rebuild")
	l.expect(namedOrders, "10,10,ANN 20,20,BO 40,40,ANN")
	l.appendLines("customers-2.jsonl", upsert(`"id":1,"name":"Eve"`), `{"op":"d","before":{"id":2}}`)
	l.merger("run", job)
	l.expect(namedOrders, "10,10,EVE 20,20, 40,40,EVE")

	// No copy holds the column tier.
	l.replaceInFile(job, "10 * o.qty", "c.tier")
	l.fails(1, []string{"run", job, "--rebuild"}, "cannot be rebuilt", "source customers")
	l.expect(namedOrders, "10,10,EVE 20,20, 40,40,EVE")
}

func TestAChangedSumIsRebuiltFromItsCopy(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	write := func(query string) string {
		return k.write("job.sql", "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, n INT, m INT) WITH ("+
			aggregation+andAggregate("n", "sum")+andAggregate("m", "max")+");"+
			k.source("id INT, k INT, n INT", "'format' = 'debezium-json', "+earliest)+"INSERT INTO t "+query)
	}
	change := func(id, key, n int) {
		value := upsert(fmt.Sprintf(`"id":%d,"k":%d,"n":%d`, id, key, n))
		k.send(&kgo.Record{Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: []byte(value)})
	}
	change(1, 1, 1)
	change(2, 1, 2)
	change(3, 2, 4)
	k.merger("run", write("SELECT k, n, n FROM events"), "--until-caught-up")
	k.deleteRecordsBelow(3)
	job := write("SELECT k, 10 * n, -n FROM events")
	k.merger("run", job, "--until-caught-up", "--rebuild")
	k.expect(namedOrders, "1,30,-1 2,40,-4")
	change(1, 2, 8)
	k.merger("run", job, "--until-caught-up", "--rebuild")
	k.expect(namedOrders, "1,20,-2 2,120,-4")
}

// One edit of the job file, and one command, add a column and fill it. The old job is still running.
func TestAddAColumnToAJoin(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	k.create("customers")
	write := func(table, tier string) string {
		const options = "'format' = 'debezium-json', " + earliest
		customers := strings.ReplaceAll(k.source("id INT PRIMARY KEY NOT ENFORCED, name STRING, tier INT", options),
			"events", "customers")
		return k.write("job.sql", "SET 'execution.checkpointing.interval' = '50 ms';"+table+customers+
			k.source("id INT PRIMARY KEY NOT ENFORCED, customer INT, qty INT", options)+
			"INSERT INTO t SELECT o.id, o.qty, c.name"+tier+" FROM events o JOIN customers c ON o.customer = c.id")
	}
	order := func(qty int) { k.produce(time.Now(), upsert(fmt.Sprintf(`"id":10,"customer":1,"qty":%d`, qty))) }
	k.send(&kgo.Record{Topic: "customers", Value: []byte(upsert(`"id":1,"name":"Ann","tier":3`))})
	order(0)
	old := k.start("run", write(namedOrdersTable, ""))
	k.eventually("the old job's row", func() bool { return k.csv(namedOrders) == "10,0,Ann" })

	k.state += "-new"
	job := write(namedOrdersTable+"ALTER TABLE t ADD tier INT;", ", c.tier")
	next := k.launch("run", job, "--rebuild")
	orders := 0
	k.eventually("the rebuild", func() bool {
		orders++
		order(orders)
		return strings.Contains(next.log(), "started") || strings.Contains(next.log(), "merger:")
	})
	k.expectParts(next.log(), `"from_state": ["events"]`)
	k.failed(old.wait(), 1, "a newer run has taken over")
	want := fmt.Sprintf("10,%d,Ann,3", orders)
	k.eventually(want, func() bool { return k.csv(namedOrders) == want })
	k.must(next.signal(os.Interrupt))
	k.merger("verify", job)
	k.expectGrowing("t", "qty")

	restarted := k.start("run", job, "--rebuild")
	k.expectParts(restarted.log(), "nothing to rebuild")
	k.must(restarted.signal(os.Interrupt))
}

func TestUnusedColumnsNeedNoRebuild(t *testing.T) {
	t.Parallel()
	l, job := withJoinedOrders(t)
	l.sql("ALTER TABLE t ADD (note STRING FIRST, other INT); ALTER TABLE t DROP other")
	l.sql("ALTER TABLE t RENAME name TO who")
	l.replaceInFile(job, "name STRING, tier INT", "city STRING, name STRING")
	l.appendLines("customers.jsonl", upsert(`"id":1,"name":"Eve"`))
	if report := l.merger("check", job, "--rebuild"); strings.Contains(report, "A run will") {
		t.Errorf("the job needs more than a start:\n%s", report)
	}
	l.merger("run", job)
	l.expect(namedOrders, ",10,1,Eve ,20,2,Bo")
}

// totalsJob writes a job that groups the plain records of events.jsonl.
func (l *lake) totalsJob(alter, typeOfN, sourceOptions string) string {
	return l.write("job.sql",
		"CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, total INT, highest INT, kinds BIGINT);"+alter+
			jsonSource("events", "id INT, n "+typeOfN, sourceOptions)+
			"INSERT INTO t SELECT id, SUM(n), MAX(n), COUNT(DISTINCT n) FROM events GROUP BY id")
}

func TestAWiderIntegerKeepsTheStateOfAGroup(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":2000000000}`, `{"id":2,"n":5}`)
	l.merger("run", l.totalsJob("", "INT", ""))
	l.write("events.jsonl", `{"id":2,"n":5}`+"\n"+`{"id":1,"n":2000000000}`+"\n"+`{"id":1,"n":5000000000}`+"\n")
	l.renameFile("events.jsonl", "later.jsonl")

	job := l.totalsJob("ALTER TABLE t MODIFY (total BIGINT, highest BIGINT);", "BIGINT", "")
	l.replaceInFile(job, "events.jsonl", "later.jsonl")
	l.expectParts(l.merger("check", job), "keep the state")
	l.merger("run", job)
	l.expect(namedOrders, "1,9000000000,5000000000,2 2,10,5,1")
}

func TestAWiderDecimalRebuildsAGroupByItself(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":1}`)
	l.merger("run", l.totalsJob("", "INT", ""))
	l.appendLines("events.jsonl", `{"id":1,"n":1.0}`, `{"id":1,"n":2.5}`)
	job := l.totalsJob("ALTER TABLE t MODIFY (total DECIMAL(38, 1), highest DECIMAL(11, 1));", "DECIMAL(11, 1)", "")
	l.merger("run", job)
	l.expect("SELECT * FROM t", "1,4.5,2.5,2")
	l.merger("verify", job)
}

func TestSchemaEvolutionWidensAGroup(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.totalsJob("", "INT", "'merger.schema-evolution' = 'true'")
	l.appendLines("events.jsonl", `{"id":1,"n":1}`)
	l.merger("run", job)
	l.appendLines("events.jsonl", `{"id":1,"n":1,"extra":"x"}`, `{"id":1,"n":5000000000}`, `{"id":1,"n":1}`)
	l.merger("run", job)
	l.expect("SELECT * FROM t", "1,5000000003,5000000000,2")
	l.appendLines("events.jsonl", `{"id":1,"n":0.5}`)
	l.merger("run", job)
	l.expect("SELECT CAST(total AS DECIMAL(20, 1)), kinds FROM t", "5000000003.5,3")
	l.merger("verify", job)
}

func TestSchemaEvolutionNeverRoundsASum(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, n DECIMAL(38, 2));"+
		jsonSource("events", "id INT, n DECIMAL(12, 2)", "'merger.schema-evolution' = 'true'")+
		"INSERT INTO t SELECT id, SUM(n) FROM events GROUP BY id")
	l.replaceInFile(job, "'json'", "'debezium-json', 'debezium-json.schema-include' = 'true'")
	send := func(scale int, base64 string) {
		l.appendLines("events.jsonl", fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"field":"after",`+
			`"type":"struct","fields":[{"field":"id","type":"int32"},{"field":"n","type":"bytes",`+
			`"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d",`+
			`"connect.decimal.precision":"%d"}}]}]},"payload":{"op":"c","after":{"id":1,"n":%q}}}`,
			scale, 10+scale, base64))
	}
	send(2, "AQ==")
	l.merger("run", job)
	send(4, "AQ==")
	l.fails(0, []string{"run", job}, "DECIMAL(38, 4)", "would round")
	l.expect("SELECT n FROM t", "0.01")
}

func TestVerifyAndExplainOfAJoin(t *testing.T) {
	t.Parallel()
	l, job := withJoinedOrders(t)
	l.appendLines("customers.jsonl", upsert(`"id":2,"name":"Cy"`), upsert(`"id":1,"name":"Eve"`))
	l.merger("run", job)
	l.appendLines("customers.jsonl", upsert(`"id":1,"name":"not read yet"`))
	l.merger("verify", job)
	l.sql("UPDATE t SET name = 'x' WHERE id = 10")
	out, err := peer.Output(l.command("verify", job, "--output", "csv"))
	l.failed(err, 1, "differs from its sources in 1 of 2 rows")
	l.expectParts(out, "name,x,Eve")

	l.expectParts(l.merger("explain", job, "--key", "10", "--output", "jsonl"),
		"the commit read customers.jsonl:1-2, orders.jsonl:1-4", `qty: null → 1`,
		"the commit read customers.jsonl:3-4", `name: \"Ann\" → \"Eve\"`, "a statement has written the table")
	l.expectParts(l.merger("explain", job, "--key", "10"), "computes (id, qty, name) from orders, customers")
}

func TestVerifySaysWhatItCannotCheck(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":1}`, `{"id":1,"n":2}`)
	run := func(table, expression string) string {
		job := l.write(table+".sql", "CREATE TABLE "+table+" (id INT PRIMARY KEY NOT ENFORCED, x DOUBLE);"+
			jsonSource("events", "id INT, n INT", "")+
			"INSERT INTO "+table+" SELECT id, "+expression+" FROM events GROUP BY id")
		l.merger("run", job)
		return job
	}
	l.merger("verify", run("t", "SUM(n) * RAND()"))
	l.fails(1, []string{"verify", run("u", "SUM(n * RAND())")}, "cannot be verified", "a random value")
}

func TestReplayReachesAGroup(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":1}`, `{"id":1,"n":"two"}`)
	l.appendLines("events.jsonl", `{"id":2,"n":2147483647}`, `{"id":2,"n":"one"}`)
	job := l.totalsJob("", "INT", deadLetter)
	l.merger("run", job)
	l.merger("run", job)
	l.expect(namedOrders, "1,1,1,1 2,2147483647,2147483647,1")

	// The user corrects the records in their dead letters. One of them then overflows its group's sum.
	l.sql(`UPDATE t_dead_letters SET ` + "`value`" + ` = CAST(IF(` + "`offset`" +
		` = 2, '{"id":1,"n":2}', '{"id":2,"n":1}') AS BYTES)`)
	l.replays(job, "default.t,2,0,0")
	l.expect(namedOrders, "1,3,2,2")
	l.expect("SELECT stage FROM t_dead_letters", "row")
	l.replays(job, "default.t,0,0,1")
	l.appendLines("events.jsonl", `{"id":2,"n":-2}`)
	l.merger("run", job)
	l.expect(namedOrders, "1,3,2,2 2,2147483646,2147483647,3")
	l.expect("SELECT stage FROM t_dead_letters", "")
}

func TestStatementsOnATableWithAJoin(t *testing.T) {
	t.Parallel()
	l, job := withJoinedOrders(t)
	first := l.csv("SELECT MAX(snapshot_id) FROM `t$snapshots`")
	rename := func(name, want string) {
		t.Helper()
		l.appendLines("customers.jsonl", upsert(`"id":1,"name":"`+name+`"`))
		l.merger("run", job)
		l.expect(namedOrders, want)
	}
	rename("Eve", "10,1,Eve 20,2,Bo")
	l.expect("CALL sys.rollback_to('default.t', "+first+");"+namedOrders, "10,1,Ann 20,2,Bo")
	rename("Fay", "10,1,Fay 20,2,Bo")
	l.sql("ALTER TABLE t SET ('bucket' = '3')")
	rename("Gus", "10,1,Gus 20,2,Bo")
	l.merger("verify", job)

	l.failsSQL(0, "TRUNCATE TABLE t", "a join fills default.t", "DELETE its rows")
	l.sql("DELETE FROM t")
	l.appendLines("orders.jsonl", upsert(`"id":50,"customer":1,"qty":5`), upsert(`"id":60,"customer":2,"qty":6`))
	rename("Hal", "10,1,Hal 50,5,Hal 60,6,Bo")

	other := filepath.Join(l.dir, "other")
	l.must(os.CopyFS(other, os.DirFS(tableFolder(l.warehouse, "t"))))
	l.sql("DROP TABLE t")
	l.fails(2, []string{"adopt", job, "--from", other}, "cannot be adopted")
}

func TestAResetOfOffsetsLeavesAGroupOfKeyedRowsRight(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	write := func(aggregate string) string {
		return k.write("job.sql", keyTable+
			k.source("id INT PRIMARY KEY NOT ENFORCED, n INT", "'format' = 'debezium-json', "+earliest)+
			"INSERT INTO t SELECT 1, "+aggregate+" FROM events")
	}
	k.produce(time.Now(), upsert(`"id":1,"n":1`), upsert(`"id":2,"n":2`), upsert(`"id":1,"n":4`))
	job := write("SUM(n)")
	k.merger("run", job, "--until-caught-up")
	k.merger("offsets", job, "--reset", "earliest")
	k.merger("run", job, "--until-caught-up")
	k.expect(allRows, "1,6")
	k.merger("offsets", job, "--reset", "earliest")
	k.merger("run", write("MAX(n)"), "--until-caught-up", "--rebuild")
	k.expect(allRows, "1,4")
}

// Rows without a key are told apart by all their columns, also by those that the query does not read.
func TestAChangeStreamWithoutAKeyFollowsItsColumns(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	write := func(columns string) string {
		return l.write("job.sql", keyTable+sourceInFormat("debezium-json", "events", "n INT"+columns, "")+
			"INSERT INTO t SELECT 1, SUM(n) FROM events")
	}
	change := func(op, image string, n int) {
		l.appendLines("events.jsonl", fmt.Sprintf(`{"op":"%s","%s":{"n":%d,"price":5}}`, op, image, n))
	}
	for _, n := range []int{1, 2, 4} {
		change("c", "after", n)
	}
	l.merger("run", write(", price INT"))
	change("d", "before", 1)
	l.merger("run", write(", price DECIMAL(12, 2)"))
	l.expect(allRows, "1,6")
	change("d", "before", 2)
	l.fails(2, []string{"run", write("")}, "no longer has the column price", "--rebuild")
	l.merger("run", write(""), "--rebuild")
	l.expect(allRows, "1,4")
}

func TestAnInstanceRebuildsTheTableThatItOwns(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	run := func(aggregate string, flags ...string) {
		job := k.write("job.sql", keyTable+k.source("id INT, n INT", "'format' = 'json', "+earliest)+
			"INSERT INTO t SELECT id, "+aggregate+" FROM events GROUP BY id")
		k.merger(append([]string{"run", job, "--until-caught-up", "--group", "g"}, flags...)...)
	}
	k.send(amounts(0, 1, 2)...)
	run("SUM(n)")
	k.send(amounts(1, 4)...)
	run("MIN(n)", "--rebuild")
	k.expect(allRows, "1,1")
}

// A running job widens its state when a column of its table is widened.
func TestARunningGroupFollowsAWiderColumn(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	job := k.write("job.sql", "SET 'execution.checkpointing.interval' = '50 ms';"+
		"CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, n INT);"+
		k.source("id INT, n INT", "'format' = 'json', "+earliest)+
		"INSERT INTO t SELECT id, SUM(n) FROM events GROUP BY id")
	r := k.start("run", job)
	k.send(amounts(0, 2000000000)...)
	k.awaitSum("2000000000")
	k.deleteRecordsBelow(1)
	k.sql("ALTER TABLE t MODIFY n BIGINT")
	k.send(amounts(0, 2000000000)...)
	k.awaitSum("4000000000")
	k.must(r.signal(os.Interrupt))
}

func TestTheFirstRunOfAQueryIsNoEdit(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	write := func(aggregate string) string {
		return l.write("job.sql", keyTable+jsonSource("events", "n INT", "")+
			"INSERT INTO t SELECT 1, CAST("+aggregate+" AS INT) FROM events")
	}
	l.write("events.jsonl", "")
	l.merger("run", write("COUNT(*)"))
	l.expect(allRows, "1,0")
	l.merger("run", write("COUNT(*) + 1"), "--rebuild")
	l.expect(allRows, "1,1")
}

func TestARebuildOfLayers(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	write := func(factor, aggregate string) string {
		return l.write("job.sql", keyTable+strings.Replace(keyTable, " t ", " u ", 1)+
			jsonSource("events", "id INT, n INT", "")+
			"INSERT INTO t SELECT id, "+factor+" * n FROM events; INSERT INTO u SELECT 1, "+aggregate+" FROM t")
	}
	l.appendLines("events.jsonl", `{"id":1,"n":1}`, `{"id":2,"n":2}`)
	l.merger("run", write("1", "SUM(v)"))
	for _, step := range []struct{ factor, aggregate, want string }{
		{"10", "SUM(v)", "30"}, {"10", "MAX(v)", "20"}, {"100", "MIN(v)", "100"},
	} {
		job := write(step.factor, step.aggregate)
		l.merger("run", job, "--rebuild")
		l.expect("SELECT v FROM u", step.want)
		l.merger("verify", job)
	}
}

func TestALookupJoinIsRebuiltAndCannotAlwaysBeVerified(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	write := func(expression string) string {
		return l.write("job.sql", keyTable+jsonSource("events", "id INT, n INT, pt AS PROCTIME()", "")+
			"INSERT INTO t SELECT e.id, "+expression+" FROM events e "+
			"JOIN prices FOR SYSTEM_TIME AS OF e.pt AS p ON e.n = p.id")
	}
	l.sql("CREATE TABLE prices (id INT PRIMARY KEY NOT ENFORCED, price INT); INSERT INTO prices VALUES (7, 1)")
	l.appendLines("events.jsonl", `{"id":1,"n":7}`)
	job := write("p.price")
	l.merger("run", job)
	l.merger("verify", job)
	l.sql("INSERT INTO prices VALUES (7, 2)")
	l.fails(1, []string{"verify", job}, "cannot be verified", "looks rows up")
	l.merger("run", write("10 * p.price"), "--rebuild")
	l.expect(allRows, "1,20")

	// The job now fills the table that it looks up, which must get its rows before the rebuild.
	l.appendLines("costs.jsonl", `{"id":7,"price":3}`)
	l.replaceInFile(job, "JOIN prices", "JOIN costs")
	l.replaceInFile(job, "INSERT INTO t", "CREATE TABLE costs LIKE prices;"+
		strings.Replace(jsonSource("costs", "id INT, price INT", ""), "costs", "new_costs", 1)+
		"INSERT INTO costs SELECT * FROM new_costs; INSERT INTO t")
	l.merger("run", job, "--rebuild")
	l.expect(allRows, "1,30")
}
