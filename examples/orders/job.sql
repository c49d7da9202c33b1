-- Two streams fill one row per order. Run it from the repository's root, with --warehouse.
CREATE TABLE IF NOT EXISTS wide (
  id BIGINT,
  customer STRING, status STRING, order_ts BIGINT,
  paid DECIMAL(12, 2), pay_ts BIGINT,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'merge-engine' = 'partial-update',
  'fields.order_ts.sequence-group' = 'customer,status',
  'fields.pay_ts.sequence-group' = 'paid',
  'fields.paid.aggregate-function' = 'sum'
);

CREATE TEMPORARY TABLE orders (id BIGINT, customer STRING, status STRING, ts BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'examples/orders/orders.jsonl', 'format' = 'json');

CREATE TEMPORARY TABLE payments (order_id BIGINT, amount DECIMAL(12, 2), ts BIGINT)
WITH ('connector' = 'filesystem', 'path' = 'examples/orders/payments.csv', 'format' = 'csv');

INSERT INTO wide (id, customer, status, order_ts) SELECT id, customer, UPPER(status), ts FROM orders;
INSERT INTO wide (id, paid, pay_ts) SELECT order_id, amount, ts FROM payments WHERE amount > 0;
