apiVersion: 1
providers:
  - name: cgstat
    type: file
    options:
      path: /etc/grafana/dashboards
