package integration

import (
	"fmt"
	"os"
	"testing"
)

// The job of these tests sums payments by order. An update or a delete never has an old row, and changes are sent
// twice, so the sums are right only if the table's copy of the payments is.

const paymentsTable = `CREATE TABLE IF NOT EXISTS t (id INT, paid INT, PRIMARY KEY (id) NOT ENFORCED)
	WITH ('merge-engine' = 'aggregation', 'fields.paid.aggregate-function' = 'sum', 'bucket' = '2');`

const allOrders = "SELECT id, paid FROM t ORDER BY id"

// pay sets a payment of an order, and runs the job without local state.
func (l *lake) pay(payment, order, amount int) {
	l.Helper()
	change := fmt.Sprintf(`{"op":"u","before":null,"after":{"pid":%d,"id":%d,"amount":%d}}`, payment, order, amount)
	l.appendLines("payments.jsonl", change, change)
	l.write("payments.sql", paymentsTable+`
		CREATE TEMPORARY TABLE s (pid INT PRIMARY KEY NOT ENFORCED, id INT, amount INT)
		WITH ('connector' = 'filesystem', 'path' = 'payments.jsonl', 'format' = 'debezium-json');
		INSERT INTO t SELECT id, amount FROM s;`)
	l.must(os.RemoveAll(l.state))
	l.merger("run", "payments.sql")
}

func testDurableStateFollowsTheTable(l *lake) {
	l.pay(1, 1, 10)
	l.pay(2, 1, 20)
	l.sql("CALL sys.create_tag('default.t', 'thirty')")
	l.pay(1, 1, 11)
	l.sql("ALTER TABLE t SET ('bucket' = '3')")
	l.pay(2, 2, 21)
	l.expect(allOrders, "1,11 2,21")

	l.sql("CALL sys.compact('default.t');" + expireOldSnapshots +
		"CALL sys.remove_orphan_files('default.t', '2999-01-01 00:00:00')")
	l.pay(1, 1, 12)
	l.expect(allOrders, "1,12 2,21")

	l.expect("CALL sys.rollback_to('default.t', 'thirty');"+expireOldSnapshots+allOrders, "1,30")
	l.pay(2, 2, 22)
	l.expect(allOrders, "1,12 2,22")

	l.sql("TRUNCATE TABLE t")
	l.pay(2, 2, 5)
	l.expect(allOrders, "2,5")

	l.sql("DROP TABLE t")
	l.pay(3, 2, 1)
	l.expect(allOrders, "1,12 2,6")
}

func TestDurableStateFollowsTheTable(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	testDurableStateFollowsTheTable(l)

	l.sql("DROP TABLE t")
	if left := filesIn(tableFolder(l.warehouse, "t")); len(left) > 0 {
		t.Errorf("DROP TABLE has left %v", left)
	}
}
