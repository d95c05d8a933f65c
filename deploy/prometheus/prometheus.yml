global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml, sizing.yml]

scrape_configs:
  - job_name: cgstat
    static_configs:
      - targets: ["exporter:8080"]
