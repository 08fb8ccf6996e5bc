# Projects shared volumes down. The lower cluster needs lower-projection.yaml.
# upper-projection.yaml is a copy of the file in deploy/, since kustomize reads none outside this folder.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - upper-projection.yaml
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=tandem-syncer}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --project}
