apiVersion: v1
kind: Namespace
metadata:
  name: quota-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
  namespace: quota-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quota-operator
rules:
  - apiGroups: [quota.example.com]
    resources: [quotaclaims, quotabindings]
    verbs: [list, watch]
  - apiGroups: [quota.example.com]
    resources: [quotaclaims/status]
    verbs: [update]
  # Updates are for the limits, and patches for the finalizer.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch, create, update, patch]
  # A patch counts an Event that repeats.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quota-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: quota-operator
subjects:
  - kind: ServiceAccount
    name: operator
    namespace: quota-system
