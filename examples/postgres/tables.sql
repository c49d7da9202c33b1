-- PostgreSQL's side. The server needs wal_level = logical.
CREATE TABLE orders (
  id         bigint PRIMARY KEY,
  customer   text NOT NULL,
  quantity   integer NOT NULL DEFAULT 1,
  placed     timestamp NOT NULL,
  notes      text
);

CREATE TABLE payments (
  order_id   bigint PRIMARY KEY,
  paid       numeric(12, 2) NOT NULL,
  rate       numeric,
  paid_at    timestamptz,
  receipt    bytea
);

CREATE TABLE shipments (
  order_id   bigint PRIMARY KEY,
  carrier    text,
  due        date NOT NULL,
  stops      text[]
);

-- Either setting works. This table sends the whole old row of each change, and the other two at most its key.
ALTER TABLE payments REPLICA IDENTITY FULL;
