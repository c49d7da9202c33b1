-- The job of `merger demo`: four topics fill one row per order.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;
SET 'execution.checkpointing.interval' = '1 s';

-- Each stream has its own sequence group, so a late event loses only to newer ones of the same stream.
CREATE TABLE IF NOT EXISTS wide (
  id BIGINT,
  customer STRING, status STRING, order_ts BIGINT,
  paid DECIMAL(12, 2), pay_ts BIGINT,
  city STRING, ship_ts BIGINT,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'bucket' = '2',
  'merge-engine' = 'partial-update',
  'fields.order_ts.sequence-group' = 'customer,status',
  'fields.pay_ts.sequence-group' = 'paid',
  'fields.paid.aggregate-function' = 'sum',
  'fields.ship_ts.sequence-group' = 'city'
);

CREATE TEMPORARY TABLE orders (id BIGINT, customer_id BIGINT, status STRING, ts BIGINT) WITH (
  'connector' = 'kafka', 'topic' = 'orders', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'json');

CREATE TEMPORARY TABLE customers (id BIGINT PRIMARY KEY NOT ENFORCED, name STRING) WITH (
  'connector' = 'kafka', 'topic' = 'customers', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'debezium-json');

CREATE TEMPORARY TABLE payments (order_id BIGINT, amount DECIMAL(12, 2), ts BIGINT) WITH (
  'connector' = 'kafka', 'topic' = 'payments', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'json');

CREATE TEMPORARY TABLE scans (order_id BIGINT, city STRING, ts BIGINT) WITH (
  'connector' = 'kafka', 'topic' = 'scans', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'json');

EXECUTE STATEMENT SET BEGIN
  -- A customer is found by a foreign key, and not by the table's key. That takes a join.
  INSERT INTO wide (id, customer, status, order_ts)
  SELECT o.id, c.name, UPPER(o.status), o.ts FROM orders o LEFT JOIN customers c ON o.customer_id = c.id;
  INSERT INTO wide (id, paid, pay_ts) SELECT order_id, amount, ts FROM payments WHERE amount > 0;
  INSERT INTO wide (id, city, ship_ts) SELECT order_id, city, ts FROM scans;
END;
