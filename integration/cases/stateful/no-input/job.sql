-- An aggregate without GROUP BY gives one row, even if its source has never had a record.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE IF NOT EXISTS t (
  id INT PRIMARY KEY NOT ENFORCED, loans BIGINT, fees DECIMAL(38, 2)
) WITH ('bucket' = '2');

CREATE TEMPORARY TABLE loans (id INT PRIMARY KEY NOT ENFORCED, book_id INT, fee DECIMAL(6, 2), due DATE)
  WITH ('connector' = 'filesystem', 'path' = 'loans.jsonl', 'format' = 'debezium-json');

INSERT INTO t
SELECT 0, COUNT(*), SUM(fee) FROM loans;
