-- A truncate leaves no sequence behind, so a key can start again at a lower one.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT) WITH ('sequence.field' = 'ver');

CREATE TEMPORARY TABLE items (
  id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT
) WITH ('connector' = 'filesystem', 'path' = 'items.jsonl', 'format' = 'debezium-json');

INSERT INTO t SELECT * FROM items WHERE label <> 'hidden';
