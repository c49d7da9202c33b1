-- The tables of examples/postgres, for MySQL. MySQL has no arrays, so stops is a text.
CREATE TABLE orders (
  id         bigint PRIMARY KEY,
  customer   text NOT NULL,
  points     integer NOT NULL DEFAULT 1,
  placed     datetime(6) NOT NULL,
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
  amount     decimal(12, 2) NOT NULL,
  rate       decimal(38, 18),
  paid_at    timestamp(6) NULL,
  receipt    blob
);

CREATE TABLE shipments (
  id         bigint PRIMARY KEY,
  order_id   bigint NOT NULL,
  shipped    date NOT NULL,
  carrier    text,
  stops      text
);

CREATE TABLE debezium_signal (id varchar(42) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048));

-- With the default isolation level, an update waits for open transactions that have changed rows which it only scans.
SET GLOBAL transaction_isolation = 'READ-COMMITTED';
