-- NOT IN gives no row while its subquery has a null, and gives the rows again when the null has gone.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE IF NOT EXISTS t (
  id INT PRIMARY KEY NOT ENFORCED, name STRING
) WITH ('bucket' = '2');

CREATE TEMPORARY TABLE books (id INT PRIMARY KEY NOT ENFORCED, author_id INT, title STRING)
  WITH ('connector' = 'filesystem', 'path' = 'books.jsonl', 'format' = 'debezium-json');
CREATE TEMPORARY TABLE authors (id INT PRIMARY KEY NOT ENFORCED, name STRING)
  WITH ('connector' = 'filesystem', 'path' = 'authors.jsonl', 'format' = 'debezium-json');

INSERT INTO t
SELECT id, name FROM authors WHERE id NOT IN (SELECT author_id FROM books);
