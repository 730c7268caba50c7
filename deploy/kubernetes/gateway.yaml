apiVersion: v1
kind: Service
metadata:
  name: sluice
spec:
  selector: {app: sluice-gateway}
  ports:
    - {name: openwire, port: 61616}
    - {name: stomp, port: 61613}
    - {name: amqp, port: 5672}
    - {name: http, port: 8161}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app: sluice-gateway}
  template:
    metadata:
      labels: {app: sluice-gateway}
    spec:
      enableServiceLinks: false # their variables would begin with SLUICE_
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: sluice
          image: sluice
          args: [gateway, --name, $(POD), --nodes, "sluice-node-0.sluice-node:7000,sluice-node-1.sluice-node:7000,sluice-node-2.sluice-node:7000"]
          env:
            - {name: SLUICE_CLUSTER_SECRET, valueFrom: {secretKeyRef: {name: sluice, key: cluster-secret}}}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: openwire, containerPort: 61616}
            - {name: stomp, containerPort: 61613}
            - {name: amqp, containerPort: 5672}
            - {name: http, containerPort: 8161}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
