# One lower cluster's replicas, without the account and the CSIDriver that all share.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
