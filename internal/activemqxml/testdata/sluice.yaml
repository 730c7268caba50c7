name: shop
openwire: 0.0.0.0:61617
stomp: 0.0.0.0:61613
amqp: 127.0.0.1:5672
http: 127.0.0.1:8161
max-message-size: 10MiB
policies:
  - queue: '>'
    max-failures: 24
    nack-retries: 4
    backoff: 5s
    max-backoff: 5s
    dead-letter-queue: DLQ.{name}
    remove-idle-after: 30s
  - queue: audit.>
    max-bytes: 64MiB
    dead-letter-queue: ActiveMQ.DLQ
    remove-idle-after: 0
    advise-consumed: true
  - topic: prices.>
    retain: 5
  - topic: '>'
    max-failures: 24
    nack-retries: 4
    backoff: 5s
    max-backoff: 5s
  - queue: Consumer.billing.VirtualTopic.orders
    declare: true
  - topic: prices.café
    declare: true
  - queue: orders
    forward: queue://orders.all; topic://orders.large where region = 'eu;uk' AND total > 100
    forward-only: true
users:
  - name: system
    password-hash: HASH
    admin: true
  - name: till
    password-hash: HASH
    send: ['queue://orders', 'queue://orders.>', 'temp-queue://>', 'temp-topic://>']
    receive: ['topic://prices.>']
