# Prometheus for the local pool. The file metrics-token, beside this one, holds `agypool token --metrics`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: agypool
    authorization:
      credentials_file: metrics-token
    static_configs:
      - targets: ["127.0.0.1:8484"]
