# Whoever can create pods in a namespace can read its secrets and volumes, so the sandboxes have one of their own.
apiVersion: v1
kind: Namespace
metadata:
  name: sandfleet
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: sandfleet-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
