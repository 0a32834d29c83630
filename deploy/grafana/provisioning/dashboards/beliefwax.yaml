apiVersion: 1
providers:
  - name: beliefwax
    type: file
    options:
      path: /etc/grafana/dashboards
