package integration

import (
	"os"
	"strings"
	"testing"
)

const (
	customersTable = "CREATE TABLE IF NOT EXISTS customers (id INT PRIMARY KEY NOT ENFORCED, " +
		"name STRING, city STRING);"
	ordersWithNames = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, name STRING);\n"
	lookedUp        = " customers FOR SYSTEM_TIME AS OF o.pt AS c "
)

var ordersWithProcessingTime = jsonSource("orders", "id INT, customer BIGINT, ts TIMESTAMP(3), pt AS PROCTIME()", "")

// A row keeps what it has found, and a later row finds the table's later rows. The first run looks up a table that the
// job itself fills, and another that a statement fills.
func TestALookupSeesTheLatestRows(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", customersTable+ordersWithNames+ordersWithProcessingTime+
		jsonSource("signups", "id INT, name STRING, city STRING", "")+`
		CREATE TABLE IF NOT EXISTS shops (city STRING, shop STRING);
		CREATE TABLE IF NOT EXISTS offers (id INT, shop STRING);
		INSERT INTO t SELECT o.id, c.name FROM orders o LEFT JOIN`+lookedUp+`ON o.customer = c.id AND c.name <> 'x';
		INSERT INTO customers SELECT * FROM signups;
		INSERT INTO shops VALUES ('Oslo', 'a'), ('Oslo', 'b'), ('Rome', 'c'), (NULL, 'd');
		INSERT INTO offers SELECT /*+ LOOKUP('table' = 'c') */ o.id, s.shop FROM orders o
			JOIN`+lookedUp+`ON o.customer = c.id
			JOIN shops /*+ OPTIONS('lookup.cache' = 'FULL') */ FOR SYSTEM_TIME AS OF o.pt s ON s.city = c.city`)
	l.appendLines("signups.jsonl", `{"id": 1, "name": "Ada", "city": "Oslo"}`, `{"id": 2, "name": "x"}`)
	l.appendLines("orders.jsonl", `{"id": 1, "customer": 1}`, `{"id": 2, "customer": 2}`, `{"id": 3}`)
	l.expectParts(l.merger("check", job), "left lookup in default.customers by", "keeps nothing", "looks each row up")
	l.merger("run", job)
	l.appendLines("signups.jsonl", `{"id": 1, "name": "Bo", "city": "Rome"}`)
	l.appendLines("orders.jsonl", `{"id": 4, "customer": 1}`)
	l.merger("run", job)
	l.expect("SELECT * FROM t ORDER BY id", "1,Ada 2, 3, 4,Bo")
	l.expect("SELECT * FROM offers ORDER BY id, shop", "1,a 1,b 4,c")
	l.expect("SELECT o.id, city FROM (SELECT *, PROCTIME() pt FROM t) o JOIN"+lookedUp+"USING (name)", "4,Rome")
}

// Over a table that changes, a lookup takes back what it has given, although the looked-up row has changed since. The
// job follows those changes while it runs, and goes on after a kill without its local state.
func TestALookupTakesBackWhatItHasGiven(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(customersTable + `CREATE TABLE orders (id INT PRIMARY KEY NOT ENFORCED, city STRING, n INT);
		INSERT INTO customers VALUES (1, 'Ada', 'Oslo'), (2, 'Bo', 'Oslo'), (3, 'Cy', 'Rome')`)
	job := l.write("job.sql", `SET 'execution.checkpointing.interval' = '50 ms';
		CREATE TABLE IF NOT EXISTS t (name STRING PRIMARY KEY NOT ENFORCED, n INT);
		INSERT INTO t SELECT c.name, SUM(o.n) FROM (SELECT *, PROCTIME() AS pt FROM orders) o
			JOIN`+lookedUp+`ON o.city = c.city GROUP BY c.name`)
	process := l.start("run", job)
	for i, step := range []struct{ statements, want string }{
		{"INSERT INTO orders VALUES (1, 'Oslo', 1)", "Ada,1 Bo,1"},
		{"UPDATE customers SET city = 'Rome' WHERE id = 2; INSERT INTO orders VALUES (2, 'Rome', 10)",
			"Ada,1 Bo,11 Cy,10"},
		{"DELETE FROM customers WHERE id = 3; UPDATE orders SET n = 20 WHERE id = 2", "Ada,1 Bo,21"},
		{"TRUNCATE TABLE customers; DELETE FROM orders WHERE id = 1", "Bo,20"},
		{"ALTER TABLE customers ADD age INT FIRST; INSERT INTO customers VALUES (0, 4, 'Di', 'Rome');" +
			"UPDATE orders SET n = 30", "Di,30"},
	} {
		l.sql(step.statements)
		l.eventually(step.want, func() bool { return l.csv("SELECT * FROM t ORDER BY name") == step.want })
		if i == 2 {
			l.kill(process)
			l.must(os.RemoveAll(l.state))
			process = l.start("run", job)
		}
	}
	l.kill(process)
	l.sql("UPDATE orders SET n = 40")
	l.catchUp(job)
	l.expect("SELECT * FROM t", "Di,40")
	for _, path := range filesIn(l.state) {
		if strings.Contains(path, "lookup-") {
			t.Errorf("the killed job has left %s", path)
		}
	}
}

func TestLookupsThatAreRefused(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const insert = "INSERT INTO t SELECT o.id, 'a' FROM orders o "
	for _, m := range []mistake{
		{"JOIN customers FOR SYSTEM_TIME AS OF o.ts c ON o.customer = c.id", "by event time is not supported"},
		{"JOIN orders FOR SYSTEM_TIME AS OF o.pt c ON o.customer = c.id", "only a stored table can be looked up"},
		{"FULL JOIN" + lookedUp + "ON o.customer = c.id", "cannot be a full join"},
		{"JOIN" + lookedUp + "ON o.customer < c.id", "needs an equality"},
		{"JOIN customers /*+ OPTIONS('scan.tag-name' = 'a') */ FOR SYSTEM_TIME AS OF o.pt c ON o.id = c.id",
			"scan.tag-name"},
	} {
		job := l.write("job.sql", customersTable+ordersWithNames+ordersWithProcessingTime+insert+m.input)
		l.fails(2, []string{"run", job}, "job.sql:", m.phrase)
	}
}
