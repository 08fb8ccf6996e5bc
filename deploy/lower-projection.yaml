# For the lower cluster, beside lower.yaml, only if shared volumes are projected down.
# Whoever can create a volume can mount any path of a node, which is why this stands apart.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tandem-syncer-projection
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tandem-syncer-projection
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tandem-syncer-projection}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
