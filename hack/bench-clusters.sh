#!/usr/bin/env bash
# Measures the controller-runtime adapter, then the syncer between real control planes and in memory, and shows progress
# as it goes.
source "$(dirname "$0")/lib.sh"

KUBEBUILDER_ASSETS=$(find_assets)
export KUBEBUILDER_ASSETS
if [[ -z $KUBEBUILDER_ASSETS ]]; then
  say "There are no Kubernetes binaries: install micromamba, mamba or conda, or set KUBEBUILDER_ASSETS."
  exit 1
fi

own_tmpdir
hack/install-node.sh
build_csi_programs false csi-provisioner csi-resizer
for folder in test/adapter test/bench test/move syncer; do
  (cd "$folder" && go test -run '^$' -bench '^BenchmarkTargets$' -benchtime 1x -timeout 1h) |
    grep --line-buffered -Ev '^(goos|goarch|pkg|cpu): |^PASS$|^ok | ns/op$'
done
