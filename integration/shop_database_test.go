//go:build interop

package integration

// This file runs the shop on a real database with Debezium. The shop is the tables of examples/postgres, and a table of
// customers.
//
// Random changes use only positive ids. Each table also has two kinds of row with a negative id:
//
//   - A marker row is updated to find out when Debezium has sent all earlier changes.
//   - A reserved row is updated by a transaction that stays open during a snapshot. No other change has to wait for
//     its lock, and none overwrites the update, so a lost update shows.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
)

const (
	// markerRows is the number of marker rows in each table. It is enough to put one in each partition of a topic.
	// Their ids run down from -1.
	markerRows = 16
	// reservedRows is the number of reserved rows in each table. Their ids run down from below the marker rows.
	reservedRows = 200
)

// customersSQL adds to the example's tables one that the orders refer to.
const customersSQL = `
CREATE TABLE customers (id bigint PRIMARY KEY, name text, tier integer NOT NULL);
ALTER TABLE orders ADD customer_id bigint;
`

// capturedDatabase is a real database, whose changes Debezium sends to Kafka.
type capturedDatabase struct {
	*lake
	dialect  *dialect
	database *peer.Database
	debezium peer.Connect
	brokers  string
	// topicPrefix is Debezium's option topic.prefix.
	topicPrefix string
}

// newCapturedDatabase starts an empty database. It does not start Debezium.
func newCapturedDatabase(l *lake, d *dialect, topicPrefix string) *capturedDatabase {
	c := &capturedDatabase{lake: l, dialect: d, brokers: sharedBroker.use(l.T).plain, topicPrefix: topicPrefix}
	l.env = append(l.env, "BROKERS="+c.brokers)
	var err error
	c.database, err = d.start(l.Context())
	l.must(err)
	l.Cleanup(c.database.Close)
	return c
}

// execute runs a script in the database, and returns the rows of its queries.
func (c *capturedDatabase) execute(script string) []string {
	c.Helper()
	out, err := c.database.Query(c.Context(), script)
	c.must(err)
	return lines(out)
}

// connect opens a session in the database.
func (c *capturedDatabase) connect() *peer.Session {
	session, err := c.database.Connect(c.Context())
	c.must(err)
	c.Cleanup(session.Close)
	return session
}

// topic returns the name of a table's topic.
func (c *capturedDatabase) topic(table string) string {
	return c.topicPrefix + "." + c.dialect.schema + "." + table
}

// startDebezium starts Debezium with the dialect's properties, followed by more properties.
func (c *capturedDatabase) startDebezium(moreProperties string) {
	properties := strings.NewReplacer(
		"port="+c.dialect.defaultPort, "port="+c.database.Port,
		"prefix=shop", "prefix="+c.topicPrefix,
		"127.0.0.1:9092", c.brokers,
	).Replace(c.readFile(peer.Path(c.dialect.folder + "/debezium.properties")))
	connectorFile := c.write("debezium.properties", properties+moreProperties)
	var err error
	c.debezium, err = peer.Debezium(c.Context(), c.TempDir(), c.brokers, connectorFile)
	c.must(err)
	c.Cleanup(func() { c.debezium.Kill() })
}

// shop is the shop's tables in a real database, with their topics.
type shop struct {
	*capturedDatabase
	workload *workload
	topics   *topicWatcher
	// markers is how often the marker rows have been updated.
	markers int
	// reservedUpdates is how many transactions have updated reserved rows.
	reservedUpdates int
}

// newShop starts a database, creates the tables and their topics, and inserts the marker rows and the reserved rows.
func newShop(l *lake, w *workload) *shop {
	s := &shop{capturedDatabase: newCapturedDatabase(l, w.dialect, w.dialect.name), workload: w}
	script := l.readFile(peer.Path(w.dialect.folder+"/tables.sql")) + customersSQL
	var topics []string
	for _, table := range shopTables {
		topics = append(topics, s.topic(table))
		var rows []shopRow
		for i := range markerRows + reservedRows {
			rows = append(rows, shopRow{table, -1 - i})
		}
		script += w.insert(rows...)
		if slices.Contains(childTables, table) {
			script += fmt.Sprintf("UPDATE %s SET order_id = id;", table)
			script += fmt.Sprintf("CREATE INDEX %[1]s_order ON %[1]s (order_id);", table)
		}
	}
	s.execute(script)
	s.topics = createTopics(l, s.brokers, topics...)
	return s
}

// change makes count random changes.
func (s *shop) change(count int) { s.execute(s.workload.changes(count)) }

// alter adds columns to the tables, and widens types.
func (s *shop) alter() {
	s.execute(s.dialect.alter)
	s.workload.altered = true
}

// awaitDebezium waits until the topics hold all changes so far. Debezium must have finished its initial snapshot.
func (s *shop) awaitDebezium() {
	s.Helper()
	s.markers++
	mark := -1_000_000 - s.markers
	var script string
	for _, table := range shopTables {
		column := cmp.Or(map[string]string{"customers": "tier", "orders": "points"}[table], "order_id")
		script += fmt.Sprintf("UPDATE %s SET %s = %d WHERE id BETWEEN %d AND -1;", table, column, mark, -markerRows)
	}
	s.execute(script)
	isMarker := func(m *debeziumMessage) bool {
		return m.Op == "u" && (m.After.OrderID == mark || m.After.Points == mark || m.After.Tier == mark)
	}
	s.topics.awaitPartitions("Debezium to send all changes", len(shopTables)*partitionsPerTopic, isMarker)
}

// beginReservedUpdate begins a transaction in a session, and changes the next reserved row of each table.
func (s *shop) beginReservedUpdate(session *peer.Session) {
	id := -1 - markerRows - s.reservedUpdates%reservedRows
	s.reservedUpdates++
	s.must(session.Run(fmt.Sprintf(`BEGIN;
		UPDATE customers SET tier = tier + 1 WHERE id = %[1]d;
		UPDATE orders SET points = points + 1 WHERE id = %[1]d;
		DELETE FROM items WHERE id = %[1]d;
		UPDATE payments SET amount = amount + 1 WHERE id = %[1]d;
		UPDATE shipments SET carrier = 'late %[2]d' WHERE id = %[1]d;`, id, s.reservedUpdates)))
}

// takeInitialSnapshot starts Debezium, and waits until it has sent its snapshot.
//
// A transaction is open during the snapshot. PostgreSQL lets the snapshot begin only when earlier transactions have
// ended, so two sessions take turns: each commits only after the other has begun.
func (s *shop) takeInitialSnapshot() {
	s.startDebezium("")
	older, newer := s.connect(), s.connect()
	s.beginReservedUpdate(older)
	s.eventually("the initial snapshot", func() bool {
		s.beginReservedUpdate(newer)
		s.must(older.Run("COMMIT;"))
		older, newer = newer, older
		s.topics.poll(func(*kgo.Record, *debeziumMessage) {})
		return s.topics.counts[initialSnapshotRow] > 0
	})
	s.must(older.Run("COMMIT;"))
	s.awaitDebezium()
}

// takeIncrementalSnapshot has Debezium read all tables again, and calls meanwhile during that snapshot. A transaction
// is open from before the snapshot until after it.
func (s *shop) takeIncrementalSnapshot(meanwhile func()) {
	session := s.connect()
	s.beginReservedUpdate(session)
	// Debezium reads the tables in the given order, and each table by ascending id. So this row is the last.
	lastRow := shopRow{shopTables[len(shopTables)-1], 1_000_000 + s.markers}
	var tables []string
	for _, table := range shopTables {
		tables = append(tables, `"`+s.dialect.schema+"."+table+`"`)
	}
	s.execute(fmt.Sprintf("INSERT INTO %s (id, order_id, shipped) VALUES (%d, 0, '2026-01-01');",
		lastRow.table, lastRow.id))
	const signal = `INSERT INTO debezium_signal VALUES ('%d', 'execute-snapshot', '{"data-collections": [%s]}');`
	s.execute(fmt.Sprintf(signal, lastRow.id, strings.Join(tables, ", ")))
	meanwhile()
	s.topics.awaitPartitions("the incremental snapshot", 1, func(m *debeziumMessage) bool {
		return m.Op == "r" && m.After.ID == lastRow.id
	})
	s.must(session.Run("COMMIT;"))
}

// crashDebezium calls beforeCrash, kills Debezium when it has sent those changes, and calls whileDown. It then starts
// Debezium again, which sends the changes of beforeCrash a second time.
func (s *shop) crashDebezium(beforeCrash, whileDown func()) {
	// Without stored offsets Debezium would take a new snapshot, and never send the deletes of whileDown.
	s.awaitDebezium()
	s.must(s.debezium.SaveOffsets(s.Context(), "shop"))
	beforeCrash()
	s.awaitDebezium()
	s.debezium.Kill()
	whileDown()
	s.must(s.debezium.Start(s.Context()))
}
