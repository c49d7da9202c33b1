-- The job of compose.yaml and of the Kubernetes manifests: two topics fill one row per order.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;
SET 'execution.checkpointing.interval' = '10 s';
SET 'merger.on-error' = 'dead-letter';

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

CREATE TEMPORARY TABLE orders (id BIGINT, customer STRING, status STRING, ts BIGINT) WITH (
  'connector' = 'kafka', 'topic' = 'orders', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'json');

CREATE TEMPORARY TABLE payments (order_id BIGINT, amount DECIMAL(12, 2), ts BIGINT) WITH (
  'connector' = 'kafka', 'topic' = 'payments', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'json');

EXECUTE STATEMENT SET BEGIN
  INSERT INTO wide (id, customer, status, order_ts) SELECT id, customer, status, ts FROM orders;
  INSERT INTO wide (id, paid, pay_ts) SELECT order_id, amount, ts FROM payments;
END;
