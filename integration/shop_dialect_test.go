//go:build interop

package integration

// This file holds what differs between PostgreSQL and MySQL in the test of the shop, and the queries that make either
// database compute the rows that merger must give. The shop is the tables of examples/postgres.

import (
	"context"
	"fmt"
	"strings"

	"merger/integration/internal/peer"
)

// dialect describes one kind of database.
type dialect struct {
	// name names the subtest and Debezium's topic prefix.
	name  string
	start func(context.Context) (*peer.Database, error)
	// folder holds tables.sql and debezium.properties. It is relative to the folder integration.
	folder string
	// defaultPort is the database's port in debezium.properties.
	defaultPort string
	// schema is the schema or database that holds the tables.
	schema string
	// stopsType is merger's type for the column stops.
	stopsType string
	// products is the aggregate that collects an order's products in the database, and mergerProducts is the same
	// aggregate in merger's SQL. productsType is the type of its result.
	products, mergerProducts, productsType string
	// alter adds columns, and widens types.
	alter string
	// omitsLargeValues is true if the database's log leaves out a large value that an update does not change.
	omitsLargeValues bool

	// bytesLiteral is the format of a binary literal, given its hexadecimal digits.
	bytesLiteral string
	// jsonObject is the function that makes a JSON object from names and values.
	jsonObject string
	// These are the formats of expressions that print a value as merger's JSON lines do.
	printTimestamp, printInstant, printDecimal, printBytes string
}

var postgresDialect = &dialect{
	name:        "postgres",
	start:       peer.Postgres,
	folder:      "../examples/postgres",
	defaultPort: "5432",
	schema:      "public",
	stopsType:   "ARRAY<STRING>",
	alter: `ALTER TABLE orders ADD coupon text, ALTER points TYPE bigint;
		ALTER TABLE payments ALTER amount TYPE numeric(18, 4);
		ALTER TABLE shipments ADD fee numeric(6, 2);`,
	omitsLargeValues: true,
	products:         "ARRAY_AGG(product ORDER BY id)",
	mergerProducts:   "ARRAY_AGG(product ORDER BY id)",
	productsType:     "ARRAY<STRING>",
	bytesLiteral:     `'\x%s'`,
	jsonObject:       "json_build_object",
	printTimestamp:   `to_char(%s, 'YYYY-MM-DD"T"HH24:MI:SS.US')`,
	printInstant:     `to_char(%s, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`,
	printDecimal:     "CAST(%s AS text)",
	printBytes:       "encode(%s, 'base64')",
}

var mysqlDialect = &dialect{
	name:        "mysql",
	start:       peer.MySQL,
	folder:      "testdata/mysql",
	defaultPort: "3306",
	schema:      "shop",
	stopsType:   "STRING",
	alter: `ALTER TABLE orders ADD coupon text, MODIFY points bigint NOT NULL DEFAULT 1;
		ALTER TABLE payments MODIFY amount decimal(18, 4) NOT NULL;
		ALTER TABLE shipments ADD fee decimal(6, 2);`,
	products:       "GROUP_CONCAT(product ORDER BY id)",
	mergerProducts: "LISTAGG(product ORDER BY id)",
	productsType:   "STRING",
	bytesLiteral:   "x'%s'",
	jsonObject:     "JSON_OBJECT",
	printTimestamp: "DATE_FORMAT(%s, '%%Y-%%m-%%dT%%H:%%i:%%s.%%f')",
	printInstant:   "DATE_FORMAT(%s, '%%Y-%%m-%%dT%%H:%%i:%%s.%%fZ')",
	printDecimal:   "CAST(%s AS CHAR)",
	printBytes:     "TO_BASE64(%s)",
}

// wideJoin gives each order with the totals of its children, and with its last shipment.
const wideJoin = `orders
	LEFT JOIN (SELECT order_id, COUNT(*) AS item_count FROM items GROUP BY order_id) i ON i.order_id = id
	LEFT JOIN (SELECT order_id, SUM(amount) AS paid, MAX(amount) AS largest_payment FROM payments GROUP BY order_id) p
		ON p.order_id = id
	LEFT JOIN (
		SELECT order_id, carrier, stops, shipped, id AS shipment_id, %s AS fee,
			ROW_NUMBER() OVER (PARTITION BY order_id ORDER BY shipped DESC, id DESC) AS place
		FROM shipments) s ON s.order_id = id AND place = 1`

// orderReport is a query that both the database and merger run. It gives each order with its customer, its total paid,
// its items and its last shipment. The placeholders are the table of orders, and the aggregate of the products.
const orderReport = `
SELECT o.id, o.notes, c.name, c.tier, p.total_paid, i.items, i.products, s.carrier, s.stops
FROM %s o
LEFT JOIN customers c ON c.id = o.customer_id
LEFT JOIN (SELECT order_id, SUM(amount) AS total_paid FROM payments GROUP BY order_id) p ON p.order_id = o.id
LEFT JOIN (SELECT order_id, COUNT(*) AS items, %s AS products FROM items GROUP BY order_id) i ON i.order_id = o.id
LEFT JOIN (
  SELECT order_id, carrier, stops FROM (
    SELECT order_id, carrier, stops, ROW_NUMBER() OVER (PARTITION BY order_id ORDER BY shipped DESC, id DESC) AS place
    FROM shipments) numbered
  WHERE place = 1) s ON s.order_id = o.id`

// reportJob returns what the example's job needs besides, to keep the result of orderReport in the table report.
func (d *dialect) reportJob() string {
	const definitions = `
CREATE TABLE report (
  id BIGINT PRIMARY KEY NOT ENFORCED, notes STRING, name STRING, tier INT, total_paid DECIMAL(20, 2),
  items BIGINT, products %s, carrier STRING, stops ARRAY<STRING>);
CREATE TEMPORARY TABLE customers (id BIGINT PRIMARY KEY NOT ENFORCED, name STRING, tier INT) WITH (
  'connector' = 'kafka', 'topic' = 'shop.public.customers', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'debezium-json');
CREATE TEMPORARY TABLE customers_orders (customer_id BIGINT) LIKE orders;
INSERT INTO report`
	return fmt.Sprintf(definitions+orderReport+";\n", d.productsType, "customers_orders", d.mergerProducts)
}

// expectedRows returns, for each of merger's tables, a query that makes the database print the table's rows as JSON
// lines. The rows lack the columns that hold log positions. altered says whether the statements in alter have run.
func (d *dialect) expectedRows(altered bool) map[string]string {
	order := "id customer customer_id points placed notes"
	wide := "item_count paid largest_payment carrier stops shipped shipment_id"
	fee := "NULL"
	if altered {
		order += " coupon"
		wide += " fee"
		fee = "fee"
	}
	report := "(" + fmt.Sprintf(orderReport, "orders", d.products) + ") report"
	return map[string]string{
		"report":       d.selectJSON("id notes name tier total_paid items products carrier stops", report),
		"wide":         d.selectJSON(order+" "+wide, fmt.Sprintf(wideJoin, fee)),
		"all_orders":   d.selectJSON(order, "orders"),
		"all_payments": d.selectJSON("id order_id amount rate paid_at receipt", "payments"),
	}
}

// selectJSON returns a query that prints some columns of each row as a JSON object.
func (d *dialect) selectJSON(columns, from string) string {
	var arguments []string
	for _, column := range words(columns) {
		expression := column
		switch column {
		case "placed":
			expression = fmt.Sprintf(d.printTimestamp, column)
		case "paid_at":
			expression = fmt.Sprintf(d.printInstant, column)
		case "amount", "paid", "total_paid", "largest_payment", "fee":
			expression = fmt.Sprintf(d.printDecimal, column)
		case "rate":
			expression = fmt.Sprintf(d.printDecimal, "CAST(rate AS decimal(38, 18))")
		case "receipt":
			// Both databases break base64 into lines.
			expression = "REPLACE(" + fmt.Sprintf(d.printBytes, column) + ", '\n', '')"
		}
		arguments = append(arguments, "'"+column+"'", expression)
	}
	return fmt.Sprintf("SELECT %s(%s) FROM %s;", d.jsonObject, strings.Join(arguments, ", "), from)
}
