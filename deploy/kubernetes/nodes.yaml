apiVersion: v1
kind: Service
metadata:
  name: sluice-node
spec:
  clusterIP: None
  publishNotReadyAddresses: true # no node is ready before they have found each other
  selector: {app: sluice-node}
  ports:
    - {name: cluster, port: 7000}
    - {name: http, port: 8161}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sluice-node
spec:
  replicas: 3
  serviceName: sluice-node
  podManagementPolicy: Parallel # the founders wait for each other
  selector:
    matchLabels: {app: sluice-node}
  template:
    metadata:
      labels: {app: sluice-node}
    spec:
      enableServiceLinks: false # their variables would begin with SLUICE_
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: sluice
          image: sluice
          args: [node, --name, $(POD), --cluster, "0.0.0.0:7000", --advertise, "$(POD).sluice-node:7000", --config, /etc/sluice/node.yaml]
          env:
            - {name: SLUICE_CLUSTER_SECRET, valueFrom: {secretKeyRef: {name: sluice, key: cluster-secret}}}
            - {name: SLUICE_PEERS, value: "sluice-node-0.sluice-node:7000,sluice-node-1.sluice-node:7000,sluice-node-2.sluice-node:7000"}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: cluster, containerPort: 7000}
            - {name: http, containerPort: 8161}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 150}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/sluice}
            - {name: config, mountPath: /etc/sluice}
            - {name: passwords, mountPath: /run/sluice}
      volumes:
        - {name: config, configMap: {name: sluice-node}}
        - {name: passwords, secret: {secretName: sluice, defaultMode: 0440}}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: sluice-node}}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice-node
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: sluice-node}
