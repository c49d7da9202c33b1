-- An update that leaves out the sequence field counts at the row's sequence.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT) WITH ('sequence.field' = 'ver');

CREATE TEMPORARY TABLE items (
  id INT PRIMARY KEY NOT ENFORCED, label STRING, ver INT
) WITH ('connector' = 'filesystem', 'path' = 'items.jsonl', 'format' = 'debezium-json',
  'merger.absent-field' = 'keep');

INSERT INTO t SELECT * FROM items;
