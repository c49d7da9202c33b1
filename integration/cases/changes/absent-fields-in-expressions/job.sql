-- A field that an update leaves out is known to an expression.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT);

CREATE TEMPORARY TABLE items (
  id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT
) WITH ('connector' = 'filesystem', 'path' = 'items.jsonl', 'format' = 'debezium-json',
  'merger.absent-field' = 'keep');

INSERT INTO t SELECT id, COALESCE(label, 'none'), ver FROM items;
