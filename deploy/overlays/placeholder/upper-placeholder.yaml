# For the upper cluster, beside upper.yaml, only if placeholders are used.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tandem-syncer-upper-placeholder
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tandem-syncer-upper-placeholder
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tandem-syncer-upper-placeholder}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
