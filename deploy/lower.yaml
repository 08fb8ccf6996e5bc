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
# Whoever may create pods can read a namespace's Secrets. This holds the syncer to placeholders, which reach nothing and never run.
# If the syncer has another account, put its name here too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tandem-syncer-placeholders
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, DELETE]}
  matchConditions:
    - name: is-the-syncer
      expression: request.userInfo.username in ['system:serviceaccount:tandem:syncer']
    # A provider that shares the account runs real pods. Its own manifest lets it patch pods, and so run any image already.
    - name: is-no-provider
      expression: "!authorizer.group('').resource('pods').namespace(request.namespace).check('patch').allowed()"
  variables:
    - name: deleting
      expression: request.operation == 'DELETE'
    - name: pod
      expression: "variables.deleting ? oldObject : object"
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
    # This alone holds for a deletion, since the placeholders of earlier releases had no command.
    - message: the syncer may create and delete only placeholders
      reason: Forbidden
      expression: >-
        variables.pod.metadata.name.startsWith('placeholder-') &&
        'tandem.internal/placeholder' in variables.pod.metadata.?labels.orValue({}) &&
        variables.pod.spec.?readinessGates.orValue([]).exists(g, g.conditionType == 'tandem.internal/placeholder')
    - message: "a placeholder runs nothing: each container has the command /dev/null/placeholder, and no probe or hook"
      reason: Forbidden
      expression: >-
        variables.deleting || variables.containers.all(c,
          has(c.command) && c.command == ['/dev/null/placeholder'] && !has(c.args) &&
          !has(c.lifecycle) && !has(c.startupProbe) && !has(c.livenessProbe) && !has(c.readinessProbe))
    - message: a placeholder has no token, and no service account but the default
      reason: Forbidden
      expression: >-
        variables.deleting ||
        !object.spec.?automountServiceAccountToken.orValue(true) && object.spec.?serviceAccountName.orValue('default') == 'default'
    - message: "a placeholder reads nothing: its only volumes are PVCs, it mounts none, and it has no env from references"
      reason: Forbidden
      expression: >-
        variables.deleting ||
        object.spec.?volumes.orValue([]).all(v, has(v.persistentVolumeClaim)) && variables.containers.all(c,
          !has(c.volumeMounts) && !has(c.volumeDevices) && !has(c.envFrom) && c.?env.orValue([]).all(e, !has(e.valueFrom)))
    - message: a placeholder has no access to a host or its devices, and leaves the choice of its node to the scheduler
      reason: Forbidden
      expression: >-
        variables.deleting ||
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false) &&
        !has(object.spec.nodeName) && !has(object.spec.resourceClaims) &&
        !object.spec.?securityContext.?sysctls.hasValue() && !object.spec.?securityContext.?windowsOptions.hasValue() &&
        variables.containers.all(c,
          !has(c.ports) && !c.?securityContext.?privileged.orValue(false) &&
          !c.?securityContext.?capabilities.?add.hasValue() && !c.?securityContext.?windowsOptions.hasValue())
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tandem-syncer-placeholders
spec:
  policyName: tandem-syncer-placeholders
  validationActions: [Deny]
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
  # create tells whoever offered a claim why the offer is not taken.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  # A placeholder is a pod for which the lower scheduler has a clone or a restore filled. The policy above allows no other.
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
---
# A count in a Lease in each cluster tells the upper cluster from a copy of it. Without this, no disk is destroyed.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tandem-syncer-lower
  namespace: kube-public
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tandem-syncer-lower
  namespace: kube-public
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tandem-syncer-lower}
subjects:
  - {kind: ServiceAccount, namespace: tandem, name: syncer}
