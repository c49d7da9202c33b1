-- PostgreSQL's side. The server needs wal_level = logical. The tables keep the default replica identity.
CREATE TABLE orders (
  id         bigint PRIMARY KEY,
  customer   text NOT NULL,
  points     integer NOT NULL DEFAULT 1,
  placed     timestamp NOT NULL,
  notes      text
);

CREATE TABLE items (
  id         bigint PRIMARY KEY,
  order_id   bigint NOT NULL,
  product    text NOT NULL
);

CREATE TABLE payments (
  id         bigint PRIMARY KEY,
  order_id   bigint NOT NULL,
  amount     numeric(12, 2) NOT NULL,
  rate       numeric,
  paid_at    timestamptz,
  receipt    bytea
);

CREATE TABLE shipments (
  id         bigint PRIMARY KEY,
  order_id   bigint NOT NULL,
  shipped    date NOT NULL,
  carrier    text,
  stops      text[]
);

-- A row in this table asks Debezium for an incremental snapshot.
CREATE TABLE debezium_signal (id varchar(42) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048));
