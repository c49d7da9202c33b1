-- When the first row of a partition goes or moves, the next row takes its place.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE IF NOT EXISTS t (
  book_id INT PRIMARY KEY NOT ENFORCED, loan_id INT, due DATE
) WITH ('bucket' = '2');

CREATE TEMPORARY TABLE loans (id INT PRIMARY KEY NOT ENFORCED, book_id INT, fee DECIMAL(6, 2), due DATE)
  WITH ('connector' = 'filesystem', 'path' = 'loans.jsonl', 'format' = 'debezium-json');

INSERT INTO t
SELECT book_id, id, due
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY book_id ORDER BY due DESC) AS place FROM loans)
WHERE place = 1;
