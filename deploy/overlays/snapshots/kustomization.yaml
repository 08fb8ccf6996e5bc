# Allows snapshots. Add --snapshot-class=UPPER=LOWER to your flags. The lower cluster needs lower-snapshots.yaml.
# upper-snapshots.yaml is a copy of the file in deploy/, since kustomize reads none outside this folder.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - upper-snapshots.yaml
