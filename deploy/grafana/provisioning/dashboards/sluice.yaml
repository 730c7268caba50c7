apiVersion: 1
providers:
  - name: Sluice
    folder: Sluice
    type: file
    options:
      path: /etc/grafana/dashboards/sluice # mount dashboards/json here
