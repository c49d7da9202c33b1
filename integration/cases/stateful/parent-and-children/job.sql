-- Each book has its author and the totals of its loans, while authors come late and go, and loans move.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE IF NOT EXISTS t (
  id INT PRIMARY KEY NOT ENFORCED, title STRING, author STRING, loans BIGINT, fees DECIMAL(38, 2), last_due DATE
) WITH ('bucket' = '2');

CREATE TEMPORARY TABLE books (id INT PRIMARY KEY NOT ENFORCED, author_id INT, title STRING)
  WITH ('connector' = 'filesystem', 'path' = 'books.jsonl', 'format' = 'debezium-json');
CREATE TEMPORARY TABLE authors (id INT PRIMARY KEY NOT ENFORCED, name STRING)
  WITH ('connector' = 'filesystem', 'path' = 'authors.jsonl', 'format' = 'debezium-json');
CREATE TEMPORARY TABLE loans (id INT PRIMARY KEY NOT ENFORCED, book_id INT, fee DECIMAL(6, 2), due DATE)
  WITH ('connector' = 'filesystem', 'path' = 'loans.jsonl', 'format' = 'debezium-json');

INSERT INTO t
SELECT b.id, b.title, a.name, l.loans, l.fees, l.last_due
FROM books b
LEFT JOIN authors a ON a.id = b.author_id
LEFT JOIN (SELECT book_id, COUNT(*) AS loans, SUM(fee) AS fees, MAX(due) AS last_due FROM loans GROUP BY book_id) l
  ON l.book_id = b.id;
