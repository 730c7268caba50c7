# kubectl apply -k deploy, once the Secret "sluice" exists: see docs/installing.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes/nodes.yaml
  - kubernetes/gateway.yaml
  - kubernetes/collector.yaml
configMapGenerator:
  - name: sluice-node
    files: [node.yaml]
images:
  - name: sluice
    newName: sluice # where you have pushed the image
    newTag: dev
