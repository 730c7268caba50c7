-- Each idle period up to its last poll so far. oldest_age_ms is as of opened.
CREATE OR REPLACE VIEW sluice.idle_destinations AS
SELECT period.* EXCEPT closed, ifNull(closed, last_poll) AS until, redelivered * 0 AS redelivered_delta
FROM sluice.idle_periods AS period FINAL
JOIN (SELECT broker, first_poll, max(last_poll) AS last_poll FROM sluice.watches GROUP BY broker, first_poll) AS watch USING (broker, first_poll);

-- The rows that the idle periods stand for, in each grain.
CREATE OR REPLACE VIEW sluice.idle_stats AS
SELECT grain, time, broker, destination, depth, in_flight, consumers, producers, bytes,
    period.oldest_age_ms + if(depth > 0, dateDiff('millisecond', opened, least(ended, until)), 0) AS oldest_age_ms,
    enqueued, dequeued, dispatched, expired, redelivered, dead_lettered,
    dateDiff('millisecond', greatest(began, opened), least(ended, until)) / 1000 AS seconds,
    toInt64(0) AS depth_delta, depth_delta AS enqueued_delta, depth_delta AS dequeued_delta, depth_delta AS expired_delta,
    redelivered_delta, depth_delta AS dead_lettered_delta
FROM sluice.idle_destinations AS period
JOIN (
    SELECT grain, time, broker, first_poll, toDateTime64(min(began), 3, 'UTC') AS began, toDateTime64(max(ended), 3, 'UTC') AS ended
    FROM sluice.polls GROUP BY grain, time, broker, first_poll
) AS poll USING (broker, first_poll)
WHERE ended > opened AND began < until;

CREATE OR REPLACE VIEW sluice.destination_stats AS
SELECT * FROM sluice.stored_stats
UNION ALL SELECT * EXCEPT grain, '' AS raw FROM sluice.idle_stats WHERE grain = 0;

CREATE OR REPLACE VIEW sluice.destination_minutes AS
SELECT * FROM sluice.stored_minutes
UNION ALL SELECT * EXCEPT (grain, enqueued, dequeued, dispatched, expired, redelivered, dead_lettered) REPLACE (toDateTime(time, 'UTC') AS time)
FROM sluice.idle_stats WHERE grain = 60;

CREATE OR REPLACE VIEW sluice.destination_hours AS
SELECT * FROM sluice.stored_hours
UNION ALL SELECT * EXCEPT (grain, enqueued, dequeued, dispatched, expired, redelivered, dead_lettered) REPLACE (toDateTime(time, 'UTC') AS time)
FROM sluice.idle_stats WHERE grain = 3600;

-- A poll's totals are stored in pieces, one of which is the sum of the idle destinations.
CREATE OR REPLACE VIEW sluice.destination_totals AS
SELECT time, broker, destination, sum(depth) AS depth, sum(unserved) AS unserved, sum(in_flight) AS in_flight,
    sum(consumers) AS consumers, sum(producers) AS producers, sum(bytes) AS bytes, max(oldest_age_ms) AS oldest_age_ms,
    max(seconds) AS seconds, sum(depth_delta) AS depth_delta, sum(enqueued_delta) AS enqueued_delta,
    sum(dequeued_delta) AS dequeued_delta, sum(expired_delta) AS expired_delta, sum(redelivered_delta) AS redelivered_delta,
    sum(dead_lettered_delta) AS dead_lettered_delta
FROM sluice.stored_totals
GROUP BY time, broker, destination;

CREATE OR REPLACE VIEW sluice.connections AS
SELECT broker, node, connection_id, client_id, user, peer, replaceRegexpOne(peer, ':\\d+$', '') AS host, protocol,
    opened, found, closed, dateDiff('millisecond', opened, ifNull(closed, now64())) / 1000 AS seconds, close_reason
FROM sluice.lifetimes FINAL
WHERE object = 'connection';

CREATE OR REPLACE VIEW sluice.destinations AS
SELECT broker, destination, connection_id, client_id, user, peer, opened AS created, found, closed AS removed
FROM sluice.lifetimes FINAL
WHERE object = 'destination';

CREATE OR REPLACE VIEW sluice.consumers AS
SELECT broker, destination, object_id AS consumer_id, connection_id, client_id, user, peer, subscription, selector, opened, closed
FROM sluice.lifetimes FINAL
WHERE object = 'consumer';

CREATE OR REPLACE VIEW sluice.producers AS
SELECT broker, destination, object_id AS producer_id, connection_id, client_id, user, peer, opened, closed
FROM sluice.lifetimes FINAL
WHERE object = 'producer';

-- A poll is recorded in watches after all its rows, so the views of the present never show half of one.
CREATE OR REPLACE VIEW sluice.brokers AS
SELECT broker, latest.last_poll AS last_poll, latest.ended_by = '' AND last_poll > now64() - INTERVAL 1 MINUTE AS watched
FROM (SELECT * FROM sluice.watches FINAL ORDER BY first_poll DESC LIMIT 1 BY broker) AS latest;

CREATE OR REPLACE VIEW sluice.gaps AS
SELECT broker, last_poll AS began, next_poll AS ended, dateDiff('millisecond', began, ifNull(ended, now64())) / 1000 AS seconds,
    if(ended_by = '', 'the collector did not report', ended_by) AS reason
FROM (
    SELECT *, anyOrNull(first_poll) OVER (PARTITION BY broker ORDER BY first_poll ROWS BETWEEN 1 FOLLOWING AND 1 FOLLOWING) AS next_poll
    FROM sluice.watches FINAL
)
WHERE next_poll IS NOT NULL OR ended_by != '' OR last_poll <= now64() - INTERVAL 1 MINUTE;

-- Levels are those of the latest poll, and rates are over the last minute.
CREATE OR REPLACE VIEW sluice.destinations_now AS
SELECT broker, destination, latest AS time, held AS depth, out AS in_flight, reading AS consumers, writing AS producers, size AS bytes,
    added / span AS in_rate, taken / span AS out_rate, if(added + taken = 0, NULL, added / taken) AS imbalance, grown / span AS growth,
    multiIf(depth = 0, 0, growth < 0, depth / -growth, NULL) AS drain_seconds, age / 1000 AS oldest_age_seconds,
    all_returned AS redelivered, returned / span AS redelivery_rate, all_buried AS dead_lettered, buried / span AS dead_letter_rate
FROM (
    WITH time = last_poll AS is_latest
    SELECT broker, destination, max(time) AS latest, nullIf(sum(seconds), 0) AS span,
        maxIf(depth, is_latest) AS held, maxIf(in_flight, is_latest) AS out, maxIf(consumers, is_latest) AS reading, maxIf(producers, is_latest) AS writing,
        maxIf(bytes, is_latest) AS size, maxIf(oldest_age_ms, is_latest) AS age, maxIf(redelivered, is_latest) AS all_returned, maxIf(dead_lettered, is_latest) AS all_buried,
        sum(enqueued_delta) AS added, sum(dequeued_delta) AS taken, sum(depth_delta) AS grown,
        sum(redelivered_delta) AS returned, sum(dead_lettered_delta) AS buried
    FROM (
        SELECT * EXCEPT (enqueued, dequeued, dispatched, expired, expired_delta, raw) FROM sluice.stored_stats WHERE time > now64() - INTERVAL 1 MINUTE
        UNION ALL
        SELECT until, broker, destination, depth, in_flight, consumers, producers, bytes,
            oldest_age_ms + if(depth > 0, dateDiff('millisecond', opened, until), 0), redelivered, dead_lettered,
            dateDiff('millisecond', greatest(opened, now64() - INTERVAL 1 MINUTE), until) / 1000, 0, 0, 0, redelivered_delta, 0
        FROM sluice.idle_destinations WHERE until > now64() - INTERVAL 1 MINUTE
    ) AS recent
    JOIN sluice.brokers USING broker
    WHERE time <= last_poll
    GROUP BY broker, destination
    HAVING max(is_latest)
);

CREATE OR REPLACE VIEW sluice.queues AS
SELECT * FROM sluice.destinations_now WHERE startsWith(destination, 'queue://');

CREATE OR REPLACE VIEW sluice.consumerless_queues AS
SELECT * FROM sluice.queues WHERE depth > 0 AND consumers = 0;

CREATE OR REPLACE VIEW sluice.new_queues AS
SELECT * EXCEPT found FROM sluice.destinations
WHERE startsWith(destination, 'queue://') AND NOT found AND created > now64() - INTERVAL 1 DAY;

-- Only time that was observed counts as idle.
CREATE OR REPLACE VIEW sluice.abandoned_queues AS
SELECT broker, destination, depth, last_used, idle_seconds
FROM (
    SELECT broker, destination, maxOrNullIf(time, consumers + enqueued_delta + dequeued_delta > 0) AS last_used,
        arraySum(hour -> if(hour.1 > ifNull(last_used, toDateTime(0)), hour.2, 0), groupArray((time, seconds))) AS idle_seconds
    FROM (
        SELECT time, broker, destination, consumers, enqueued_delta, dequeued_delta, seconds FROM sluice.stored_hours
        UNION ALL
        SELECT toStartOfHour(until), broker, destination, consumers, 0, 0, dateDiff('millisecond', greatest(opened, now64() - INTERVAL 7 DAY), until) / 1000
        FROM sluice.idle_destinations
    )
    WHERE time > now64() - INTERVAL 7 DAY
    GROUP BY broker, destination
    HAVING idle_seconds >= 86400
) AS idle
JOIN sluice.queues USING (broker, destination);

CREATE OR REPLACE VIEW sluice.namesake_queues AS
SELECT destination, arraySort(groupArray(broker)) AS brokers
FROM sluice.destinations
WHERE startsWith(destination, 'queue://') AND removed IS NULL AND destination != 'queue://ActiveMQ.DLQ'
GROUP BY destination
HAVING count() > 1;

CREATE OR REPLACE VIEW sluice.subscriptions AS
SELECT * EXCEPT raw FROM sluice.subscription_stats
WHERE time > now64() - INTERVAL 1 MINUTE AND (broker, time) IN (SELECT broker, last_poll FROM sluice.brokers);

CREATE OR REPLACE VIEW sluice.nodes AS
SELECT * EXCEPT raw FROM sluice.node_stats
WHERE time > now64() - INTERVAL 1 MINUTE AND (broker, time) IN (SELECT broker, last_poll FROM sluice.brokers);

CREATE OR REPLACE VIEW sluice.zombies AS
SELECT * FROM sluice.zombie_sightings
WHERE time > now64() - INTERVAL 1 MINUTE AND (broker, time) IN (SELECT broker, last_poll FROM sluice.brokers);

CREATE OR REPLACE VIEW sluice.open_alerts AS
SELECT * EXCEPT state FROM (SELECT * FROM sluice.alerts ORDER BY time DESC LIMIT 1 BY broker, rule, subject)
WHERE state = 'firing';

-- A client id mostly ends in a number or a random part that each connection has anew. The rest names the client.
CREATE OR REPLACE VIEW sluice.client_connections AS
SELECT *, if(client_id = connection_id, '', replaceRegexpOne(client_id, '([-_.:][[:xdigit:]]+)*[-_.:]?\\d*$', '')) AS client
FROM sluice.connections;

CREATE OR REPLACE VIEW sluice.flapping_clients AS
SELECT broker, host, user, client, count() AS connections, avg(seconds) AS mean_seconds, topK(1)(close_reason)[1] AS usual_reason
FROM sluice.client_connections
WHERE closed > now64() - INTERVAL 10 MINUTE AND seconds < 60
GROUP BY broker, host, user, client
HAVING connections >= 10;

-- A pool opens its connections together. A leak keeps adding to them.
CREATE OR REPLACE VIEW sluice.connection_leaks AS
SELECT broker, owner.1 AS by, owner.2 AS name, count() AS open, min(opened) AS oldest, max(opened) AS newest,
    countIf((broker, connection_id) NOT IN (SELECT broker, connection_id FROM sluice.consumers WHERE closed IS NULL)) AS not_consuming
FROM (SELECT * FROM sluice.client_connections WHERE closed IS NULL)
ARRAY JOIN [('host', host), ('client', client)] AS owner
WHERE name != ''
GROUP BY broker, by, name
HAVING open >= 20 AND uniqExact(toStartOfMinute(opened)) >= 10;

CREATE OR REPLACE VIEW sluice.unknown_advisories AS
SELECT broker, topic, reason, count() AS advisories, max(time) AS latest
FROM sluice.events
WHERE kind = 'unknown' AND time > now64() - INTERVAL 7 DAY
GROUP BY broker, topic, reason;

CREATE OR REPLACE VIEW sluice.audit AS
SELECT * EXCEPT (id, revision) FROM sluice.audit_records FINAL;

CREATE OR REPLACE VIEW sluice.waits AS
SELECT broker, destination, stage, sumArray(mapValues(histogram)) AS messages,
    least(quantileExactWeightedArray(0.5)(mapKeys(histogram), mapValues(histogram)), max(max_ms)) / 1000 AS p50_seconds,
    least(quantileExactWeightedArray(0.99)(mapKeys(histogram), mapValues(histogram)), max(max_ms)) / 1000 AS p99_seconds,
    max(max_ms) / 1000 AS max_seconds
FROM sluice.wait_stats
WHERE time > now64() - INTERVAL 1 MINUTE
GROUP BY broker, destination, stage;
