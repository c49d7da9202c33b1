-- Three source rows feed one key. When the newest goes and the next is lowered, the table shows the third.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE t (bin INT PRIMARY KEY NOT ENFORCED, id INT, qty INT) WITH ('sequence.field' = 'qty');

CREATE TEMPORARY TABLE items (
  id INT PRIMARY KEY NOT ENFORCED, bin INT, qty INT
) WITH ('connector' = 'filesystem', 'path' = 'items.jsonl', 'format' = 'debezium-json');

INSERT INTO t SELECT bin, id, qty FROM items;
