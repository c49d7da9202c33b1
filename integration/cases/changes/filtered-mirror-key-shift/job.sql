-- Under a deferrable key, a row takes the key of a row with a higher sequence, before or after that row has left.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT) WITH ('sequence.field' = 'ver');

CREATE TEMPORARY TABLE items (
  id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT
) WITH ('connector' = 'filesystem', 'path' = 'items.jsonl', 'format' = 'debezium-json');

INSERT INTO t SELECT * FROM items WHERE label <> 'hidden';
