# Has disks made before their claims are Bound. The lower cluster needs lower-placeholder.yaml.
# The image need never start. If the lower cluster admits only some images, give the flag again with one of those.
# upper-placeholder.yaml is a copy of the file in deploy/, since kustomize reads none outside this folder.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - upper-placeholder.yaml
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=tandem-syncer}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --placeholder-image=pause}
