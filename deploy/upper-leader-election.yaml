# For the upper cluster, beside upper.yaml, only if examples/syncer runs with --leader-elect.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tandem-syncer-lease
  namespace: tandem
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tandem-syncer-lease
  namespace: tandem
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tandem-syncer-lease}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
