# For the upper cluster, beside upper.yaml, only if examples/syncer runs with --project: it then watches pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tandem-syncer-pods
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tandem-syncer-pods
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tandem-syncer-pods}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
