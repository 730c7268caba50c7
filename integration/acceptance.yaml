# What the black-box protocol suites ask of a broker, beyond its defaults.
amqp-idle-timeout: 3s

policies:
  - queue: opt.>
    advise-delivered: true
    advise-consumed: true
    advise-no-consumer: true
  - topic: opt.>
    advise-delivered: true
    advise-consumed: true
    advise-no-consumer: true
    retain: 1
