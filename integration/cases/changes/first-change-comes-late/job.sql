-- The table has rows before the source's first change gives its key. The delete of an unknown row still does nothing.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE t (bin INT PRIMARY KEY NOT ENFORCED, name STRING, total INT) WITH (
  'merge-engine' = 'aggregation',
  'fields.total.aggregate-function' = 'sum'
);

CREATE TEMPORARY TABLE bins (
  bin INT, name STRING
) WITH ('connector' = 'filesystem', 'path' = 'bins.jsonl', 'format' = 'json');

CREATE TEMPORARY TABLE items (
  bin INT, qty INT
) WITH ('connector' = 'filesystem', 'path' = 'items.jsonl', 'format' = 'canal-json');

INSERT INTO t (bin, name) SELECT * FROM bins;
INSERT INTO t (bin, total) SELECT * FROM items;
