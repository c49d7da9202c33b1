package shop

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// This file has a job that reads the database's topics into four tables, and computes what each table must hold.

const jobSQL = `
CREATE TABLE IF NOT EXISTS wide (
	id BIGINT, amount BIGINT, note STRING, lsn BIGINT,
	paid BIGINT, payments BIGINT, largest BIGINT, last_note STRING, last_created BIGINT, last_id BIGINT,
	changed_id BIGINT, changed_lsn BIGINT, PRIMARY KEY (id) NOT ENFORCED
) WITH (%[1]s, 'merge-engine' = 'partial-update', 'merger.row-owner' = 'lsn',
	'fields.lsn.sequence-group' = 'amount,note',
	'fields.last_created,last_id.sequence-group' = 'paid,payments,largest,last_note',
	'fields.changed_lsn.sequence-group' = 'changed_id',
	'fields.paid.aggregate-function' = 'sum', 'fields.payments.aggregate-function' = 'sum',
	'fields.largest.aggregate-function' = 'max');
CREATE TABLE IF NOT EXISTS paid (id BIGINT PRIMARY KEY NOT ENFORCED, paid BIGINT) WITH (
	%[1]s, 'merge-engine' = 'aggregation', 'fields.paid.aggregate-function' = 'sum');
CREATE TABLE IF NOT EXISTS mirror (
	id BIGINT PRIMARY KEY NOT ENFORCED, order_id BIGINT, amount BIGINT, note STRING, lsn BIGINT
) WITH (%[1]s %[2]s);
CREATE TABLE IF NOT EXISTS archive (id BIGINT PRIMARY KEY NOT ENFORCED, amount BIGINT, versions BIGINT) WITH (
	%[1]s, 'merge-engine' = 'aggregation', 'ignore-delete' = 'true', 'fields.versions.aggregate-function' = 'sum');

CREATE TEMPORARY TABLE orders (
	id BIGINT %[3]s, amount BIGINT, note STRING, lsn BIGINT METADATA FROM 'value.source.position' VIRTUAL
) WITH ('connector' = 'kafka', 'topic' = 'orders', 'format' = 'debezium-json',
	'properties.bootstrap.servers' = '127.0.0.1:1', 'scan.startup.mode' = 'earliest-offset');
CREATE TEMPORARY TABLE payments (order_id BIGINT, created BIGINT) WITH ('topic' = 'payments') LIKE orders;

INSERT INTO wide (id, amount, note, lsn) SELECT id, amount, note, lsn FROM orders %[4]s;
INSERT INTO wide (id, paid, payments, largest, last_note, last_created, last_id, changed_id, changed_lsn)
	SELECT order_id, amount, 1, amount, note, created, id, id, lsn FROM payments;
INSERT INTO paid (id, paid) SELECT order_id, amount FROM payments WHERE created > 0;
INSERT INTO mirror (id, order_id, amount, note, lsn) SELECT id, order_id, amount, note, lsn FROM payments %[4]s;
INSERT INTO archive (id, amount, versions) SELECT id, amount, 1 FROM payments`

// Job returns the job's SQL. All tables get the given options. It chooses at random whether the mirror has a
// sequence field, whether the sources declare their key, and whether the feeds that keep their source's key have a
// filter. That filter passes every row, but makes the tables keep a copy of the source.
func Job(random *rand.Rand, options string) string {
	sequence := []string{"", ", 'sequence.field' = 'lsn'"}[random.IntN(2)]
	key := []string{"", "PRIMARY KEY NOT ENFORCED"}[random.IntN(2)]
	filter := []string{"", "WHERE note <> ''"}[random.IntN(2)]
	return fmt.Sprintf(jobSQL, options, sequence, key, filter)
}

// Table is one of the job's tables.
type Table struct {
	Name   string
	Topics []string
	// Query selects what Check compares. Its first column is the table's key.
	Query string
	// expected returns the rows of the query, by key, and the keys whose rows are not defined yet.
	expected func(orders, payments *view) (rows map[int64]string, unsettled map[int64]bool)
}

// Tables lists the job's tables. A sum over no rows may be 0 or null, so the queries hide that difference.
var Tables = []Table{
	{
		Name:   "wide",
		Topics: []string{Orders, Payments},
		Query: "SELECT id, amount, LEFT(note, 7), COALESCE(paid, 0), COALESCE(payments, 0), largest, " +
			"LEFT(last_note, 7), last_id, changed_id FROM wide",
		expected: expectedWide,
	},
	{"paid", []string{Payments}, "SELECT id, paid FROM paid WHERE paid <> 0", expectedPaid},
	{"mirror", []string{Payments}, "SELECT id, order_id, amount, LEFT(note, 7) FROM mirror", expectedMirror},
	{"archive", []string{Payments}, "SELECT id, amount, versions FROM archive", expectedArchive},
}

// Check compares the rows of a table's Query, as CSV, with the database. Read returns how far the table has read a
// topic. Check returns the number of rows that it has found right.
func (d *Database) Check(table Table, read func(topic string) Offsets, got []string) (checked int, err error) {
	rows, unsettled := table.expected(d.viewAt(Orders, read(Orders)), d.viewAt(Payments, read(Payments)))
	var want []string
	for id, values := range rows {
		if !unsettled[id] {
			want = append(want, fmt.Sprintf("%d,%s", id, values))
		}
	}
	got = slices.DeleteFunc(slices.Clone(got), func(line string) bool {
		key, _, _ := strings.Cut(line, ",")
		id, _ := strconv.ParseInt(key, 10, 64) // A key that is no number stays, and so fails the comparison.
		return unsettled[id]
	})
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		return 0, fmt.Errorf("%s has the rows %v, where the database has %v",
			table.Name, without(got, want), without(want, got))
	}
	return len(want), nil
}

// without returns the lines that are left after removing one line for each of the others.
func without(lines, others []string) []string {
	lines = slices.Clone(lines)
	for _, other := range others {
		if at := slices.Index(lines, other); at >= 0 {
			lines = slices.Delete(lines, at, at+1)
		}
	}
	return lines
}

func expectedWide(orders, payments *view) (rows map[int64]string, unsettled map[int64]bool) {
	rows = map[int64]string{}
	byOrder := payments.byOrder()
	for id, order := range orders.rows {
		rows[id] = fmt.Sprintf("%d,%s,%s", order.amount, order.note, summarise(byOrder[id]))
	}
	unsettled = payments.unsettledOrders()
	for id, isUnsettled := range orders.unsettled {
		unsettled[id] = unsettled[id] || isUnsettled
	}
	return rows, unsettled
}

// summarise returns what the table wide shows of an order's payments.
func summarise(payments []*row) string {
	if len(payments) == 0 {
		return "0,0,,,,"
	}
	var paid, largest int64
	for _, payment := range payments {
		paid += payment.amount
		largest = max(largest, payment.amount)
	}
	last := slices.MaxFunc(payments, func(a, b *row) int {
		return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.id, b.id))
	})
	changed := slices.MaxFunc(payments, func(a, b *row) int { return cmp.Compare(a.version, b.version) })
	return fmt.Sprintf("%d,%d,%d,%s,%d,%d", paid, len(payments), largest, last.note, last.id, changed.id)
}

func expectedPaid(_, payments *view) (rows map[int64]string, unsettled map[int64]bool) {
	sums := map[int64]int64{}
	rows = map[int64]string{}
	for _, payment := range payments.rows {
		if payment.created > 0 {
			sums[payment.orderID] += payment.amount
			rows[payment.orderID] = fmt.Sprint(sums[payment.orderID])
		}
	}
	return rows, payments.unsettledOrders()
}

func expectedMirror(_, payments *view) (rows map[int64]string, unsettled map[int64]bool) {
	rows = map[int64]string{}
	for id, payment := range payments.rows {
		rows[id] = fmt.Sprintf("%d,%d,%s", payment.orderID, payment.amount, payment.note)
	}
	return rows, payments.unsettled
}

// expectedArchive counts each insert and update of an id once, and shows the last amount even of a deleted row. A
// change that is read after a newer truncate counts for nothing, so the ids that a truncate has met are left out.
func expectedArchive(_, payments *view) (rows map[int64]string, unsettled map[int64]bool) {
	rows = map[int64]string{}
	unsettled = map[int64]bool{}
	for id, records := range payments.history {
		var newest *row
		versions := 0
		for _, record := range records {
			if record.after != nil && (newest == nil || record.version > newest.version) {
				newest = record.after
				versions++
			}
		}
		rows[id] = fmt.Sprintf("%d,%d", newest.amount, versions)
		unsettled[id] = records[0].version < payments.truncated
	}
	return rows, unsettled
}
