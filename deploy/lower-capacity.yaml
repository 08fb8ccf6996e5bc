# For the lower cluster, beside lower.yaml, only if capacity is published.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tandem-syncer-lower-capacity
rules:
  - apiGroups: [storage.k8s.io]
    resources: [csistoragecapacities, csidrivers]
    verbs: [list, watch]
  # Room that no node can reach is not shown.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tandem-syncer-lower-capacity
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tandem-syncer-lower-capacity}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
