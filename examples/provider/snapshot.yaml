# A snapshot of the first disk of statefulset.yaml, and a pod on a copy of it. See docs/snapshots.md.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  name: db-0
spec:
  volumeSnapshotClassName: tandem
  source: {persistentVolumeClaimName: data-db-0}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: restored
spec:
  storageClassName: tandem
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 2Gi}}
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: db-0}
---
apiVersion: v1
kind: Pod
metadata:
  name: restored
spec:
  nodeSelector: {type: virtual-kubelet}
  tolerations:
    - {key: virtual-kubelet.io/provider, value: tandem, effect: NoSchedule}
  containers:
    - name: restored
      image: busybox:1.37
      command: [sh, -c, "cat /data/starts; trap exit TERM; sleep infinity & wait"]
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: restored}
