//go:build interop

package integration

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/integration/internal/peer"
)

// theatreTables has 100 seats and 100 tickets. PostgreSQL cannot identify a row by a deferrable key, so it refuses to
// update the seats unless it logs their whole rows.
const theatreTables = `
	CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE, section int NOT NULL, price int NOT NULL);
	ALTER TABLE seats REPLICA IDENTITY FULL;
	CREATE TABLE tickets (id int PRIMARY KEY, section int NOT NULL, price int NOT NULL);
	INSERT INTO seats SELECT n, n % 7, n * 10 FROM generate_series(1, 100) n;
	INSERT INTO tickets SELECT * FROM seats;`

// theatreJob is the part of a job that keeps a mirror of a table, and the table's total for each section. Its arguments
// are the table and its topic.
const theatreJob = `
	CREATE TEMPORARY TABLE %[1]s (id INT, section INT, price INT) WITH (
	  'connector' = 'kafka', 'topic' = '%[2]s', 'properties.bootstrap.servers' = '${BROKERS}',
	  'scan.startup.mode' = 'earliest-offset', 'format' = 'debezium-json');
	CREATE TABLE all_%[1]s (id INT PRIMARY KEY NOT ENFORCED, section INT, price INT);
	CREATE TABLE total_%[1]s (section INT PRIMARY KEY NOT ENFORCED, total INT) WITH (
	  'merge-engine' = 'aggregation', 'fields.total.aggregate-function' = 'sum');
	INSERT INTO all_%[1]s SELECT * FROM %[1]s;
	INSERT INTO total_%[1]s SELECT section, price FROM %[1]s;`

// TestSlowPostgres makes the rarer changes on a real PostgreSQL with Debezium: it shifts a deferrable key, truncates a
// table, and renames a column. The sources declare no key, so merger must take it from the records.
func TestSlowPostgres(t *testing.T) {
	t.Parallel()
	c := newCapturedDatabase(newLake(t), postgresDialect, "theatre")
	c.execute(theatreTables)
	topics := createTopics(c.lake, c.brokers, c.topic("seats"), c.topic("tickets"))
	job := c.write("job.sql",
		fmt.Sprintf(theatreJob, "seats", c.topic("seats"))+fmt.Sprintf(theatreJob, "tickets", c.topic("tickets")))
	awaitMessages := func(count int) {
		t.Helper()
		c.eventually(fmt.Sprint(count, " messages"), func() bool {
			topics.poll(func(*kgo.Record, *debeziumMessage) { count-- })
			return count <= 0
		})
	}
	expectEqual := func(table, priceColumn string) {
		t.Helper()
		c.merger("run", job, "--until-caught-up")
		rows := c.execute(fmt.Sprintf("SELECT concat_ws(',', id, section, %s) FROM %s ORDER BY id", priceColumn, table))
		c.expect("SELECT * FROM all_"+table+" ORDER BY id", strings.Join(rows, " "))
		totals := c.execute(fmt.Sprintf(
			"SELECT concat_ws(',', section, SUM(%s)) FROM %s GROUP BY section ORDER BY section", priceColumn, table))
		c.expect("SELECT * FROM total_"+table+" WHERE total <> 0 ORDER BY section", strings.Join(totals, " "))
	}
	// By default, Debezium does not send truncates.
	c.startDebezium("skipped.operations=none\n")
	awaitMessages(200)
	c.execute("UPDATE seats SET price = 5 WHERE id = 1")
	awaitMessages(1)
	expectEqual("seats", "price")

	// Most seats take an id that another seat still has. Each change of a key is a delete and an insert.
	c.must(c.debezium.SaveOffsets(c.Context(), "shop"))
	c.execute("UPDATE seats SET id = id + 1; UPDATE seats SET id = 103 - id")
	awaitMessages(400)
	expectEqual("seats", "price")
	c.debezium.Kill()
	c.must(c.debezium.Start(c.Context()))

	// The truncate is in one of the four partitions. The transaction's earlier rows must go, and its later rows stay.
	c.execute(`BEGIN;
		INSERT INTO tickets SELECT n, n % 7, n FROM generate_series(101, 120) n;
		TRUNCATE tickets;
		INSERT INTO tickets SELECT n, n % 5, n FROM generate_series(91, 110) n;
		COMMIT;`)
	awaitMessages(400 + 20 + 1 + 20)
	if topics.counts[repeatedChange] == 0 {
		t.Error("Debezium has not repeated the changes of the seats")
	}
	expectEqual("seats", "price")
	expectEqual("tickets", "price")

	// The job must stop, keep the stored prices, and go on with the option that its hint names.
	c.execute(`ALTER TABLE tickets RENAME price TO ticket_price;
		UPDATE tickets SET section = 6 WHERE id < 100;
		UPDATE tickets SET ticket_price = 1 WHERE id = 100;
		DELETE FROM tickets WHERE id = 101;`)
	awaitMessages(11)
	_, err := peer.Output(c.command("run", job, "--until-caught-up"))
	c.failed(err, 1, "price", "vanished")
	// Since the truncate, a ticket's price has been its id.
	c.expect("SELECT COUNT(*) FROM all_tickets WHERE id <= 100 AND price = id", "10")
	option := regexp.MustCompile(`'[^']+' = 'ticket_price'`).FindString(err.Error())
	if option == "" {
		t.Fatalf("the hint does not give the new name: %v", err)
	}
	topicOption := "'topic' = '" + c.topic("tickets") + "'"
	c.replaceInFile(job, topicOption, topicOption+", "+option)
	expectEqual("tickets", "ticket_price")
	c.merger("verify", job)
}
