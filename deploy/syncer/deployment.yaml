apiVersion: apps/v1
kind: Deployment
metadata:
  name: syncer
  namespace: tandem
  labels: {app.kubernetes.io/name: tandem-syncer}
spec:
  replicas: 2
  # A new replica that cannot read both clusters stops the update, and the old ones go on serving.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: tandem-syncer, app.kubernetes.io/instance: default}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tandem-syncer, app.kubernetes.io/instance: default}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      serviceAccountName: syncer
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      # On a virtual node the syncer would run in the lower cluster, and stop with it.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tandem-syncer, app.kubernetes.io/instance: default}
      containers:
        - name: syncer
          image: tandem-syncer
          # --owner, --node and --class are yours to add.
          args:
            - --lower-kubeconfig=/etc/tandem/lower/kubeconfig
            - --leader-elect
            - --listen=:8080
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          # Memory grows with the claims and volumes of both clusters, so a limit is yours to choose.
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: lower, mountPath: /etc/tandem/lower, readOnly: true}
      volumes:
        - name: lower
          secret: {secretName: lower-kubeconfig}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: syncer
  namespace: tandem
  labels: {app.kubernetes.io/name: tandem-syncer}
spec:
  maxUnavailable: 1
  # A lower outage makes both replicas unready, and must not keep an upper node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: tandem-syncer, app.kubernetes.io/instance: default}
