# For the lower cluster, beside lower.yaml, only if a provider is to report how full the disks are.
#
# This is a strong right. An API server passes on requests for a kubelet's statistics only under nodes/proxy, and with it
# the account can also read any pod's logs, and run commands in any container. To narrow it, list under resourceNames the
# nodes that run the upper cluster's pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tandem-syncer-lower-usage
rules:
  - apiGroups: [""]
    resources: [nodes/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tandem-syncer-lower-usage
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tandem-syncer-lower-usage}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
