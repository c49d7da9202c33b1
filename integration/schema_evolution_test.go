package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// schemaEvolutionJob fills two sequence groups from two files. It adds and widens columns when the records need that.
const schemaEvolutionJob = `SET 'merger.schema-evolution' = 'true';
	CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, qty INT, a_seq INT, price DECIMAL(4, 1), b_seq INT)
		WITH ('merge-engine' = 'partial-update', 'fields.a_seq.sequence-group' = 'qty',
		'fields.b_seq.sequence-group' = 'price');
	CREATE TABLE a (id INT, n INT, seq INT) WITH ('connector' = 'filesystem', 'path' = 'a.jsonl', 'format' = 'json');
	CREATE TABLE b (id INT, price DECIMAL(4, 1), seq INT)
		WITH ('connector' = 'filesystem', 'path' = 'b.jsonl', 'format' = 'json');
	INSERT INTO t (id, qty, a_seq) SELECT * FROM a;
	INSERT INTO t (id, price, b_seq) SELECT * FROM b;`

func TestSchemaEvolution(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", schemaEvolutionJob)
	l.appendLines("a.jsonl", `{"id":1,"n":1,"seq":1,"note":null}`,
		`{"id":1,"n":9000000000,"seq":5,"note":"new","rank":1}`, `{"id":1,"n":2,"seq":3,"note":"late"}`)
	l.appendLines("b.jsonl", `{"id":1,"price":1.5,"seq":1}`, `{"id":2,"price":12345.25,"seq":1}`)
	l.merger("run", job)
	l.expect("SELECT * FROM t ORDER BY id", "1,9000000000,5,1.50,1,new,1 2,,,12345.25,1,,")
	l.expect("SELECT `value` FROM `t$options` WHERE key = 'fields.a_seq.sequence-group'", `"qty,note,rank"`)
	l.merger("verify", job)

	// A renamed column is still filled, and a dropped column is not added again. A column stays when records no longer
	// have its field.
	l.sql("ALTER TABLE t RENAME note TO remark; ALTER TABLE t DROP `rank`")
	l.appendLines("a.jsonl", `{"id":2,"n":3,"seq":6,"note":"again","rank":2.5}`, `{"id":3,"n":4,"seq":7}`)
	l.merger("run", job)
	l.expect("SELECT * FROM t WHERE id > 1 ORDER BY id", "2,3,6,12345.25,1,again 3,4,7,,,")
	versions := l.csv("SELECT COUNT(*) FROM `t$schemas`")
	l.merger("run", job)
	l.expect("SELECT COUNT(*) FROM `t$schemas`", versions)

	l.appendLines("b.jsonl", `{"id":3,"price":1,"seq":2}`, `{"id":3,"seq":3,"remark":"mine"}`)
	l.fails(1, []string{"run", job, "-D", "merger.on-error=dead-letter"}, "b.jsonl, line 4",
		"the source b brings a new field remark, but a already fills")
	l.expect("SELECT price FROM t WHERE id = 3", "1.00")
}

// Every tenth record brings a new field, and the job is killed several times. Each field must be added exactly once,
// and no record may be lost or repeated.
func testEvolutionThroughKills(k *kafkaLake) {
	const fields = 12
	for i := range 10 * fields {
		k.send(&kgo.Record{Value: fmt.Appendf(nil, `{"id":1,"n":1,"f%d":%d}`, i/10, i)})
	}
	job := k.job("t", earliest+", 'merger.schema-evolution' = 'true'")
	for i := range 8 {
		r := k.start("run", job)
		time.Sleep(time.Duration(i) * 7 * time.Millisecond)
		k.kill(r)
	}
	k.merger("run", job, "--until-caught-up")
	k.expect("SELECT * FROM t", "1,120,9,19,29,39,49,59,69,79,89,99,109,119")
	k.expect("SELECT COUNT(*) FROM `t$schemas`", fmt.Sprint(1+fields))
}

func TestANewFieldFillsAnUnusedColumnWhoseNameDiffersInCase(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"NOTE":"a"}`, `{"id":2,"Note":"b"}`)
	l.merger("run", l.write("job.sql", "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, note STRING);\n"+
		jsonSource("events", "id INT", "'merger.schema-evolution' = 'true'")+
		"INSERT INTO t (id) SELECT id FROM events"))
	l.expect("SELECT * FROM t ORDER BY id", "1,a 2,b")
}
