CREATE TABLE IF NOT EXISTS sluice.events (
    time          DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker        LowCardinality(String),
    node          LowCardinality(String),
    kind          LowCardinality(String),
    destination   String CODEC(ZSTD),
    connection_id String CODEC(ZSTD),
    client_id     String CODEC(ZSTD),
    user          LowCardinality(String),
    peer          String CODEC(ZSTD),
    protocol      LowCardinality(String),
    object        LowCardinality(String),
    object_id     String CODEC(ZSTD),
    subscription  String CODEC(ZSTD),
    selector      String CODEC(ZSTD),
    opened        Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    reason        String CODEC(ZSTD),
    origin        LowCardinality(String),
    sequence      UInt64 CODEC(ZSTD),
    raw           String CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toYYYYMM(time)
ORDER BY (broker, time)
TTL time + INTERVAL 90 DAY
SETTINGS non_replicated_deduplication_window = 1000;

-- One row for each connection, destination, consumer and producer. The row that was written last wins.
CREATE TABLE IF NOT EXISTS sluice.lifetimes (
    broker        LowCardinality(String),
    object        LowCardinality(String),
    object_id     String CODEC(ZSTD),
    destination   String CODEC(ZSTD),
    node          LowCardinality(String),
    connection_id String CODEC(ZSTD),
    client_id     String CODEC(ZSTD),
    user          LowCardinality(String),
    peer          String CODEC(ZSTD),
    protocol      LowCardinality(String),
    subscription  String CODEC(ZSTD),
    selector      String CODEC(ZSTD),
    opened        DateTime64(3, 'UTC') CODEC(ZSTD),
    closed        Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    close_reason  String CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (object, broker, object_id, destination)
TTL ifNull(closed, opened) + INTERVAL 90 DAY DELETE WHERE closed IS NOT NULL
SETTINGS non_replicated_deduplication_window = 1000;

-- Only an event that ends something says when that was opened.
CREATE MATERIALIZED VIEW IF NOT EXISTS sluice.events_to_lifetimes TO sluice.lifetimes AS
SELECT broker, object, object_id, destination, node, connection_id, client_id, user, peer, protocol, subscription, selector,
    ifNull(e.opened, time) AS opened, if(e.opened IS NULL, NULL, time) AS closed, reason AS close_reason
FROM sluice.events AS e
WHERE object != '';

CREATE OR REPLACE VIEW sluice.connections AS
SELECT broker, node, connection_id, client_id, user, peer, protocol, opened, closed, close_reason
FROM sluice.lifetimes FINAL
WHERE object = 'connection';

CREATE OR REPLACE VIEW sluice.destinations AS
SELECT broker, destination, connection_id, client_id, user, opened AS created, closed AS removed
FROM sluice.lifetimes FINAL
WHERE object = 'destination';

CREATE OR REPLACE VIEW sluice.consumers AS
SELECT broker, destination, object_id AS consumer_id, connection_id, client_id, user, peer, subscription, selector, opened, closed
FROM sluice.lifetimes FINAL
WHERE object = 'consumer';

CREATE TABLE IF NOT EXISTS sluice.destination_stats (
    time          DateTime64(3, 'UTC') CODEC(DoubleDelta, ZSTD),
    broker        LowCardinality(String),
    destination   LowCardinality(String),
    depth         Int64 CODEC(Delta, ZSTD),
    enqueued      Int64 CODEC(Delta, ZSTD),
    dequeued      Int64 CODEC(Delta, ZSTD),
    dispatched    Int64 CODEC(Delta, ZSTD),
    expired       Int64 CODEC(Delta, ZSTD),
    in_flight     Int64 CODEC(ZSTD),
    consumers     Int64 CODEC(ZSTD),
    producers     Int64 CODEC(ZSTD),
    oldest_age_ms Nullable(Int64) CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(time)
ORDER BY (broker, destination, time)
TTL time + INTERVAL 30 DAY
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;
