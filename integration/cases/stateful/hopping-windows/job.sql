-- An event counts in each window that holds it, however late it comes.
CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '${WAREHOUSE}');
USE CATALOG lake;

CREATE TABLE IF NOT EXISTS t (
  since TIMESTAMP(3) PRIMARY KEY NOT ENFORCED, visits BIGINT, doors BIGINT
) WITH ('bucket' = '2');

CREATE TEMPORARY TABLE visits (door STRING, seen TIMESTAMP(3), WATERMARK FOR seen AS seen)
  WITH ('connector' = 'filesystem', 'path' = 'visits.jsonl', 'format' = 'json');

INSERT INTO t
SELECT window_start, COUNT(*), COUNT(DISTINCT door)
FROM TABLE(HOP(TABLE visits, DESCRIPTOR(seen), INTERVAL '1' HOUR, INTERVAL '2' HOUR))
GROUP BY window_start, window_end;
