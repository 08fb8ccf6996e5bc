# Does what upper-capacity-on.yaml does, and keeps the next kubectl apply -k from undoing it. Add it last, once every
# syncer publishes: from then on, a new claim goes only to the virtual nodes that show room.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: storage.k8s.io/v1
      kind: CSIDriver
      metadata: {name: stand-in.tandem.internal}
      spec: {storageCapacity: true}
