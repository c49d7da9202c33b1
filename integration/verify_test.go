package integration

import (
	"testing"

	"merger/integration/internal/peer"
)

func TestVerifyListsWhatDiffers(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":1}`, `{"id":2,"n":2}`, `{"id":3,"n":3}`)
	job := l.write("job.sql",
		`CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT, seen DOUBLE); INSERT INTO t VALUES (9, 9, 9);`+
			jsonSource("events", "id INT, n INT", "")+"INSERT INTO t SELECT id, n, IF(n = 3, 0, RAND()) FROM events")
	l.fails(1, []string{"verify", job}, "run the job first")
	l.merger("run", job)
	l.appendLines("events.jsonl", `{"id":1,"n":100}`)
	if out := l.merger("verify", job); out != "" {
		t.Errorf("an equal table has %s", out)
	}

	l.sql("UPDATE t SET n = NULL WHERE id = 2; DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (4, 4, NULL)")
	out, err := peer.Output(l.command("verify", job, "--output", "jsonl"))
	l.failed(err, 1, "differs from its sources in 3 of 5 rows", "in 3 statements")
	sameRows(t, "the differences", lines(out), []string{
		`{"table":"default.t","key":"{\"id\":2}","column":"n","stored":null,"recomputed":"2"}`,
		`{"table":"default.t","key":"{\"id\":3}","column":"*","stored":null,` +
			`"recomputed":"{\"id\":3,\"n\":3,\"seen\":0.0}"}`,
		`{"table":"default.t","key":"{\"id\":4}","column":"*","stored":"{\"id\":4,\"n\":4,\"seen\":null}",` +
			`"recomputed":null}`,
	})
	l.fails(1, []string{"verify", job, "--limit", "1"}, "1 of 3 differences")
	l.fails(2, []string{"verify", job, "--table", "u"}, "writes no table u")
	l.expect("SELECT COUNT(*) FROM `t$snapshots`", "6")
}

// merger verify reads a topic again from where the table started. It works as long as retention has kept all records
// since then.
func testKafkaVerify(k *kafkaLake) {
	k.send(amounts(0, 1, 2)...)
	latest := "'scan.startup.mode' = 'latest-offset'"
	k.catchUp("t", latest, "")
	k.send(append(amounts(0, 4, 8), amounts(1, 16)...)...)
	k.catchUp("t", latest, "28")
	k.send(amounts(1, 32)...)
	k.deleteRecordsBelow(2)
	k.merger("verify", "t.sql")
	k.sql("UPDATE t SET n = 27")
	k.fails(1, words("verify t.sql"), "in 1 of 1 row")
	k.deleteRecordsBelow(3)
	k.fails(1, words("verify t.sql"), "no longer holds enough history", "partition 0 has lost offsets 2 to 2")
}
