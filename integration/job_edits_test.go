package integration

import (
	"strings"
	"testing"
)

func TestEditingAJob(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("a.jsonl", `{"id":1,"n":1}`)
	l.appendLines("b.jsonl", `{"id":1,"n":2}`)
	table := l.write("table.sql", sumTable("t"))
	stream := func(name, expression string) string {
		return l.write(name+".sql",
			jsonSource(name, "id INT, n INT", "")+"INSERT INTO t SELECT id, "+expression+" FROM "+name)
	}
	run := func(want string, files ...string) {
		t.Helper()
		l.merger(append([]string{"run", table}, files...)...)
		l.expect("SELECT n FROM t", want)
	}
	run("1", stream("a", "n"))
	// An added source is read from its start, and the other source goes on from its position.
	run("3", "a.sql", stream("b", "n"))

	// When a source is removed, the table keeps its values and its position. When the source is back, it goes on from
	// there.
	l.appendLines("a.jsonl", `{"id":1,"n":4}`)
	l.appendLines("b.jsonl", `{"id":1,"n":8}`)
	run("11", "b.sql")
	run("15", "a.sql", "b.sql")

	// A changed query applies only to new records. merger verify reports that the older records would now give other
	// values.
	l.appendLines("a.jsonl", `{"id":1,"n":16}`)
	run("175", stream("a", "n * 10"), "b.sql")
	l.fails(1, words("verify table.sql a.sql b.sql"), "differs")

	l.appendLines("b.jsonl", `{"id":1,"n":25}`)
	renamed := func(options string) string {
		return l.write("c.sql", strings.Replace(jsonSource("c", "id INT, n INT", options), "c.jsonl", "b.jsonl", 1)+
			"INSERT INTO t SELECT * FROM c")
	}
	for _, command := range words("check run") {
		l.fails(1, []string{command, table, renamed("")}, "would read it again", "'merger.source-name' = 'b'")
	}
	run("200", renamed("'merger.source-name' = 'b'"))
}

// A table is first filled from a file, and then from Kafka. The Kafka source may have the same name as the file source,
// as in t, or another name, as in u.
func testBackfill(k *kafkaLake) {
	k.appendLines("events.jsonl", `{"id":1,"n":1}`, `{"id":1,"n":2}`)
	k.send(amounts(0, 2, 4)...)
	k.merger("run", k.fileJob("", "", "n"))
	old := "CREATE TABLE old (id INT, n INT) " + fileSource("events.jsonl", "json") + ";\n"
	k.merger("run", k.write("backfill.sql", sumTable("u")+old+"INSERT INTO u SELECT * FROM old"))
	const after = "'scan.startup.mode' = 'specific-offsets', 'scan.startup.specific-offsets' = 'partition:0,offset:1'"
	for range 2 {
		k.catchUp("t", after, "7")
		k.catchUp("u", after, "7")
	}
	k.merger("verify", "backfill.sql", "u.sql")
	k.merger("run", "job.sql")
	k.expect("SELECT n FROM t", "7")
}
