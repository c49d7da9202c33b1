-- A filter changes nothing about deletes: one removes a row that has had a stale update, or makes older ones stale.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT) WITH ('sequence.field' = 'ver');

CREATE TEMPORARY TABLE items (
  id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT
) WITH ('connector' = 'filesystem', 'path' = 'items.jsonl', 'format' = 'debezium-json');

INSERT INTO t SELECT * FROM items WHERE label <> 'hidden';
