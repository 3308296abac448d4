apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandfleet
  namespace: sandfleet
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandfleet
  namespace: sandfleet-sandboxes
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandfleet
  namespace: sandfleet-sandboxes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sandfleet
subjects:
  - kind: ServiceAccount
    name: sandfleet
    namespace: sandfleet
