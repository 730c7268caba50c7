-- A destination whose figures stay the same is no longer stored at each poll, but as one period. The tables of
-- destinations get new names, and views under the old ones add the rows that the periods stand for.

DROP VIEW IF EXISTS sluice.to_destination_minutes;
DROP VIEW IF EXISTS sluice.to_destination_hours;
DROP VIEW IF EXISTS sluice.to_destination_totals;
RENAME TABLE IF EXISTS sluice.destination_stats TO sluice.stored_stats;
RENAME TABLE IF EXISTS sluice.destination_minutes TO sluice.stored_minutes;
RENAME TABLE IF EXISTS sluice.destination_hours TO sluice.stored_hours;
RENAME TABLE IF EXISTS sluice.destination_totals TO sluice.stored_totals;

CREATE MATERIALIZED VIEW IF NOT EXISTS sluice.to_stored_minutes TO sluice.stored_minutes AS
SELECT * REPLACE (toStartOfMinute(time) AS time)
FROM (SELECT * EXCEPT (enqueued, dequeued, dispatched, expired, redelivered, dead_lettered, raw) FROM sluice.stored_stats);

CREATE MATERIALIZED VIEW IF NOT EXISTS sluice.to_stored_hours TO sluice.stored_hours AS
SELECT * REPLACE (toStartOfHour(time) AS time)
FROM (SELECT * EXCEPT (enqueued, dequeued, dispatched, expired, redelivered, dead_lettered, raw) FROM sluice.stored_stats);

CREATE MATERIALIZED VIEW IF NOT EXISTS sluice.to_stored_totals TO sluice.stored_totals AS
SELECT time, broker, sort AS destination, sum(depth) AS depth, sum(unserved) AS unserved, sum(in_flight) AS in_flight,
    sum(consumers) AS consumers, sum(producers) AS producers, sum(bytes) AS bytes, max(oldest_age_ms) AS oldest_age_ms,
    max(seconds) AS seconds, sum(depth_delta) AS depth_delta, sum(enqueued_delta) AS enqueued_delta,
    sum(dequeued_delta) AS dequeued_delta, sum(expired_delta) AS expired_delta, sum(redelivered_delta) AS redelivered_delta,
    sum(dead_lettered_delta) AS dead_lettered_delta
FROM (
    SELECT *, concat(substringIndex(destination, ':', 1), '://') AS sort, if(consumers = 0, depth, 0) AS unserved
    FROM sluice.stored_stats
)
GROUP BY time, broker, sort;

-- A period stands for each poll of its watch after opened, up to and including closed. The row that was written last wins.
CREATE TABLE IF NOT EXISTS sluice.idle_periods (
    broker        LowCardinality(String),
    destination   LowCardinality(String),
    first_poll    DateTime64(3, 'UTC') CODEC(ZSTD),
    opened        DateTime64(3, 'UTC') CODEC(ZSTD),
    closed        Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    depth         Int64 CODEC(ZSTD),
    in_flight     Int64 CODEC(ZSTD),
    consumers     Int64 CODEC(ZSTD),
    producers     Int64 CODEC(ZSTD),
    bytes         Int64 CODEC(ZSTD),
    oldest_age_ms Nullable(Int64) CODEC(ZSTD),
    enqueued      Int64 CODEC(ZSTD),
    dequeued      Int64 CODEC(ZSTD),
    dispatched    Int64 CODEC(ZSTD),
    expired       Int64 CODEC(ZSTD),
    redelivered   Nullable(Int64) CODEC(ZSTD),
    dead_lettered Int64 CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (broker, destination, opened)
SETTINGS non_replicated_deduplication_window = 1000, max_bytes_to_merge_at_max_space_in_pool = 161061273600;

-- A row must meet the one that replaces it before either expires, so these parts may grow to any size.
ALTER TABLE sluice.lifetimes MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 161061273600;

-- The time that was observed, in each poll (a grain of 0 seconds), minute and hour.
CREATE TABLE IF NOT EXISTS sluice.polls (
    grain      UInt16,
    time       DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker     LowCardinality(String),
    first_poll DateTime64(3, 'UTC') CODEC(ZSTD),
    began      SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD),
    ended      SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD)
)
ENGINE = AggregatingMergeTree
ORDER BY (grain, time, broker, first_poll)
SETTINGS non_replicated_deduplication_window = 1000;
