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
SELECT broker, latest.last_poll AS last_poll, latest.ended_by = '' AND last_poll > now() - INTERVAL 1 MINUTE AS watched
FROM (SELECT * FROM sluice.watches FINAL ORDER BY first_poll DESC LIMIT 1 BY broker) AS latest;

CREATE OR REPLACE VIEW sluice.gaps AS
SELECT broker, last_poll AS began, next_poll AS ended, dateDiff('millisecond', began, ifNull(ended, now64())) / 1000 AS seconds,
    if(ended_by = '', 'the collector did not report', ended_by) AS reason
FROM (
    SELECT *, anyOrNull(first_poll) OVER (PARTITION BY broker ORDER BY first_poll ROWS BETWEEN 1 FOLLOWING AND 1 FOLLOWING) AS next_poll
    FROM sluice.watches FINAL
)
WHERE next_poll IS NOT NULL OR ended_by != '' OR last_poll <= now() - INTERVAL 1 MINUTE;

-- Levels are those of the latest poll, and rates are over the last minute.
CREATE OR REPLACE VIEW sluice.destinations_now AS
SELECT broker, destination, latest AS time, now.1 AS depth, now.2 AS in_flight, now.3 AS consumers, now.4 AS producers, now.5 AS bytes,
    added / span AS in_rate, taken / span AS out_rate, if(added + taken = 0, NULL, added / taken) AS imbalance, grown / span AS growth,
    multiIf(depth = 0, 0, growth < 0, depth / -growth, NULL) AS drain_seconds, now.6 / 1000 AS oldest_age_seconds,
    now.7 AS redelivered, returned / span AS redelivery_rate, now.8 AS dead_lettered, buried / span AS dead_letter_rate
FROM (
    SELECT broker, destination, max(time) AS latest, nullIf(sum(seconds), 0) AS span,
        argMax((depth, in_flight, consumers, producers, bytes, oldest_age_ms, redelivered, dead_lettered), time) AS now,
        sum(enqueued_delta) AS added, sum(dequeued_delta) AS taken, sum(depth_delta) AS grown,
        sum(redelivered_delta) AS returned, sum(dead_lettered_delta) AS buried
    FROM sluice.destination_stats
    WHERE time > now() - INTERVAL 1 MINUTE
    GROUP BY broker, destination
) AS recent
JOIN sluice.brokers USING broker
WHERE latest >= last_poll;

CREATE OR REPLACE VIEW sluice.queues AS
SELECT * FROM sluice.destinations_now WHERE startsWith(destination, 'queue://');

CREATE OR REPLACE VIEW sluice.consumerless_queues AS
SELECT * FROM sluice.queues WHERE depth > 0 AND consumers = 0;

CREATE OR REPLACE VIEW sluice.new_queues AS
SELECT * EXCEPT found FROM sluice.destinations
WHERE startsWith(destination, 'queue://') AND NOT found AND created > now() - INTERVAL 1 DAY;

-- Only time that was observed counts as idle.
CREATE OR REPLACE VIEW sluice.abandoned_queues AS
SELECT broker, destination, depth, last_used, idle_seconds
FROM (
    SELECT broker, destination, maxOrNullIf(time, consumers + enqueued_delta + dequeued_delta > 0) AS last_used,
        arraySum(hour -> if(hour.1 > ifNull(last_used, toDateTime(0)), hour.2, 0), groupArray((time, seconds))) AS idle_seconds
    FROM sluice.destination_hours
    WHERE time > now() - INTERVAL 7 DAY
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
WHERE time > now() - INTERVAL 1 MINUTE AND (broker, time) IN (SELECT broker, last_poll FROM sluice.brokers);

CREATE OR REPLACE VIEW sluice.nodes AS
SELECT * EXCEPT raw FROM sluice.node_stats
WHERE time > now() - INTERVAL 1 MINUTE AND (broker, time) IN (SELECT broker, last_poll FROM sluice.brokers);

CREATE OR REPLACE VIEW sluice.zombies AS
SELECT * FROM sluice.zombie_sightings
WHERE time > now() - INTERVAL 1 MINUTE AND (broker, time) IN (SELECT broker, last_poll FROM sluice.brokers);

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
WHERE closed > now() - INTERVAL 10 MINUTE AND seconds < 60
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
WHERE kind = 'unknown' AND time > now() - INTERVAL 7 DAY
GROUP BY broker, topic, reason;
