-- A change of the key leaves out the other columns, and is sent twice with no log position.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE t (bin INT PRIMARY KEY NOT ENFORCED, total INT, most INT) WITH (
  'merge-engine' = 'aggregation',
  'fields.total.aggregate-function' = 'sum',
  'fields.most.aggregate-function' = 'max'
);

CREATE TEMPORARY TABLE items (
  id INT PRIMARY KEY NOT ENFORCED, bin INT, qty INT
) WITH ('connector' = 'filesystem', 'path' = 'items.jsonl', 'format' = 'ogg-json');

INSERT INTO t SELECT bin, qty, qty FROM items;
