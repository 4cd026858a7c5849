# Prometheus and Grafana, as docker-compose.yml and local-pool.yml both extend them.
services:
  prometheus:
    image: prom/prometheus:v3.5.0
    user: nobody
    init: true
    restart: unless-stopped
    cap_drop: [ALL]
    volumes:
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    secrets:
      - {source: metrics-token, target: /etc/prometheus/metrics-token}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  grafana:
    image: grafana/grafana:12.1.0
    user: "472"
    init: true
    restart: unless-stopped
    cap_drop: [ALL]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ops/compose/make-env.sh}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/agypool.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m
