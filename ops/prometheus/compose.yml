# Prometheus for the stack in docker-compose.yml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: agypool
    authorization:
      credentials_file: metrics-token
    static_configs:
      - targets: ["api:8484"]
