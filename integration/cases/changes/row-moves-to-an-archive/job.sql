-- Two sources fill the same columns. A delete from one leaves the row that the other gives.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT);

CREATE TEMPORARY TABLE items (
  id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT
) WITH ('connector' = 'filesystem', 'path' = 'items.jsonl', 'format' = 'debezium-json');

CREATE TEMPORARY TABLE archive (
  id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT
) WITH ('connector' = 'filesystem', 'path' = 'archive.jsonl', 'format' = 'debezium-json');

INSERT INTO t SELECT * FROM items UNION ALL SELECT * FROM archive;
