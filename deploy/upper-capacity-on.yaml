# Has the upper scheduler read the published capacity. Apply it last, once every syncer publishes: from then on, a new
# claim of a class with this provisioner goes only to the virtual nodes that show room.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: stand-in.tandem.internal
spec:
  attachRequired: false
  storageCapacity: true
