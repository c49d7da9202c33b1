package integration

import (
	"fmt"
	"testing"
)

// itemChanges is a change stream of items with a key, each of which belongs to the group g.
func itemChanges(options string) string {
	const columns = "id INT PRIMARY KEY NOT ENFORCED, g STRING, x DOUBLE, n INT"
	return sourceInFormat("debezium-json", "items", columns, options)
}

func (l *lake) putItem(id int, group, x string, n int) {
	l.appendLines("items.jsonl", fmt.Sprintf(`{"op":"u","after":{"id":%d,"g":%q,"x":%s,"n":%d}}`, id, group, x, n))
}

func (l *lake) deleteItem(id int) {
	l.appendLines("items.jsonl", fmt.Sprintf(`{"op":"d","before":{"id":%d}}`, id))
}

// A float that has been taken back leaves no trace, however large it was, and whichever commit it came in.
func TestGroupByTakesValuesBack(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", `CREATE TABLE IF NOT EXISTS t
		(g STRING PRIMARY KEY NOT ENFORCED, total DOUBLE, top DOUBLE, kinds BIGINT, ids STRING);`+itemChanges("")+`
		INSERT INTO t SELECT g, SUM(x), MAX(x), COUNT(DISTINCT n), LISTAGG(CAST(id AS STRING), '+' ORDER BY n DESC)
		FROM items GROUP BY g`)
	const all = "SELECT * FROM t ORDER BY g"
	l.putItem(1, "a", "0.1", 5)
	l.putItem(2, "a", "1e300", 6)
	l.putItem(3, "a", `"Infinity"`, 5)
	l.putItem(4, "b", `"NaN"`, 1)
	l.merger("run", job)
	l.expect(all, "a,Infinity,Infinity,2,2+1+3 b,NaN,NaN,1,4")

	l.deleteItem(3)
	l.putItem(2, "c", "2", 6)
	l.deleteItem(4)
	l.merger("run", job)
	l.expect(all, "a,0.1,0.1,1,1 c,2.0,2.0,1,2")
}

func TestAggregateWithoutKeysHasARowFromTheFirstRun(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, c BIGINT, total FLOAT);"+
		itemChanges("")+"INSERT INTO t SELECT 1, COUNT(*), SUM(CAST(x AS FLOAT)) FROM items")
	l.write("items.jsonl", "")
	l.merger("run", job)
	l.expect("SELECT * FROM t", "1,0,")

	l.putItem(1, "a", "0.1", 0)
	l.putItem(2, "a", "0.4", 0)
	l.merger("run", job)
	l.expect("SELECT * FROM t", "1,2,0.5")

	l.deleteItem(1)
	l.deleteItem(2)
	l.merger("run", job)
	l.expect("SELECT * FROM t", "1,0,")
}

func TestASumThatDoesNotFitSetsItsGroupAsideUntilItFits(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	jobWith := func(options string) string {
		return l.write("job.sql", "CREATE TABLE IF NOT EXISTS t (g STRING PRIMARY KEY NOT ENFORCED, total DOUBLE);"+
			itemChanges(options)+"INSERT INTO t SELECT g, SUM(x) FROM items GROUP BY g")
	}
	l.putItem(1, "a", "1e308", 0)
	l.putItem(2, "a", "1e308", 0)
	l.putItem(3, "b", "1", 0)
	l.fails(0, []string{"run", jobWith("")}, `{"g":"a"}`, "a SUM does not fit DOUBLE")

	job := jobWith(deadLetter)
	l.merger("run", job)
	l.expect("SELECT * FROM t", "b,1.0")
	l.putItem(4, "a", "-1e308", 0)
	l.merger("run", job)
	l.expect("SELECT * FROM t ORDER BY g", "a,1.0E308 b,1.0")
}

func TestOnlyAStatementWithASumMayFillANarrowerColumn(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(appendTable + "CREATE TABLE s (id INT, n INT); INSERT INTO s VALUES (1, 2147483647), (2, 1), (2, 2)")
	l.sql("INSERT INTO t SELECT id, SUM(n) FROM s GROUP BY id")
	l.expect("SELECT * FROM t ORDER BY id", "1,2147483647 2,3")
	l.failsSQL(0, "INSERT INTO t SELECT 0, SUM(n) FROM s", "2147483650 does not fit INT")
	l.failsSQL(0, "SELECT SUM(n) FROM s; INSERT INTO t SELECT 0, COUNT(*) FROM s", "cannot take BIGINT")
}

func TestLastValueOfAChangeStreamNeedsAnOrder(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", keyTable+itemChanges("")+"INSERT INTO t SELECT n, LAST_VALUE(id) FROM items GROUP BY n")
	l.fails(0, []string{"run", job}, "job.sql:3:25", "LAST_VALUE(x ORDER BY ts)")
}

func TestHoppingWindowsCountALateRecord(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const hop = "(ts, INTERVAL '1' HOUR, INTERVAL '2' HOUR)"
	job := l.write("job.sql", "CREATE TABLE IF NOT EXISTS t (since TIMESTAMP(3) PRIMARY KEY NOT ENFORCED, ids STRING);"+
		jsonSource("clicks", "id STRING, ts TIMESTAMP(3)", "")+
		"INSERT INTO t SELECT HOP_START"+hop+", LISTAGG(id, '') FROM clicks GROUP BY HOP"+hop)
	l.appendLines("clicks.jsonl", `{"id":"c","ts":"2026-01-01 05:00:00"}`, `{"id":"n"}`)
	l.merger("run", job)
	l.appendLines("clicks.jsonl", `{"id":"b","ts":"2026-01-01 04:59:59.999"}`, `{"id":"a","ts":"2026-01-01 05:30:00"}`)
	l.merger("run", job)
	l.expect("SELECT HOUR(since), ids FROM t ORDER BY 1", "3,b 4,cba 5,ca")
}

func TestMergeIntoFromGroups(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(dataEvolutionTable + `INSERT INTO t VALUES (1, 10), (1, 20), (2, 5);
		MERGE INTO t USING (SELECT id, SUM(v) AS total FROM t GROUP BY id HAVING COUNT(*) > 1) s ON t.id = s.id
		WHEN MATCHED THEN UPDATE SET v = s.total`)
	l.expect("SELECT DISTINCT id, v FROM t ORDER BY id", "1,30 2,5")
}
