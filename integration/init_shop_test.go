package integration

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// initShop imitates a PostgreSQL database of five tables, and Debezium on its default settings. So an update has no old
// row, and the old row of a delete has only the key, with zeros in the other columns.
type initShop struct {
	*kafkaLake
	hasSchemas bool
	random     *rand.Rand
	// tables holds each table's rows by id.
	tables  map[string]map[int]initShopRow
	records []*kgo.Record
}

// initShopRow is a row of any of the tables. parent is an order's customer_id, or the order_id of an order's child.
type initShopRow struct{ id, parent, n int }

// initShopParents names each table's foreign key.
var initShopParents = map[string]string{
	"customers": "region", "orders": "customer_id",
	"items": "order_id", "payments": "order_id", "shipments": "order_id",
}

// publish queues a change's message, and after a delete also its tombstone.
func (s *initShop) publish(table, op string, row initShopRow) {
	image := fmt.Sprintf(`{"id":%d,%q:%d,"n":%d,"total":%q,"changed_at":%d}`, row.id, initShopParents[table],
		row.parent, row.n, base64.StdEncoding.EncodeToString([]byte{byte(row.n)}), 1767225600e6+int64(row.n))
	before, after := "null", image
	switch op {
	case "d":
		before = fmt.Sprintf(`{"id":%d,%q:0,"n":0,"total":"AA==","changed_at":0}`, row.id, initShopParents[table])
		after = "null"
	case "t":
		after = "null"
	}
	lsn := 1000 + len(s.records)
	key := fmt.Sprintf(`{"id":%d}`, row.id)
	message := fmt.Sprintf(`{"before":%s,"after":%s,"source":{"connector":"postgresql","ts_ms":%d,"snapshot":"false",`+
		`"sequence":"[\"%d\",\"%d\"]","table":%q,"txId":%[5]d,"lsn":%[5]d},"op":%[7]q}`,
		before, after, 1767225600000+lsn, lsn-1, lsn, table, op)
	if s.hasSchemas {
		fields := fmt.Sprintf(`[{"type":"int32","field":"id"},{"type":"int32","field":%q},`+
			`{"type":"int32","field":"n"},`+
			`{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","field":"total",`+
			`"parameters":{"scale":"2","connect.decimal.precision":"10"}},`+
			`{"type":"int64","name":"io.debezium.time.MicroTimestamp","field":"changed_at"}]`, initShopParents[table])
		key = `{"schema":{"type":"struct","fields":[{"type":"int32","field":"id"}]},"payload":` + key + `}`
		message = fmt.Sprintf(`{"schema":{"type":"struct","fields":[{"type":"struct","field":"before","fields":%s},`+
			`{"type":"struct","field":"after","fields":%[1]s}]},"payload":%s}`, fields, message)
	}
	record := kgo.Record{Topic: "shop.public." + table, Partition: int32(row.id % 2), Key: []byte(key)}
	if op == "t" {
		record.Key = nil
	}
	tombstone := record
	record.Value = []byte(message)
	s.records = append(s.records, &record)
	if op == "d" {
		s.records = append(s.records, &tombstone)
	}
}

// change makes random inserts, updates and deletes, and sends their messages. Children move between orders.
func (s *initShop) change(count int) {
	const ids = 12
	names := slices.Sorted(maps.Keys(initShopParents))
	sent := len(s.records)
	for range count {
		table := names[s.random.IntN(len(names))]
		row := initShopRow{1 + s.random.IntN(ids), 1 + s.random.IntN(ids/2), s.random.IntN(100)}
		_, exists := s.tables[table][row.id]
		s.tables[table][row.id] = row
		switch {
		case !exists:
			s.publish(table, "c", row)
		case s.random.IntN(3) == 0:
			delete(s.tables[table], row.id)
			s.publish(table, "d", row)
		default:
			s.publish(table, "u", row)
		}
	}
	s.send(s.records[sent:]...)
}

// truncate empties tables, and sends the messages that Debezium writes under skipped.operations=none.
func (s *initShop) truncate(tables ...string) {
	for _, table := range tables {
		clear(s.tables[table])
		s.publish(table, "t", initShopRow{})
		s.send(s.records[len(s.records)-1])
	}
}

// loseDeletesAndSnapshot deletes rows without a message, and then follows the manual's steps for a gap in the log.
func (s *initShop) loseDeletesAndSnapshot() {
	sent := len(s.records)
	for _, table := range slices.Sorted(maps.Keys(s.tables)) {
		maps.DeleteFunc(s.tables[table], func(id int, _ initShopRow) bool { return id%3 == 0 })
		lsn := 1000 + len(s.records)
		truncate := fmt.Appendf(nil, `{"op": "t", "source": {"lsn": %d, "ts_ms": %d}}`, lsn, 1767225600000+lsn)
		s.records = append(s.records, &kgo.Record{Topic: "shop.public." + table, Value: truncate})
		for _, id := range slices.Sorted(maps.Keys(s.tables[table])) {
			s.publish(table, "r", s.tables[table][id])
		}
	}
	s.send(s.records[sent:]...)
}

// rowsOf returns the rows of a table whose parent is given, or all rows for the parent 0, as sorted "id:n".
func (s *initShop) rowsOf(table string, parent int) (rows []string) {
	for _, row := range s.tables[table] {
		if parent == 0 || row.parent == parent {
			rows = append(rows, fmt.Sprint(row.id, ":", row.n))
		}
	}
	return slices.Sorted(slices.Values(rows))
}

// expectTheDatabasesRows compares the generated job's two tables with the database.
func (s *initShop) expectTheDatabasesRows() {
	s.Helper()
	idsAndNumbers := func(table string) []string {
		return slices.Sorted(slices.Values(words(strings.ReplaceAll(s.csv("SELECT id, n FROM "+table), ",", ":"))))
	}
	for lakeTable, table := range map[string]string{"customers": "customers", "orders_wide": "orders"} {
		if got, want := idsAndNumbers(lakeTable), s.rowsOf(table, 0); !slices.Equal(got, want) {
			s.Errorf("%s has %v, want %v", lakeTable, got, want)
		}
	}
	s.expect("SELECT COUNT(*) FROM orders_wide o LEFT JOIN customers c ON o.customer_id = c.id "+
		"WHERE o.customer_n IS DISTINCT FROM c.n", "0")
	for _, table := range words("items payments shipments") {
		for _, line := range s.sql(fmt.Sprintf("SELECT id, %s AS children, %[1]s_count AS n FROM orders_wide", table)) {
			var order struct {
				ID, N    int
				Children []struct{ ID, N int }
			}
			s.must(json.Unmarshal([]byte(line), &order))
			var got []string
			for _, child := range order.Children {
				got = append(got, fmt.Sprint(child.ID, ":", child.N))
			}
			slices.Sort(got)
			if want := s.rowsOf(table, order.ID); !slices.Equal(got, want) || order.N != len(want) {
				s.Errorf("order %d has %d %s, %v; want %v", order.ID, order.N, table, got, want)
			}
		}
	}
}

func TestInitWritesAJobThatEqualsTheDatabase(t *testing.T) {
	t.Parallel()
	for _, hasSchemas := range []bool{true, false} {
		t.Run(fmt.Sprint("schemas=", hasSchemas), func(t *testing.T) {
			t.Parallel()
			s := &initShop{kafkaLake: onOwnBroker(t), hasSchemas: hasSchemas, random: rand.New(rand.NewPCG(1, 2))}
			s.tables = map[string]map[int]initShopRow{}
			for table := range initShopParents {
				s.tables[table] = map[int]initShopRow{}
				s.create("shop.public." + table)
			}
			s.create("shop.public.unused")
			s.change(30)
			s.truncate("payments")
			s.change(150)
			job := s.runInit("shop[.]public[.].*")
			if strings.Contains(job, "cannot be read") {
				t.Errorf("some messages count as unreadable:\n%s", job)
			}
			s.expectParts(job, "customers has a table of its own", "LEFT JOIN `customers_topic` AS `customer`",
				"GUESS: items.order_id is orders.id", "shop.public.unused is left out", "`changed_at` TIMESTAMP(6)")
			if hasSchemas {
				s.expect("SELECT COUNT(*) FROM orders_wide WHERE total * 100 <> n", "0")
			} else {
				s.expectParts(job, "`total` STRING, -- GUESS: base64")
			}
			s.expectTheDatabasesRows()

			// After a crash, Debezium sends its latest changes again.
			for _, r := range s.records[len(s.records)/2:] {
				s.send(&kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: r.Key, Value: r.Value})
			}
			s.change(150)
			s.merger("run", "job.sql", "--until-caught-up")
			s.expectTheDatabasesRows()

			s.loseDeletesAndSnapshot()
			s.merger("run", "job.sql", "--until-caught-up")
			s.expectTheDatabasesRows()

			s.truncate("customers", "orders", "items")
			s.change(40)
			s.merger("run", "job.sql", "--until-caught-up")
			s.expectTheDatabasesRows()
		})
	}
}
