# What the syncer needs in the upper cluster, where users create claims.
apiVersion: v1
kind: Namespace
metadata:
  name: tandem
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: syncer
  namespace: tandem
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tandem-syncer-upper
rules:
  # patch hands a claim back to the scheduler, and marks a projected one.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  # A placeholder has the shape of the pod that waits for a clone or a restore.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # The UID of kube-system tells this cluster from a wrong or restored one.
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tandem-syncer-upper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tandem-syncer-upper}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
---
# No driver serves the stand-in volumes. Without this, a pod on a virtual node could wait for an attachment.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: stand-in.tandem.internal
spec:
  attachRequired: false
---
# A count in a Lease in each cluster tells the upper cluster from a copy of it. Without this, no disk is destroyed.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tandem-syncer-upper
  namespace: kube-public
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tandem-syncer-upper
  namespace: kube-public
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tandem-syncer-upper}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
