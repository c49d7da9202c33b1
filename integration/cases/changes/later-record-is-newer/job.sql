-- Within a file the later record of a key is the newer, whatever its log position.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE t (bin INT PRIMARY KEY NOT ENFORCED, total INT, most INT) WITH (
  'merge-engine' = 'aggregation',
  'fields.total.aggregate-function' = 'sum',
  'fields.most.aggregate-function' = 'max'
);

CREATE TEMPORARY TABLE items (
  id INT PRIMARY KEY NOT ENFORCED, bin INT, qty INT
) WITH ('connector' = 'filesystem', 'path' = 'items.jsonl', 'format' = 'debezium-json');

INSERT INTO t SELECT bin, qty, qty FROM items;
