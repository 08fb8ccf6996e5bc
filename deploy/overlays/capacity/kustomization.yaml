# Publishes the lower cluster's room. That cluster needs lower-capacity.yaml. Add capacity-on afterwards.
# upper-capacity.yaml is a copy of the file in deploy/, since kustomize reads none outside this folder.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - upper-capacity.yaml
patches:
  - target: {kind: Deployment, labelSelector: app.kubernetes.io/name=tandem-syncer}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --publish-capacity}
