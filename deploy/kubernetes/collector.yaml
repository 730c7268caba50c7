# The image for amd64 has ClickHouse in it. To use a server instead, set SLUICE_CLICKHOUSE.
apiVersion: v1
kind: Service
metadata:
  name: sluice-collector
spec:
  selector: {app: sluice-collector}
  ports:
    - {name: http, port: 8161}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sluice-collector
spec:
  replicas: 1
  serviceName: sluice-collector
  selector:
    matchLabels: {app: sluice-collector}
  template:
    metadata:
      labels: {app: sluice-collector}
    spec:
      enableServiceLinks: false # their variables would begin with SLUICE_
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: sluice
          image: sluice
          args: [collect, --nodes, "sluice-node-0.sluice-node:7000,sluice-node-1.sluice-node:7000,sluice-node-2.sluice-node:7000"]
          env:
            - {name: SLUICE_CLUSTER_SECRET, valueFrom: {secretKeyRef: {name: sluice, key: cluster-secret}}}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: sluice, key: monitor-password}}}
            - {name: SLUICE_BROKER, value: "stomp://monitor:$(PASSWORD)@sluice:61613"}
          ports:
            - {name: http, containerPort: 8161}
          # /readyz fails while the broker is down, which is when the history is needed most.
          readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/sluice}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
