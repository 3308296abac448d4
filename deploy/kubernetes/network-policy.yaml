# Only the daemon may connect to a sandbox, and a sandbox to nothing. A template's network goes through the daemon.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-the-daemon
  namespace: sandfleet-sandboxes
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: sandfleet
          podSelector:
            matchLabels:
              app.kubernetes.io/name: sandfleet
      ports:
        - port: 7412
