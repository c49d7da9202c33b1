SET 'merger.on-error' = 'dead-letter';
CREATE TEMPORARY TABLE events (id INT, v STRING, n INT, ts INT, kind STRING) WITH ('connector' = 'filesystem', 'path' = 'events.jsonl', 'format' = 'json');

CREATE TABLE IF NOT EXISTS wide (id INT PRIMARY KEY NOT ENFORCED, v STRING, n INT, ts INT, vs STRING) WITH (
  'bucket' = '1', 'merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'v,n,vs',
  'fields.n.aggregate-function' = 'sum', 'fields.vs.aggregate-function' = 'listagg');
CREATE TABLE IF NOT EXISTS latest (id INT, odd INT, v STRING, ts INT, kind STRING, PRIMARY KEY (id, odd) NOT ENFORCED) PARTITIONED BY (odd) WITH (
  'bucket' = '1', 'sequence.field' = 'ts', 'rowkind.field' = 'kind', 'changelog-producer' = 'lookup', 'metadata.iceberg.storage' = 'table-location');
CREATE TABLE IF NOT EXISTS shared (id INT PRIMARY KEY NOT ENFORCED, n INT) WITH (
  'bucket' = '2', 'bucket-function.type' = 'mod', 'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum');
CREATE TABLE IF NOT EXISTS earliest (id INT PRIMARY KEY NOT ENFORCED, v STRING) WITH ('bucket' = '1', 'merge-engine' = 'first-row');
CREATE TABLE IF NOT EXISTS appended (id INT, v STRING);
CREATE TABLE IF NOT EXISTS evolving (id INT, body BLOB) WITH (
  'row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true', 'deletion-vectors.enabled' = 'true');
CREATE TABLE IF NOT EXISTS patched (id INT, vs STRING, ts INT) WITH (
  'row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true', 'merger.key' = 'id',
  'merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'vs', 'fields.vs.aggregate-function' = 'listagg');

INSERT INTO wide (id, v, n, ts, vs) SELECT id, v, n, ts, v FROM events;
INSERT INTO latest SELECT id, MOD(id, 2), v, ts, COALESCE(kind, '+I') FROM events;
INSERT INTO shared SELECT id, n FROM events;
INSERT INTO earliest SELECT id, v FROM events;
INSERT INTO appended SELECT id, v FROM events;
INSERT INTO evolving (id, body) SELECT id, CAST(v AS BYTES) FROM events;
INSERT INTO patched SELECT id, v, ts FROM events;
