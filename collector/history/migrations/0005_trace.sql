-- The steps of messages. One producer's messages have consecutive numbers, so rows arrive nearly in order.
CREATE TABLE IF NOT EXISTS sluice.trace (
    time          DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker        LowCardinality(String),
    message       UInt64 CODEC(Delta, ZSTD),
    sequence      UInt64 CODEC(Delta, ZSTD),
    event         LowCardinality(String),
    destination   LowCardinality(String),
    subscription  LowCardinality(String),
    source        LowCardinality(String),
    target        LowCardinality(String),
    connection_id LowCardinality(String),
    client_id     LowCardinality(String),
    user          LowCardinality(String),
    peer          LowCardinality(String),
    reason        String CODEC(ZSTD),
    message_id    String CODEC(ZSTD),
    headers       Map(String, String) CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(time)
ORDER BY message
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1
COMMENT 'The steps of each message, from its send to its end';

CREATE TABLE IF NOT EXISTS sluice.trace_digests (
    digest  UInt64 CODEC(LZ4),
    time    DateTime('UTC') CODEC(T64, LZ4),
    message UInt64 CODEC(Delta, ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(time)
ORDER BY (digest, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1
COMMENT 'Which traced messages had a header, by the keyed digest that `sluice trace --digest` prints';

CREATE TABLE IF NOT EXISTS sluice.trace_gaps (
    broker      LowCardinality(String),
    began       DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    ended       DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    destination LowCardinality(String),
    reason      LowCardinality(String)
)
ENGINE = MergeTree
PARTITION BY toDate(ended)
ORDER BY ended
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1
COMMENT 'The times in which steps of a destination, or of all, may be missing from the trace';
