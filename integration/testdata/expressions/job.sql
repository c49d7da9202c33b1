CREATE TABLE t (
  id INT, s STRING, u STRING, n INT, big BIGINT, f DOUBLE, r FLOAT, d DECIMAL(10, 3), b BOOLEAN, dt DATE, ts TIMESTAMP(3),
  us TIMESTAMP(6), z TIMESTAMP_LTZ(3), a ARRAY<INT>, m MAP<STRING, INT>, o ROW<x INT, y STRING>, j STRING, w STRING,
  PRIMARY KEY (id) NOT ENFORCED
) WITH ('bucket' = '1');
CREATE TEMPORARY TABLE rows_in WITH ('connector' = 'filesystem', 'path' = 'rows.jsonl', 'format' = 'json') LIKE t (EXCLUDING ALL);
INSERT INTO t SELECT * FROM rows_in;
