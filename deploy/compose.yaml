# Three nodes, a gateway, the collector, ClickHouse and Grafana. docs/installing.md says how to start it.
name: sluice

x-sluice: &sluice
  image: sluice
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, curl, -fsS, "http://127.0.0.1:8161/readyz"]
    interval: 5s
    start_period: 1m

x-node: &node
  <<: *sluice
  environment:
    SLUICE_CLUSTER_SECRET: ${CLUSTER_SECRET:?}
    SLUICE_CLUSTER: 0.0.0.0:7000
    SLUICE_PEERS: node1:7000,node2:7000,node3:7000
    SLUICE_CONFIG: /etc/sluice/node.yaml
  configs:
    - {source: node, target: /etc/sluice/node.yaml}
  secrets:
    - {source: admin-password, target: /run/sluice/admin-password}
    - {source: monitor-password, target: /run/sluice/monitor-password}

services:
  node1:
    <<: *node
    command: [node, --name, node1, --advertise, "node1:7000"]
    volumes: ["node1:/var/lib/sluice"]
  node2:
    <<: *node
    command: [node, --name, node2, --advertise, "node2:7000"]
    volumes: ["node2:/var/lib/sluice"]
  node3:
    <<: *node
    command: [node, --name, node3, --advertise, "node3:7000"]
    volumes: ["node3:/var/lib/sluice"]

  gateway:
    <<: *sluice
    command: [gateway, --name, gateway, --nodes, "node1:7000,node2:7000,node3:7000"]
    environment:
      SLUICE_CLUSTER_SECRET: ${CLUSTER_SECRET:?}
    ports: ["127.0.0.1:61616:61616", "127.0.0.1:61613:61613", "127.0.0.1:5672:5672", "127.0.0.1:8161:8161"]
    depends_on:
      node1: {condition: service_healthy}

  collector:
    <<: *sluice
    command: [collect, --nodes, "node1:7000,node2:7000,node3:7000"]
    environment:
      SLUICE_CLUSTER_SECRET: ${CLUSTER_SECRET:?}
      SLUICE_BROKER: stomp://monitor:${MONITOR_PASSWORD:?}@gateway:61613
      SLUICE_CLICKHOUSE: http://sluice:${CLICKHOUSE_PASSWORD:?}@clickhouse:8123
    volumes: ["collector:/var/lib/sluice"]
    ports: ["127.0.0.1:8162:8161"]
    depends_on:
      gateway: {condition: service_healthy}
      clickhouse: {condition: service_started}

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: sluice
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?}
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits:
      nofile: 262144

  grafana:
    image: grafana/grafana:13.2.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${ADMIN_PASSWORD:?}
      GF_PLUGINS_ALLOW_LOADING_UNSIGNED_PLUGINS: sluicemq-sluice-datasource
      SLUICE_URL: http://collector:8161
      SLUICE_USER: monitor
      SLUICE_PASSWORD: ${MONITOR_PASSWORD:?}
    volumes:
      - grafana:/var/lib/grafana
      - ../bin/sluicemq-sluice-datasource:/var/lib/grafana/plugins/sluicemq-sluice-datasource:ro
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ../dashboards/json:/etc/grafana/dashboards/sluice:ro
    ports: ["127.0.0.1:3000:3000"]

configs:
  node: {file: ./node.yaml}

secrets:
  admin-password: {environment: ADMIN_PASSWORD}
  monitor-password: {environment: MONITOR_PASSWORD}

volumes:
  node1:
  node2:
  node3:
  collector:
  clickhouse:
  grafana:
