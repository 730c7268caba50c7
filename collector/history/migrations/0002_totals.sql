-- Each poll summed by sort of destination, so that a chart of a whole broker costs the same however many it has.
-- It has the columns of the roll-ups. destination is only the beginning of the names, such as 'queue://'.
CREATE TABLE IF NOT EXISTS sluice.destination_totals (
    time                DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker              LowCardinality(String),
    destination         LowCardinality(String),
    depth               Int64 CODEC(ZSTD),
    unserved            Int64 CODEC(ZSTD),
    in_flight           Int64 CODEC(ZSTD),
    consumers           Int64 CODEC(ZSTD),
    producers           Int64 CODEC(ZSTD),
    bytes               Int64 CODEC(ZSTD),
    oldest_age_ms       Nullable(Int64) CODEC(ZSTD),
    seconds             Float64 CODEC(ZSTD),
    depth_delta         Int64 CODEC(ZSTD),
    enqueued_delta      Int64 CODEC(ZSTD),
    dequeued_delta      Int64 CODEC(ZSTD),
    expired_delta       Int64 CODEC(ZSTD),
    redelivered_delta   Nullable(Int64) CODEC(ZSTD),
    dead_lettered_delta Int64 CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(time)
ORDER BY (broker, destination, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS sluice.to_destination_totals TO sluice.destination_totals AS
SELECT time, broker, sort AS destination, sum(depth) AS depth, sum(unserved) AS unserved, sum(in_flight) AS in_flight,
    sum(consumers) AS consumers, sum(producers) AS producers, sum(bytes) AS bytes, max(oldest_age_ms) AS oldest_age_ms,
    max(seconds) AS seconds, sum(depth_delta) AS depth_delta, sum(enqueued_delta) AS enqueued_delta,
    sum(dequeued_delta) AS dequeued_delta, sum(expired_delta) AS expired_delta, sum(redelivered_delta) AS redelivered_delta,
    sum(dead_lettered_delta) AS dead_lettered_delta
FROM (
    SELECT *, concat(substringIndex(destination, ':', 1), '://') AS sort, if(consumers = 0, depth, 0) AS unserved
    FROM sluice.destination_stats
)
GROUP BY time, broker, sort;
