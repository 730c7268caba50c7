-- The audit log of each Sluice. A request that takes a while has several rows, of which the view audit shows the last.
CREATE TABLE IF NOT EXISTS sluice.audit_records (
    time      DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker    LowCardinality(String),
    id        UInt64,
    revision  UInt64 CODEC(Delta, ZSTD),
    user      LowCardinality(String),
    peer      String CODEC(ZSTD),
    via       LowCardinality(String),
    action    LowCardinality(String),
    target    String CODEC(ZSTD),
    arguments Map(String, String) CODEC(ZSTD),
    count     Int64 CODEC(ZSTD),
    outcome   LowCardinality(String),
    reason    String CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(time)
ORDER BY (broker, time, id)
SETTINGS non_replicated_deduplication_window = 1000;
