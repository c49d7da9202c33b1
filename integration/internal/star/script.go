package star

import (
	"fmt"
	"strings"

	"merger/integration/internal/topics"
)

// Job says how a job differs from the benchmark's, which is the zero Job.
type Job struct {
	// Endless keeps the job running at the end of its topics.
	Endless bool
	// NoEmail leaves the table's column email NULL, so that the query does not use the customers' email.
	NoEmail bool
}

var sourceColumns = []string{
	orders:    "customer_id BIGINT, product_id BIGINT, qty INT, status STRING, note STRING, placed TIMESTAMP(3)",
	customers: "name STRING, email STRING, city STRING, tier INT",
	products:  "title STRING, category STRING, cents BIGINT",
	payments:  "order_id BIGINT, cents BIGINT, paid TIMESTAMP(3)",
}

// Script returns the SQL text of the job, which runs on merger and on Flink. It writes the table wide, and takes
// WAREHOUSE, BROKERS and PREFIX from the environment.
func (j Job) Script() string {
	var sources strings.Builder
	for table, columns := range sourceColumns {
		columns = "id BIGINT PRIMARY KEY NOT ENFORCED, " + columns
		sources.WriteString(topics.Source(tableNames[table], columns, "debezium-json", j.Endless))
	}
	email := "c.email"
	if j.NoEmail {
		email = "CAST(NULL AS STRING)"
	}
	return topics.Catalog + sources.String() + fmt.Sprintf(tableAndQuery, email)
}

const tableAndQuery = `
CREATE TABLE IF NOT EXISTS wide (
  id BIGINT PRIMARY KEY NOT ENFORCED,
  customer_id BIGINT, product_id BIGINT, qty INT, status STRING, note STRING, placed TIMESTAMP(3),
  name STRING, email STRING, city STRING, tier INT,
  title STRING, category STRING, worth BIGINT,
  payments BIGINT, paid BIGINT, last_paid TIMESTAMP(3)
) WITH ('bucket' = '2', 'deletion-vectors.enabled' = 'true');

INSERT INTO wide
SELECT
  o.id, o.customer_id, o.product_id, o.qty, o.status, o.note, o.placed,
  c.name, %s, c.city, c.tier,
  p.title, p.category, o.qty * p.cents,
  totals.payments, totals.paid, totals.last_paid
FROM orders AS o
LEFT JOIN customers AS c ON c.id = o.customer_id
LEFT JOIN products AS p ON p.id = o.product_id
LEFT JOIN (
  SELECT order_id, COUNT(*) AS payments, SUM(cents) AS paid, MAX(paid) AS last_paid FROM payments GROUP BY order_id
) AS totals ON totals.order_id = o.id;
`

// TotalsQuery is a script for merger or Flink. It prints what Stream.Totals returns, if the table is right.
const TotalsQuery = topics.Catalog + `SET 'execution.runtime-mode' = 'batch';
SELECT COUNT(*) AS n, SUM(CAST(qty AS BIGINT)) AS qty, SUM(CAST(tier AS BIGINT)) AS tier, SUM(worth) AS worth,
  SUM(payments) AS payments, SUM(paid) AS paid
FROM wide;
`
