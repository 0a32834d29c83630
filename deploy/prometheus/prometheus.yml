global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: beliefwax # the alerts and the dashboard select this name
    static_configs:
      - targets: ["flow:9464"]
