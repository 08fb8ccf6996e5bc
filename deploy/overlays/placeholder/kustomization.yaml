# Has the disks of empty claims made before those are Bound, as those of clones and restores always are.
# The image need never start. If the lower cluster admits only some images, give the flag again with one of those.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=tandem-syncer}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --placeholder-image=pause}
