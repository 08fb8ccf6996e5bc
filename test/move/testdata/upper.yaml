# The rights that docs/moving.md lists for the upper cluster, and no others.
apiVersion: v1
kind: ServiceAccount
metadata: {name: mover, namespace: tandem}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: mover}
rules:
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update, delete]}
  - {apiGroups: ["", storage.k8s.io], resources: [namespaces, storageclasses], verbs: [get]}
  - {apiGroups: ["", apps], resources: [nodes, events, statefulsets], verbs: [list]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get]} # The only owners of the tests' PVCs.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: mover}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mover}
subjects: [{kind: ServiceAccount, namespace: tandem, name: mover}]
