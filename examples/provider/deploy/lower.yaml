# What the provider needs in the lower cluster, on top of the syncer's lower.yaml, whose service account it shares.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tandem-provider-lower
rules:
  # patch passes down a new image or deadline. It also frees the account from the policy that holds a syncer to placeholders.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # The provider writes only copies that have its label.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, update, delete]
  # These two are needed only with --kubelet-address.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tandem-provider-lower
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tandem-provider-lower}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
