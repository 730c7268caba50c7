# Grafana takes the three variables from its own environment.
apiVersion: 1
datasources:
  - name: Sluice
    uid: sluice
    type: sluicemq-sluice-datasource
    access: proxy
    url: $SLUICE_URL
    user: $SLUICE_USER
    jsonData:
      server: sluice
    secureJsonData:
      password: $SLUICE_PASSWORD
