# What the provider needs in the upper cluster, on top of the syncer's upper.yaml, whose service account it shares.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tandem-provider-upper
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, create]
  # To hold the provider to its own node, add resourceNames here, and to the lease's get and update below.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # delete finishes a pod's deletion, as a kubelet does.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [update]
  # Those that the node's pods name are copied down.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # These two check who asks for logs and exec. They are needed only with --kubelet-address.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tandem-provider-upper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tandem-provider-upper}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tandem-provider-heartbeat
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tandem-provider-heartbeat
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tandem-provider-heartbeat}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
---
# The class that users name. Serve it with --class tandem=LOWER.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: tandem
provisioner: stand-in.tandem.internal
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
