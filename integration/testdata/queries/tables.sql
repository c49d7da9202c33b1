-- The tables of the queries in this folder.
CREATE TABLE a (id INT, k INT, v INT, s STRING);
CREATE TABLE b (id INT, k BIGINT, v INT, s STRING);
CREATE TABLE c (k INT, name STRING, price DECIMAL(6, 2), ratio DOUBLE);
CREATE TABLE nothing (k INT, v INT);
CREATE TABLE posts (id INT, tags ARRAY<STRING>);

INSERT INTO a VALUES
  (1, 1, 10, '1'), (2, 1, 20, 'x'), (3, 2, NULL, '3'), (4, NULL, 0, NULL), (5, 5, 50, '5'), (6, NULL, NULL, 'y');
INSERT INTO b VALUES (1, 1, 10, 'p'), (2, 1, NULL, 'q'), (3, 2, 30, 'p'), (4, NULL, 0, NULL), (7, 7, 10, 'r');
INSERT INTO c VALUES (1, 'one', 1.00, 1.0), (2, 'two', 2.50, 2.5), (3, 'three', 10.00, 0.0), (NULL, 'none', NULL, NULL);
INSERT INTO posts VALUES (1, ARRAY['p', 'q', 'p']), (2, NULL), (3, ARRAY['r', NULL]), (4, ARRAY['p', 'q', 'p']);
