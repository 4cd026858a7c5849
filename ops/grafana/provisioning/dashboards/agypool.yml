apiVersion: 1
providers:
  - name: agypool
    type: file
    options:
      path: /etc/grafana/dashboards
