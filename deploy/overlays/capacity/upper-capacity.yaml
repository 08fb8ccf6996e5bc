# For the upper cluster, beside upper.yaml, only if capacity is published.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tandem-syncer-capacity
  namespace: tandem
rules:
  - apiGroups: [storage.k8s.io]
    resources: [csistoragecapacities]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tandem-syncer-capacity
  namespace: tandem
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tandem-syncer-capacity}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
