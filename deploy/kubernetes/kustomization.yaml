apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - access.yaml
  - network-policy.yaml
  - daemon.yaml
configMapGenerator:
  - name: sandfleet
    namespace: sandfleet
    files:
      - sandfleet.toml
configurations:
  - image-fields.yaml
