# For the upper cluster: three pods on the virtual node, each with a disk from the lower cluster.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  replicas: 3
  serviceName: db
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      nodeSelector: {type: virtual-kubelet}
      tolerations:
        - {key: virtual-kubelet.io/provider, value: tandem, effect: NoSchedule}
      containers:
        - name: db
          image: busybox:1.37
          command: [sh, -c, "date >> /data/starts; trap exit TERM; sleep infinity & wait"]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        storageClassName: tandem
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
