# docs/compose.md has every step. AGYPOOL_STACK=simulated runs all this on agy-sim, as a project of its own:
# it shares no network or volume with the real one.
name: agypool-${AGYPOOL_STACK:-real}

x-service: &service
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  logging: {driver: local}

x-agypool: &agypool
  <<: *service
  build:
    context: .
    dockerfile: ops/Dockerfile
    target: ${AGYPOOL_STACK:-real}
    args:
      USER_ID: ${USER_ID:-1000}
  user: agypool
  depends_on:
    redis: {condition: service_healthy}

x-pool: &pool
  AGYPOOL_HOME: /var/lib/agypool/state
  AGYPOOL_FILES_URL: /var/lib/agypool/files
  AGYPOOL_REDIS_URL: redis://:${REDIS_PASSWORD:?run ops/compose/make-env.sh}@redis:6379

services:
  redis:
    <<: *service
    image: valkey/valkey:8.1-alpine
    user: valkey
    # The password goes in on stdin, since the host's process list shows arguments.
    command:
      - sh
      - -c
      - |
        exec valkey-server /etc/valkey/redis.conf --bind 0.0.0.0 --port 6379 --dir /data - <<END
        requirepass $$REDISCLI_AUTH
        maxmemory $$MAXMEMORY
        END
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run ops/compose/make-env.sh}
      MAXMEMORY: ${REDIS_MAXMEMORY:-2gb}
    volumes:
      - ./api/agypool/local/redis.conf:/etc/valkey/redis.conf:ro
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, valkey-cli -p 6379 ping | grep -q PONG]
      interval: 5s
      start_period: 10m # a long log takes time to load

  api:
    <<: *agypool
    command: [serve]
    stop_grace_period: 40s # 30 s for chats to finish
    environment:
      <<: *pool
      AGYPOOL_BIND: 0.0.0.0
      AGYPOOL_PORT: "8484"
      AGYPOOL_ALLOWED_HOSTS: api
      AGYPOOL_TOKEN: ${AGYPOOL_TOKEN:?run ops/compose/make-env.sh}
      AGYPOOL_METRICS_TOKEN: ${AGYPOOL_METRICS_TOKEN:?run ops/compose/make-env.sh}
    ports: ["127.0.0.1:${API_PORT:-8484}:8484"]
    volumes:
      - files:/var/lib/agypool/files
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8484/readyz')"]
      interval: 10s
      start_period: 30s

  # Scale with --scale worker=N. They share agy's conversations and their workspaces, so to the pool they are one host.
  worker:
    <<: *agypool
    command: [worker]
    env_file: ops/compose/${AGYPOOL_STACK:-real}.env
    environment:
      <<: *pool
      AGYPOOL_SLOTS: ${AGYPOOL_SLOTS:-16}
      AGYPOOL_RETENTION: ${AGYPOOL_RETENTION:-}
    volumes:
      - agy-home:/home/agypool
      - workspaces:/var/lib/agypool/state
      - files:/var/lib/agypool/files
    stop_grace_period: 1m # 30 s to drain, and 20 s to hand in the last results
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          import agypool, socket
          assert socket.gethostname() in [worker.hostname for worker in agypool.Pool().limit().workers]
      interval: 30s
      start_period: 30s

  # docker compose run --rm cli status
  cli:
    <<: *agypool
    profiles: [cli]
    restart: "no"
    environment: *pool
    volumes:
      - files:/var/lib/agypool/files

  prometheus:
    extends: {file: ops/compose/monitoring.yml, service: prometheus}
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./ops/prometheus/compose.yml:/etc/prometheus/prometheus.yml:ro

  grafana:
    extends: {file: ops/compose/monitoring.yml, service: grafana}
    environment:
      PROMETHEUS_URL: http://prometheus:9090
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]

secrets:
  metrics-token:
    environment: AGYPOOL_METRICS_TOKEN

volumes:
  redis:
  files:
  agy-home:
  workspaces:
  prometheus:
  grafana:
