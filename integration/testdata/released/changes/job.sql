-- The archives in this folder hold tables that this job has written, so it must not change.
SET 'execution.checkpointing.interval' = '100 ms';

CREATE TABLE wide (
  order_id INT PRIMARY KEY NOT ENFORCED,
  paid INT, payments ARRAY<ROW<id INT, n INT>>, payment_lsn BIGINT,
  last_shipment INT, shipped INT
) WITH (
  'bucket' = '2', 'bucket-function.type' = 'mod', 'merge-engine' = 'partial-update',
  'fields.payment_lsn.sequence-group' = 'paid,payments',
  'fields.paid.aggregate-function' = 'sum',
  'fields.payments.aggregate-function' = 'nested_update', 'fields.payments.nested-key' = 'id',
  'fields.shipped.sequence-group' = 'last_shipment'
);
CREATE TABLE totals (order_id INT PRIMARY KEY NOT ENFORCED, paid INT, payments INT) WITH (
  'bucket' = '2', 'bucket-function.type' = 'mod', 'merge-engine' = 'aggregation',
  'fields.paid.aggregate-function' = 'sum', 'fields.payments.aggregate-function' = 'sum'
);
CREATE TABLE postgres_mirror (id INT PRIMARY KEY NOT ENFORCED, order_id INT, n INT, lsn BIGINT) WITH (
  'bucket' = '2', 'bucket-function.type' = 'mod', 'sequence.field' = 'lsn'
);
CREATE TABLE mysql_mirror (id INT PRIMARY KEY NOT ENFORCED, order_id INT, n INT, lsn BIGINT) WITH (
  'bucket' = '2', 'bucket-function.type' = 'mod', 'sequence.field' = 'lsn'
);

CREATE TEMPORARY TABLE payments (
  id INT PRIMARY KEY NOT ENFORCED, order_id INT, n INT, lsn BIGINT METADATA FROM 'value.source.position' VIRTUAL
) WITH (
  'connector' = 'kafka', 'topic' = 'payments', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'debezium-json'
);
CREATE TEMPORARY TABLE payments_without_key (
  id INT, order_id INT, n INT, lsn BIGINT METADATA FROM 'value.source.position' VIRTUAL
) WITH (
  'connector' = 'kafka', 'topic' = 'payments', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'debezium-json'
);
CREATE TEMPORARY TABLE shipments (
  id INT PRIMARY KEY NOT ENFORCED, order_id INT, n INT, lsn BIGINT METADATA FROM 'value.source.position' VIRTUAL
) WITH (
  'connector' = 'kafka', 'topic' = 'shipments', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'debezium-json'
);
CREATE TEMPORARY TABLE postgres_rows (
  id INT PRIMARY KEY NOT ENFORCED, order_id INT, n INT, lsn BIGINT METADATA FROM 'value.source.position' VIRTUAL
) WITH (
  'connector' = 'kafka', 'topic' = 'postgres_rows', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'debezium-json'
);
CREATE TEMPORARY TABLE mysql_rows (
  id INT PRIMARY KEY NOT ENFORCED, order_id INT, n INT, lsn BIGINT METADATA FROM 'value.source.position' VIRTUAL
) WITH (
  'connector' = 'kafka', 'topic' = 'mysql_rows', 'properties.bootstrap.servers' = '${BROKERS}',
  'scan.startup.mode' = 'earliest-offset', 'format' = 'debezium-json'
);

INSERT INTO wide (order_id, paid, payments, payment_lsn) SELECT order_id, n, ARRAY[ROW(id, n)], lsn FROM payments;
INSERT INTO wide (order_id, last_shipment, shipped) SELECT order_id, id, n FROM shipments;
INSERT INTO totals SELECT order_id, n, 1 FROM payments_without_key;
INSERT INTO postgres_mirror SELECT * FROM postgres_rows;
INSERT INTO mysql_mirror SELECT * FROM mysql_rows;
