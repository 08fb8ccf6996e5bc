# For the lower cluster, beside lower.yaml, only if placeholders are used.
# Whoever can create a pod can read the secrets of its namespace, which is why this stands apart.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tandem-syncer-lower-placeholder
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tandem-syncer-lower-placeholder
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tandem-syncer-lower-placeholder}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
