# The syncer, to run in the upper cluster. Use it from a kustomization of your own, which adds the image, the flags and
# the lower cluster's kubeconfig: see docs/production.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - upper.yaml
  - upper-leader-election.yaml
  - syncer
