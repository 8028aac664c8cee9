# The whole system on one machine, for trying it out: docker compose up --build --wait
# Every port is published on loopback only, and `docker compose down` forgets everything.
name: enforcer

x-enforcer: &enforcer
  build: {context: ., dockerfile: deploy/Dockerfile}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  restart: on-failure

x-check: &check
  interval: 5s
  timeout: 10s
  retries: 12
  start_period: 30s

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INTERNAL://:29092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:29092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      <<: *check
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:29092"]

  registry:
    image: apicurio/apicurio-registry-mem:2.3.1.Final
    ports: ["127.0.0.1:8081:8080"]
    environment:
      # Its in-memory database deadlocks on two registrations at once.
      QUARKUS_THREAD_POOL_MAX_THREADS: "1"
    healthcheck:
      <<: *check
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/health/ready"]

  enforcer:
    <<: *enforcer
    command: [run, /contracts, --create-topics]
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./contracts:/contracts:ro
      - ./deploy/compose/teams.yaml:/contracts/teams.yaml:ro
    environment:
      ENFORCER_BOOTSTRAP: kafka:29092
      ENFORCER_REGISTRY: http://registry:8080/apis/ccompat/v6
      ENFORCER_INSTANCE_ID: compose-0
      ENFORCER_CONSOLE_URL: http://127.0.0.1:9464
      ENFORCER_CONSOLE_TOKEN: ${ENFORCER_CONSOLE_TOKEN:-for-the-demo-only}
      ALERTMANAGER_URL: http://alertmanager:9093
    stop_grace_period: 30s
    depends_on:
      kafka: {condition: service_healthy}
      registry: {condition: service_healthy}
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - import urllib.request as u; u.urlopen('http://127.0.0.1:9464/readyz', timeout=4)

  producer:
    <<: *enforcer
    command:
      - demo
      - --bootstrap=kafka:29092
      - --registry=http://registry:8080/apis/ccompat/v6
      - --produce-only
    depends_on:
      enforcer: {condition: service_healthy}
    # It serves nothing, so it is healthy when its orders arrive.
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - >-
          import re, sys, urllib.request as u;
          text = u.urlopen('http://enforcer:9464/metrics', timeout=4).read().decode();
          sys.exit(not re.search('(?m)^enforcer_records_total.*forwarded.* [1-9]', text))

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./deploy/compose/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/enforcer.json
    volumes:
      - ./deploy/compose/grafana-datasource.yml:/etc/grafana/provisioning/datasources/enforcer.yml:ro
      - ./deploy/compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/enforcer.yml:ro
      - ./deploy/grafana:/etc/grafana/dashboards:ro
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
