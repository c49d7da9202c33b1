-- A join fills one sequence group of each order, and a stream of payments fills another.
-- Run it from the repository's root, with --warehouse.
CREATE TABLE IF NOT EXISTS sales (
  id BIGINT PRIMARY KEY NOT ENFORCED,
  status STRING, customer STRING, order_ts BIGINT,
  paid DECIMAL(12, 2), pay_ts BIGINT
) WITH (
  'merge-engine' = 'partial-update',
  'fields.order_ts.sequence-group' = 'status,customer',
  'fields.pay_ts.sequence-group' = 'paid',
  'fields.paid.aggregate-function' = 'sum',
  'merger.row-owner' = 'order_ts'
);

CREATE TEMPORARY TABLE orders (id BIGINT PRIMARY KEY NOT ENFORCED, customer_id BIGINT, status STRING, ts BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'examples/join/orders.jsonl', 'format' = 'debezium-json');

CREATE TEMPORARY TABLE customers (id BIGINT PRIMARY KEY NOT ENFORCED, name STRING)
WITH ('connector' = 'filesystem', 'path' = 'examples/join/customers.jsonl', 'format' = 'debezium-json');

CREATE TEMPORARY TABLE payments (order_id BIGINT, amount DECIMAL(12, 2), ts BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'examples/orders/payments.csv', 'format' = 'csv');

INSERT INTO sales (id, status, customer, order_ts)
SELECT o.id, o.status, c.name, o.ts FROM orders o LEFT JOIN customers c ON o.customer_id = c.id;

INSERT INTO sales (id, paid, pay_ts) SELECT order_id, amount, ts FROM payments;
