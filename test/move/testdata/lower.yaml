# The rights that docs/moving.md lists for a lower cluster, and no others.
apiVersion: v1
kind: ServiceAccount
metadata: {name: mover, namespace: tandem}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: mover}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, create, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list]}
  - {apiGroups: [coordination.k8s.io, storage.k8s.io], resources: [leases, storageclasses], verbs: [get]}
  - {apiGroups: ["", storage.k8s.io], resources: [persistentvolumes, csistoragecapacities, events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: mover}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mover}
subjects: [{kind: ServiceAccount, namespace: tandem, name: mover}]
