openapi: 3.0.3
info:
  title: Sluice
  version: "1"
  description: |
    Every node and gateway serves this API for the whole cluster. A name in a path is percent-encoded, slashes
    included. Times are Unix milliseconds, and 0 means none, except in profiles. A refusal has a 4xx status, or 503 if another try
    may succeed. Once the broker has users, log in with HTTP Basic or a client certificate.

    A request about destinations, messages, subscriptions, connections or policies becomes a dry run with `/api/v1/check` in
    place of `/api/v1`. That is refused if the caller lacks a right, and changes nothing. It answers with an Outcome, which for
    a purge, a move, a replay or a subscription counts the messages that would go.
servers: [{url: "http://127.0.0.1:8161"}]
security: [{}, {basic: []}]
paths:
  /api/v1/overview:
    get:
      summary: Totals of the whole broker, without the messages of temporary destinations. Needs the monitor right.
      responses:
        "200": {description: The totals., content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}}
        default: &failure {$ref: "#/components/responses/Failure"}
  /api/v1/queues:
    get: &destinations
      summary: List destinations; temporary ones only if the filter begins with `temp-`. Needs the monitor right.
      parameters:
        - &filter {$ref: "#/components/parameters/filter"}
        - {name: sort, in: query, schema: {type: string, default: name, enum: [name, messages, bytes, in_flight, consumers, producers, enqueued, dequeued, expired, in_rate, out_rate, oldest]}}
        - &reverse {name: reverse, in: query, description: 1 turns the order round., schema: {type: integer, default: 0, enum: [0, 1]}}
        - &limit {$ref: "#/components/parameters/limit"}
        - &after {$ref: "#/components/parameters/after"}
      responses:
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Destinations"}}}}
        default: *failure
  /api/v1/topics:
    get: *destinations
  /api/v1/queues/{name}: &destination
    parameters: &named [{$ref: "#/components/parameters/name"}]
    get:
      summary: Show one destination. Needs the monitor right.
      responses:
        "200": &shown {description: The destination., content: {application/json: {schema: {$ref: "#/components/schemas/Destination"}}}}
        default: *failure
    put:
      summary: Make it, unless it exists. The request has no body. Needs the manage right.
      responses: {"200": *shown, default: *failure}
    delete:
      summary: Delete it with its messages and its scheduled ones, which count as dropped. Refused while it has consumers. Needs the manage right.
      responses:
        "200": &outcome {description: What was done., content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}}
        default: *failure
  /api/v1/topics/{name}: *destination
  /api/v1/queues/{name}/consumers: &consumers
    parameters: *named
    get:
      summary: List its consumers, wildcard ones included. Needs the monitor right.
      parameters:
        - *filter
        - {name: sort, in: query, schema: {type: string, default: name, enum: [name, peer, selector, in_flight, delivered, acked, since, prefetch, last_ack]}}
        - *reverse
        - *limit
        - *after
      responses:
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Consumers"}}}}
        default: *failure
  /api/v1/topics/{name}/consumers: *consumers
  /api/v1/queues/{name}/messages:
    parameters: *named
    get:
      summary: Browse, in order of delivery, without consuming. Needs the receive right.
      description: A search that takes over two seconds answers with what it has, perhaps nothing, and with `next`.
      parameters:
        - {name: selector, in: query, schema: {type: string}, example: "region = 'eu'"}
        - *limit
        - *after
        - {name: body_bytes, in: query, description: Cut each body to this length., schema: {type: integer, default: 1024, minimum: 0, maximum: 262144}}
      responses:
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Messages"}}}}
        default: *failure
    post: &send
      summary: Send one message, and answer once it is on disk. Makes the destination if need be. Needs the send right.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}}
      responses:
        "200": {description: It was taken., content: {application/json: {schema: {$ref: "#/components/schemas/Sent"}}}}
        default: *failure
  /api/v1/topics/{name}/messages:
    parameters: *named
    post: *send
  /api/v1/queues/{name}/purge:
    parameters: *named
    post:
      summary: Remove messages, which count as dropped. Needs the manage right.
      description: &long |
        Covers the messages that were there when it began, but for those that consumers hold. With
        `Accept: application/x-ndjson`, a line of progress comes several times a second, and the last has `done` or
        `error`. Closing the request stops the work; what was done stays done.
      requestBody: &selection {content: {application/json: {schema: {$ref: "#/components/schemas/Selection"}}}}
      responses: &progress
        "200":
          description: What was done.
          content:
            application/json: {schema: {$ref: "#/components/schemas/Outcome"}}
            application/x-ndjson: {schema: {$ref: "#/components/schemas/Outcome"}}
        default: *failure
  /api/v1/queues/{name}/move:
    parameters: *named
    post:
      summary: Move messages to the queue `to`, each exactly once. Needs the manage right, and the send right on `to`.
      description: *long
      requestBody: *selection
      responses: *progress
  /api/v1/queues/{name}/replay:
    parameters: *named
    post:
      summary: Return dead letters to the queues that they came from. Needs the manage right, and the send right on each.
      description: *long
      requestBody: *selection
      responses: *progress
  /api/v1/queues/{name}/messages/{place}/purge:
    parameters: &placed [{$ref: "#/components/parameters/name"}, {name: place, in: path, required: true, description: As browsing gives it., schema: {type: string}}]
    post:
      summary: Remove one message. Needs the manage right.
      description: &one Answers 404 once the message has left that place, and skips it while a consumer holds it.
      responses: *progress
  /api/v1/queues/{name}/messages/{place}/body:
    parameters: *placed
    get:
      summary: Download one message's whole body, without consuming it. Needs the receive right.
      description: The answer breaks off if the message leaves meanwhile. A body that must be converted whole may have 64 MiB.
      responses:
        "200": {description: The body., content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: *failure
  /api/v1/queues/{name}/messages/{place}/move:
    parameters: *placed
    post:
      summary: Move one message to the queue `to`. Needs the manage right, and the send right on `to`.
      description: *one
      requestBody: *selection
      responses: *progress
  /api/v1/queues/{name}/messages/{place}/replay:
    parameters: *placed
    post:
      summary: Return one dead letter to the queue that it came from. Needs the manage right, and the send right on that.
      description: *one
      responses: *progress
  /api/v1/queues/{name}/pause:
    parameters: *named
    post:
      summary: Stop deliveries until it is resumed. It still takes messages. Needs the manage right.
      responses: {"200": *shown, default: *failure}
  /api/v1/queues/{name}/resume:
    parameters: *named
    post:
      summary: Deliver again. Needs the manage right.
      responses: {"200": *shown, default: *failure}
  /api/v1/jobs:
    get:
      summary: List scheduled messages, shard by shard in the order in which they were scheduled or last fired. Needs the monitor right.
      description: The filter is for the destination's name or address, or is a job's id. A job that fires meanwhile may be listed twice.
      parameters: [*filter, *limit, *after]
      responses:
        "200": {description: One page. It may be short and still have a next., content: {application/json: {schema: {$ref: "#/components/schemas/Jobs"}}}}
        default: *failure
  /api/v1/queues/{name}/jobs: &allJobs
    parameters: *named
    delete:
      summary: Cancel all its scheduled messages. Needs the manage right.
      responses: {"200": *outcome, default: *failure}
  /api/v1/topics/{name}/jobs: *allJobs
  /api/v1/queues/{name}/jobs/{id}: &oneJob
    parameters: [{$ref: "#/components/parameters/name"}, {name: id, in: path, required: true, description: As listed., schema: {type: string}}]
    delete:
      summary: Cancel one of its scheduled messages. Needs the manage right.
      responses: {"200": *outcome, default: *failure}
  /api/v1/topics/{name}/jobs/{id}: *oneJob
  /api/v1/subscriptions:
    get: &subscriptions
      summary: List durable and shared subscriptions. Needs the monitor right.
      parameters:
        - *filter
        - {name: sort, in: query, schema: {type: string, default: name, enum: [name, client, topics, messages, bytes, consumers, oldest]}}
        - *reverse
        - *limit
        - *after
      responses:
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Subscriptions"}}}}
        default: *failure
  /api/v1/topics/{name}/subscriptions:
    description: Only those that take this topic's messages, by its name or by a wildcard.
    parameters: *named
    get: *subscriptions
  /api/v1/subscriptions/{id}:
    parameters: &identified [{name: id, in: path, required: true, description: As listed., schema: {type: string}}]
    delete:
      summary: Delete a durable subscription that has no consumer. Needs the manage right on its topics.
      responses: {"200": *outcome, default: *failure}
  /api/v1/connections:
    get:
      summary: List clients' connections. Needs the monitor right.
      parameters:
        - *filter
        - {name: sort, in: query, schema: {type: string, default: name, enum: [name, protocol, user, peer, edge, consumers, producers, since]}}
        - *reverse
        - *limit
        - *after
      responses:
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Connections"}}}}
        default: *failure
  /api/v1/connections/{id}/close:
    parameters: *identified
    post:
      summary: Close a connection. The client and the advisory get the reason. Needs the admin right.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Closing"}}}}
      responses: {"200": *outcome, default: *failure}
  /api/v1/transactions:
    get:
      summary: List the XA transactions that are prepared, and wait to be told how they end. Needs the monitor right.
      parameters:
        - *filter
        - {name: sort, in: query, schema: {type: string, default: name, enum: [name, oldest]}}
        - *reverse
        - *limit
        - *after
      responses:
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Transactions"}}}}
        default: *failure
  /api/v1/transactions/{id}/commit:
    parameters: *identified
    post:
      summary: Commit the prepared transaction with this XID, in place of its transaction manager. Needs the admin right.
      responses: {"200": *outcome, default: *failure}
  /api/v1/transactions/{id}/rollback:
    parameters: *identified
    post:
      summary: Roll it back instead. Needs the admin right.
      responses: {"200": *outcome, default: *failure}
  /api/v1/policies:
    get:
      summary: List the policies in force, with where each came from. Needs the monitor right.
      parameters: [{name: destination, in: query, description: List only the settings that decide about this queue or topic., schema: {type: string}}]
      responses: &policies
        "200": {description: The policies in force., content: &policyList {application/json: {schema: {$ref: "#/components/schemas/Policies"}}}}
        default: *failure
    put:
      summary: Replace them all. Needs the admin right, as do all changes to them.
      requestBody: {required: true, content: *policyList}
      responses: *policies
  /api/v1/policies/{pattern}:
    parameters: [{name: pattern, in: path, required: true, description: "Such as `queue://orders.>` or `topic://prices.*`. A bare one is for queues.", schema: {type: string}}]
    patch:
      summary: Add a policy, or change some of its settings. One with no setting left is removed.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/PolicyChange"}}}}
      responses: *policies
    delete:
      summary: Remove a policy.
      responses: *policies
  /api/v1/trace:
    get:
      summary: Show the way of each message that had a header's value. Only a process that keeps the history serves it. Needs the monitor right.
      parameters:
        - {name: q, in: query, required: true, description: "NAME=VALUE, or else a message id, a correlation id or a group.", schema: {type: string}, example: orderId=4711}
        - {name: limit, in: query, schema: {type: integer, default: 20, minimum: 1, maximum: 1000}}
      responses:
        "200": {description: What was found. Its times are RFC 3339., content: {application/json: {schema: {$ref: "#/components/schemas/Trace"}}}}
        default: *failure
  /api/v1/whoami:
    get:
      summary: Show the caller. While there are no users, that is an admin without a name.
      responses:
        "200": {description: The user., content: {application/json: {schema: {$ref: "#/components/schemas/User"}}}}
        default: *failure
  /api/v1/users:
    get:
      summary: List the users. Needs the admin right, as do all changes to them.
      responses: &users
        "200": {description: All users., content: {application/json: {schema: {$ref: "#/components/schemas/Users"}}}}
        default: *failure
  /api/v1/users/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    post:
      summary: Add a user. The first must be an admin, and turns logins on.
      requestBody: &userChange {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/UserChange"}}}}
      responses: *users
    patch:
      summary: Change a user's password or rights, and close the connections that have lost theirs.
      requestBody: *userChange
      responses: *users
    delete:
      summary: Remove a user, unless it is the last admin.
      responses: *users
  /api/v1/backup:
    get:
      summary: Download a backup of all shards, for `sluice restore`. Needs the admin right.
      responses:
        "200": {description: The backup., content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: *failure
  /api/v1/cluster:
    get:
      summary: Show the members, the shards and the moves under way, as this process sees them. Needs the monitor right.
      responses:
        "200": {description: The status., content: &status {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: *failure
  /api/v1/cluster/members/{member}:
    parameters: &member [{name: member, in: path, required: true, description: "A name, a cluster address or an id.", schema: {type: string}}]
    delete:
      summary: Drain a member, and then remove it for good. Needs the admin right, as does all below /api/v1/cluster.
      responses: &recorded
        "202": {description: "The change is recorded, and the leader will carry it out.", content: *status}
        default: *failure
  /api/v1/cluster/members/{member}/drain:
    parameters: *member
    put:
      summary: Move its replicas and leaderships away. That is done when its `replicas` is 0.
      responses: *recorded
    delete:
      summary: Let it hold data again.
      responses: *recorded
  /api/v1/cluster/queues:
    get:
      summary: List the queues and, as `topic://NAME`, the topics with their shards; of each shard the 20,000 heaviest.
      responses:
        "200": {description: The queues., content: {application/json: {schema: {$ref: "#/components/schemas/ShardQueues"}}}}
        default: *failure
  /api/v1/cluster/queues/{queue}/shard:
    parameters: [{name: queue, in: path, required: true, schema: {type: string}}]
    put:
      summary: Move a queue or `topic://NAME`, and those that are kept with it, to another shard.
      requestBody: {required: true, content: {application/json: {schema: {type: integer, description: The shard's number.}}}}
      responses: *recorded
  /api/v1/cluster/rebalance:
    post:
      summary: Start the moves that are due without the usual wait. That is done when `rebalancing` is false.
      responses: *recorded
  /api/v1/profiles:
    get:
      summary: List the newest version of each profile, and the processes on them. Needs the admin right, as does all below it.
      responses: &profiles
        "200": {description: The versions concerned., content: {application/json: {schema: {$ref: "#/components/schemas/Profiles"}}}}
        default: *failure
  /api/v1/profiles/{name}:
    parameters: &profile [{name: name, in: path, required: true, schema: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"}}]
    get:
      summary: Show one version with its text, in which secrets are hidden.
      parameters: [{name: version, in: query, description: By default the newest., schema: {type: integer, minimum: 1}}]
      responses: *profiles
    put:
      summary: Make a config file the newest version, unless it is that already.
      requestBody: {required: true, content: {application/yaml: {schema: {type: string, description: At most 256 KiB.}}}}
      responses: *profiles
    delete:
      summary: Delete it with its history. Its processes stay on their local copies.
      responses: *profiles
  /api/v1/profiles/{name}/history:
    parameters: *profile
    get:
      summary: List the versions that are kept, oldest first.
      responses: *profiles
  /api/v1/profiles/{name}/rollback:
    parameters: *profile
    post:
      summary: Copy a version as a new one.
      parameters: [{name: version, in: query, required: true, schema: {type: integer, minimum: 1}}]
      responses: *profiles
  /api/v1/openapi.yaml:
    get:
      summary: This document.
      responses:
        "200": {description: The document., content: {application/yaml: {schema: {type: string}}}}
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
  parameters:
    name:
      name: name
      in: path
      required: true
      description: >
        A bare name, or an address: `orders`, `queue://orders` or `/queue/orders`. A URL cannot hold the bare
        names `/`, `.` and `..`, so a program should give the `address` that lists show.
      schema: {type: string}
    filter: {name: filter, in: query, description: "Text that a name must contain, in any case, or a pattern such as `orders.>`.", schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, default: 100, minimum: 1, maximum: 1000}}
    after: {name: after, in: query, description: "The `next` of the page before. Names and clients sort upwards, `oldest` from the oldest, and other numbers downwards.", schema: {type: string}}
  responses:
    Failure: {description: A refusal., content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}}
  schemas:
    Failure:
      type: object
      properties:
        error: &text {type: string}
    Counts:
      type: object
      properties:
        messages: {type: integer, description: "Waiting or in flight. For a topic, in its subscriptions."}
        bytes: &number {type: integer}
        in_flight: {type: integer, description: Delivered and not yet settled.}
        oldest: {type: integer, description: When the oldest message came.}
        consumers: {type: integer, description: Those that are connected.}
        producers: *number
        enqueued: *number
        dequeued: {type: integer, description: "Acknowledged, moved or replayed."}
        redelivered: *number
        expired: *number
        dead_lettered: *number
        dropped: {type: integer, description: "Purged, deleted, or pushed out by a limit."}
        refused: *number
        dispatched: {type: integer, description: "Deliveries, with those that were repeated."}
        duplicates: {type: integer, description: "Sends that were confirmed but not stored, because they repeated an earlier one."}
    Overview:
      allOf:
        - &counts {$ref: "#/components/schemas/Counts"}
        - type: object
          properties:
            broker: *text
            in_queues: {type: object, $ref: "#/components/schemas/Counts", description: "The same without the topics, as the history's totals are."}
            published: {type: integer, description: The part of `enqueued` that went to topics.}
            delivered: {type: integer, description: "The part of `dequeued` that came from topics, once for each subscriber."}
            queues: *number
            topics: *number
            subscriptions: *number
            connections: *number
            scheduled: *number
            disk_bytes: {type: integer, description: Of one replica of each shard.}
            disk_full: {type: string, description: "Why producers are held back, if they are."}
            shards: *number
            missing_shards: &missing {type: array, items: *number, description: "Those that did not answer, and whose queues and figures are left out."}
    Destination:
      allOf:
        - *counts
        - type: object
          properties:
            name: {type: string, description: "The bare name, or the address if it is temporary or its name looks like an address."}
            address: {type: string, example: "queue://orders"}
            in_rate: &rate {type: number, nullable: true, description: "Messages a second, since a request 1 to 30 seconds before. It is null without one, but a list that is sorted by it waits."}
            out_rate: *rate
            shard: *number
            created: *number
            paused: &flag {type: boolean}
            moving: {type: boolean, description: It is on its way to this shard.}
            subscribers: {type: integer, description: "A topic's consumers as ActiveMQ counts them: a durable subscription is one, online or not."}
            waits:
              type: object
              description: "For a queue's last minute or two, the milliseconds to `delivery` and from there to `acknowledgement`."
              additionalProperties: {type: object, properties: {messages: *number, p50: *number, p99: *number, max: *number}}
    Page:
      type: object
      properties:
        total: {type: integer, description: How many pass the filter.}
        next: {type: string, description: Absent on the last page.}
        missing_shards: *missing
    Destinations:
      allOf:
        - &page {$ref: "#/components/schemas/Page"}
        - {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Destination"}}}}
    Consumers:
      allOf: [*page, {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Consumer"}}}}]
    Subscriptions:
      allOf: [*page, {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Subscription"}}}}]
    Connections:
      allOf: [*page, {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Connection"}}}}]
    Transactions:
      allOf: [*page, {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Transaction"}}}}]
    Messages:
      allOf: [*page, {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Message"}}}}]
      description: Here `total` is the length of the queue, whatever the selector.
    Consumer:
      type: object
      properties:
        id: *text
        connection: *text
        client_id: *text
        user: *text
        peer: *text
        sources: &texts {type: array, items: *text}
        selector: *text
        exclusive: *flag
        browser: *flag
        prefetch: {type: integer, description: "For an AMQP receiver, the most credit that it has given at once, or what it holds if that is more."}
        in_flight: *number
        delivered: *number
        acked: *number
        last_ack: *number
        since: *number
    Subscription:
      type: object
      properties:
        id: *text
        name: *text
        client_id: *text
        topics: *texts
        selector: *text
        durable: *flag
        shared: *flag
        consumers: *number
        messages: *number
        bytes: *number
        in_flight: *number
        oldest: *number
        dispatched: *number
        dequeued: *number
    Connection:
      type: object
      properties:
        id: *text
        client_id: *text
        user: *text
        peer: *text
        protocol: *text
        edge: {type: string, description: The node or gateway that it is connected to.}
        consumers: *number
        producers: *number
        since: *number
    Transaction:
      type: object
      properties:
        xid: {type: string, description: "The format id, then the global id and the branch qualifier in hexadecimal, with colons between them."}
        user: *text
        client_id: *text
        prepared: *number
        shards: {type: array, items: *number, description: The shards that hold its work.}
    Message:
      type: object
      description: |
        A message as browsing shows it and as it is sent, in the shape that `sluice export` writes. To send one, give any of
        its fields. The body may then have at most 512 KiB, and must not be truncated.
      properties:
        id: {type: string, description: Other messages may have the same.}
        destination: {type: string, description: "The address of its queue. In a send, the path counts instead."}
        sent_to: {type: string, description: "What the producer named, if this is a copy."}
        timestamp: *number
        expires: *number
        priority: {type: integer, default: 4, minimum: 0, maximum: 9}
        persistent: {type: boolean, default: true}
        user: {type: string, description: "Who sent it. Only an admin can give another name than their own."}
        headers: {type: object, additionalProperties: *text}
        types: {type: object, additionalProperties: *text, description: The type of each header that is no string.}
        kind: {type: string, enum: [text, bytes, object, map, list, value, none, stomp-map, stored]}
        body: {type: string, description: "Of a map, a list or a value, it is JSON."}
        base64: {type: boolean, description: "The body is no text, and so is encoded."}
        body_types: {type: object, additionalProperties: *text, description: "By JSON pointer, the types that the body's JSON does not imply."}
        origin: {type: string, description: The address that a dead letter came from.}
        reason: {type: string, description: Why it is one.}
        died: *number
        original_expires: *number
        origin_subscription: {type: string, description: The durable subscription that it left.}
        origin_client_id: {type: string, description: That subscription's client id.}
        protocol: {type: string, enum: [stomp, amqp, openwire]}
        amqp: {type: object, description: What only an AMQP producer can set.}
        openwire: {type: object, description: What only an OpenWire producer can set.}
        redelivered: {type: boolean, description: "Only `sluice receive` writes it, and a send ignores it."}
        ttl: {type: integer, writeOnly: true, description: Milliseconds until it expires.}
        delay: {type: integer, writeOnly: true, description: Milliseconds until it is delivered. It is a job until then.}
        reply_to: {type: string, writeOnly: true, example: "queue://replies"}
        place: {type: string, readOnly: true, description: "Names this message alone while it stays in this queue on this shard, and none afterwards."}
        deliveries: {type: integer, readOnly: true}
        in_flight: {type: boolean, readOnly: true}
        size: {type: integer, readOnly: true, description: Of the whole body.}
        truncated: {type: boolean, readOnly: true}
    Sent:
      type: object
      properties:
        id: *text
    Selection:
      type: object
      properties:
        selector: *text
        limit: {type: integer, description: "At most this many; 0 is all."}
        to: {type: string, description: "For a move: the name or address of a queue."}
    Closing:
      type: object
      properties:
        reason: *text
    Jobs:
      allOf: [*page, {type: object, properties: {items: {type: array, items: {$ref: "#/components/schemas/Job"}}}}]
      description: Here `total` is the number of all jobs, whatever the filter.
    Job:
      type: object
      properties:
        id: {type: string, description: The `scheduledJobId` of its copies. A message that was sent to several destinations is a job for each.}
        destination: {type: string, example: "queue://orders"}
        due: {type: integer, description: When it fires next.}
        fired: {type: integer, description: The copies that it has made so far.}
        period: {type: integer, description: Milliseconds between repeats.}
        repeat: {type: integer, description: "The copies after the first, or -1 for no end."}
        cron: *text
        size: {type: integer, description: The bytes of its body as stored.}
    Outcome:
      type: object
      properties:
        count: {type: integer, description: "Messages removed, moved or replayed, jobs cancelled, or connections closed."}
        jobs: {type: integer, description: The scheduled messages that were cancelled along with their destination.}
        skipped: {type: integer, description: "Selected, but held by a consumer or, in a replay, with nowhere to return to."}
        of_topics: {type: integer, description: "Those of them that came from a topic, and from no durable subscription that still exists."}
        examined: *number
        total: {type: integer, description: The length of the queue at the start.}
        done: *flag
        error: *text
    Policy:
      type: object
      properties:
        pattern: {type: string, example: "queue://orders.>"}
        settings: &settings {type: object, additionalProperties: *text, description: As in a config file., example: {max-length: "1000", backoff: 1s}}
        source: {type: string, readOnly: true, enum: [file, profile, command, ""], description: "What last changed it, or empty if an earlier release did."}
        by: {type: string, readOnly: true, description: "The node and its file as `NODE:PATH`, the profile, or the user."}
        changed: {type: integer, readOnly: true}
    Policies:
      type: object
      properties:
        policies: {type: array, items: {$ref: "#/components/schemas/Policy"}}
    PolicyChange:
      type: object
      properties:
        set: *settings
        unset: *texts
    Grant:
      type: object
      properties:
        admin: *flag
        monitor: *flag
        send: &patterns {type: array, items: *text}
        receive: *patterns
        manage: *patterns
    UserChange:
      type: object
      properties:
        password: {type: string, description: Left out for a user who logs in by client certificate, and for a group.}
        overlap: {type: string, description: "How long the old password and its connections last beside the new one, such as 1h."}
        grant: {$ref: "#/components/schemas/Grant"}
        revoke: {$ref: "#/components/schemas/Grant"}
    User:
      allOf:
        - $ref: "#/components/schemas/Grant"
        - type: object
          properties:
            name: *text
            has_password: *flag
            former_password_until: {type: string, format: date-time, description: Until then the password before holds too.}
            groups: {type: array, items: *text, description: "The groups that give the rights of a caller from LDAP or with a token."}
            expires: {type: string, format: date-time, description: "When the caller's token or former password ends."}
            seeded: {type: boolean, description: "A config file, rather than a command, last changed it."}
    Users:
      type: object
      properties:
        users: {type: array, items: {$ref: "#/components/schemas/User"}}
    Status:
      type: object
      properties:
        cluster: *text
        name: {type: string, description: Empty for a single node without a `cluster-name`.}
        certificates: {type: object, additionalProperties: *number, description: When that of each node and gateway ends.}
        replicas: {type: integer, description: How many copies are wanted.}
        leader: {type: string, description: "The id of the home shard's leader, or empty."}
        problem: {type: string, description: Why there is none.}
        members: {type: array, items: {$ref: "#/components/schemas/Member"}}
        shards: {type: array, items: {$ref: "#/components/schemas/Shard"}}
        moves: {type: array, items: {$ref: "#/components/schemas/Move"}}
        rebalancing: *flag
        processes: {type: array, items: {$ref: "#/components/schemas/Process"}, description: Only in what `sluice cluster status --json` prints.}
    Member:
      type: object
      properties:
        id: *text
        name: *text
        address: *text
        role: {type: string, enum: [leader, follower, learner, remote, none], description: In the home shard.}
        replicas: {type: integer, description: How many it holds.}
        leads: {type: integer, description: How many of those lead.}
        up: *flag
        ready: *flag
        draining: *flag
        leaving: *flag
        bytes: {type: integer, description: Of its replicas on disk.}
        disk_limit: *number
        crowded: {type: boolean, description: It is near that limit.}
        stalled: {type: boolean, description: It cannot write.}
        disk_room: {type: integer, description: How much more it can store before it holds producers back.}
        full_in: {type: integer, description: "How many milliseconds that will last, or 0 unless its disk is filling."}
        lag: {type: integer, description: Committed log entries that it lacks.}
        behind: {type: integer, description: "For a remote replica, the age in milliseconds of the oldest change that it lacks."}
        copied: *number
        to_copy: {type: integer, description: "The size of a snapshot that is on its way to it, of which `copied` has arrived."}
        problem: {type: string, description: "Why it is not up, or cannot write or catch up."}
    Shard:
      type: object
      properties:
        id: {type: integer, description: 0 is home.}
        leader: {type: string, description: "A member's id, or empty."}
        voters: *texts
        up: {type: integer, description: How many of them are up and can write.}
        queues: *number
        topics: *number
        messages: *number
        bytes: *number
        problem: {type: string, description: "Why it has no leader, or why its replicas cannot move."}
    Move:
      type: object
      properties:
        kind: {type: string, enum: [add-replica, drop-replica, leader, queue]}
        planned: {type: boolean, description: It has yet to begin.}
        shard: {type: integer, description: "That of the replica or leader, or to which the queue goes."}
        node: {type: string, description: A member's id.}
        queue: *text
        with: {type: integer, description: How many more queues go along.}
        from: {type: integer, description: The queue's shard.}
        bytes: {type: integer, description: "The size of a replica's snapshot, or what is left of a queue."}
        copied: *number
    ShardQueues:
      type: object
      properties:
        queues: {type: array, items: {$ref: "#/components/schemas/ShardQueue"}}
    ShardQueue:
      type: object
      description: A queue on one shard. While it moves, it is on two.
      properties:
        name: *text
        shard: *number
        messages: *number
        bytes: *number
        rate: {type: number, description: Messages sent to it a second.}
        together: *text
        pinned: *flag
        arriving: *flag
        leaving_for: *number
    Profiles:
      type: object
      properties:
        profiles: {type: array, items: {$ref: "#/components/schemas/Profile"}}
        processes: {type: array, items: {$ref: "#/components/schemas/Process"}}
        unchanged: {type: boolean, description: No new version was made.}
    Profile:
      type: object
      properties:
        name: *text
        version: *number
        time: {type: string, format: date-time}
        bytes: *number
        restores: {type: integer, description: The version that a rollback copied.}
        text: *text
    Process:
      type: object
      properties:
        id: {type: string, description: New at each start.}
        name: *text
        command: *text
        profile: *text
        version: {type: integer, description: 0 while it runs on its local copy.}
        once: {type: boolean, description: It takes no changes.}
        restart_required: *texts
        problem: {type: string, description: Why it is not on the cluster's version.}
    Trace:
      type: object
      properties:
        messages: {type: array, items: {$ref: "#/components/schemas/TracedMessage"}, description: "The latest that match, oldest first."}
        more: {type: boolean, description: Earlier messages match too.}
        since: {type: string, format: date-time, description: How far back the trace reaches.}
        gaps: &gaps {type: array, items: {$ref: "#/components/schemas/TraceGap"}, description: The times in which steps may be missing.}
        warning: {type: string, description: Why the latest steps may be missing.}
        digests: {type: array, items: *text, description: What stands for the search in the table `trace_digests`.}
    TracedMessage:
      type: object
      properties:
        message_id: *text
        message: {type: string, description: Its number in the table `trace`.}
        broker: *text
        steps:
          type: array
          items:
            type: object
            properties:
              time: &moment {type: string, format: date-time}
              event: {type: string, enum: [sent, staged, scheduled, delivered, acknowledged, returned, failed, expired, dead_lettered, moved, replayed, purged, dropped, duplicate]}
              destination: *text
              subscription: *text
              source: {type: string, description: Where a copy comes from.}
              target: {type: string, description: Where the message goes to.}
              connection_id: *text
              client_id: *text
              user: *text
              peer: *text
              reason: *text
              message_id: *text
              headers: {type: object, additionalProperties: *text, description: Those that a policy keeps in clear.}
        omitted: {type: integer, description: How many steps in the middle are left out.}
        gaps: *gaps
        now:
          type: array
          description: Where each copy is, or how it ended.
          items:
            type: object
            properties:
              state: {type: string, description: "waiting, held, staged, scheduled or published, or else the event that ended it."}
              destination: *text
              subscription: *text
              since: *moment
              summary: *text
    TraceGap:
      type: object
      properties:
        began: *moment
        ended: *moment
        destination: {type: string, description: "A destination or a pattern, or empty for all."}
        reason: *text
