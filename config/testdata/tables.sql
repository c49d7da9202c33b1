-- The tables and sources of the cases in the folder explain.

CREATE TABLE orders (
  id INT PRIMARY KEY NOT ENFORCED,
  amount DECIMAL(10, 2),
  status STRING,
  changed_at BIGINT
) WITH ('sequence.field' = 'changed_at');

-- A table without a key, whose single rows can be updated and deleted.
CREATE TABLE visits (
  user_id INT,
  region STRING,
  pages BIGINT
) PARTITIONED BY (region) WITH (
  'row-tracking.enabled' = 'true',
  'data-evolution.enabled' = 'true',
  'deletion-vectors.enabled' = 'true',
  'deletion-vectors.modifiable' = 'true'
);

-- A plain append table.
CREATE TABLE log (line STRING, region STRING) PARTITIONED BY (region);

CREATE TEMPORARY TABLE order_events (
  id INT,
  cents BIGINT,
  status STRING,
  note STRING,
  changed_at BIGINT,
  amount AS CAST(cents AS DECIMAL(12, 2)) / 100
) WITH ('connector' = 'filesystem', 'path' = 'order_events.jsonl', 'format' = 'json');
