# Prometheus and Grafana for `agypool up`. They use the host's network, since the pool listens on its loopback only.
name: agypool-monitoring

services:
  prometheus:
    extends: {file: monitoring.yml, service: prometheus}
    network_mode: host
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ../prometheus/local.yml:/etc/prometheus/prometheus.yml:ro

  grafana:
    extends: {file: monitoring.yml, service: grafana}
    network_mode: host
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      PROMETHEUS_URL: http://127.0.0.1:9090

secrets:
  metrics-token:
    environment: AGYPOOL_METRICS_TOKEN

volumes:
  prometheus:
  grafana:
