package integration

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestCheckSaysWhatTheKeyIsAndWhatIsKept(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	const (
		columns = "id INT, order_id INT, n INT"
		options = earliest + ", 'format' = 'debezium-json'"
		insert  = `{"op":"c","after":{"id":1,"order_id":7,"n":5}}`
		mirror  = `CREATE TABLE m (id INT PRIMARY KEY NOT ENFORCED, n INT); INSERT INTO m SELECT id, n FROM events`
		totals  = `CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, total INT, largest INT) WITH (
			'merge-engine' = 'aggregation', 'fields.total.aggregate-function' = 'sum',
			'fields.largest.aggregate-function' = 'max');
			INSERT INTO t SELECT order_id, n, n FROM events`
	)
	declared := k.source(columns+", PRIMARY KEY (id) NOT ENFORCED", options)
	undeclared := k.source(columns, options)
	check := func(job string, parts ...string) {
		k.Helper()
		k.expectParts(k.merger("check", k.write("job.sql", job)), parts...)
	}
	check(k.source(columns, earliest+", 'format' = 'json'")+mirror, "Key: none, since its records are not changes")
	check(declared+mirror, "Key: (id), from its PRIMARY KEY", "Kept: no copy, because the table's key is the source's")
	check(declared+totals, "Kept: a copy of (order_id, n), because the table's key is not the source's",
		"Kept: the inputs of (largest),", "With --group, one instance")
	check(undeclared+totals, "Key: not known yet")

	k.send(&kgo.Record{Value: []byte(insert)})
	check(undeclared+totals, "its messages give none", "a repeated change counts again")
	k.merger("run", "job.sql", "--until-caught-up")
	check(declared+totals, "The copy is partial")

	k.deleteRecordsBelow(1)
	k.sql("DROP TABLE t")
	k.send(&kgo.Record{Key: []byte(`{"id":1}`), Value: []byte(insert)})
	check(undeclared+totals, "Key: (id), from Debezium's record key", "Kept: a copy of (order_id, n)")
	k.merger("run", "job.sql", "--until-caught-up")
	k.deleteRecordsBelow(2)
	check(undeclared+totals, "from Debezium's record key, as the table has stored it")
	otherKey := k.source(columns+", PRIMARY KEY (order_id) NOT ENFORCED", options)
	k.fails(1, []string{"check", k.write("job.sql", otherKey+totals)}, "has the key (id BIGINT)")
}
