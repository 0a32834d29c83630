# A trial on one machine: docker compose --file deploy/compose.yaml up --build
# It needs a token in deploy/secrets/token; docs/deploy.md has the steps.
# Nothing else here asks for a password, so every published port is on loopback.
name: beliefwax

x-beliefwax: &beliefwax
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    BELIEFWAX_KAFKA: kafka:19092
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.3.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    # The store refuses topics that were made anew, so the two must last equally long.
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 60s
    restart: unless-stopped

  # The flow needs a topic at its start. This makes all seven, and exits.
  topics:
    <<: *beliefwax
    command: [simulate, --create-topics, --events, "1"]
    depends_on:
      kafka: { condition: service_healthy }

  flow:
    <<: *beliefwax
    command: [serve, --host, 0.0.0.0, --metrics-address, "0.0.0.0:9464"]
    environment:
      BELIEFWAX_KAFKA: kafka:19092
      BELIEFWAX_TOKEN_FILE: /run/secrets/token
    secrets: [token]
    depends_on:
      topics: { condition: service_completed_successfully }
    ports: ["127.0.0.1:8642:8642", "127.0.0.1:9464:9464"]
    volumes: ["store:/data"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8642/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 30s
    stop_grace_period: 60s
    restart: unless-stopped

  simulator:
    <<: *beliefwax
    command: [simulate, --rate, "200"]
    depends_on:
      topics: { condition: service_completed_successfully }
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/beliefwax.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
    restart: unless-stopped

secrets:
  token:
    file: ./secrets/token

volumes:
  kafka:
  prometheus:
  store:
