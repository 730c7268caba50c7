# The nodes' config file, for both compose.yaml and Kubernetes. Add other users with `sluice user add`.
users:
  - name: admin
    password-file: /run/sluice/admin-password
    admin: true
  - name: monitor
    password-file: /run/sluice/monitor-password
    monitor: true
