# What the syncer needs in the lower cluster, which has the disks.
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
  name: tandem-syncer-lower
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete]
  # patch sets Retain, and binds a kept disk again.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, patch]
  # create is not needed with Options.DisableNamespaceCreation.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch, create]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # A placeholder is a pod that never runs. The lower scheduler has a clone or a restore filled for it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
  # A placeholder keeps its pod's rules about the labels that lower nodes have.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tandem-syncer-lower
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tandem-syncer-lower}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
