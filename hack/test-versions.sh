#!/usr/bin/env bash
# Runs the end-to-end tests on pairs of Kubernetes versions. Arguments go to go test.
source "$(dirname "$0")/lib.sh"

# Each pair is UPPER:LOWER.
pairs=${PAIRS:-1.30.3:1.30.3 1.32.3:1.32.3 $kubernetes_version:1.30.3 1.30.3:$kubernetes_version}

own_tmpdir
build_csi_programs true csi-provisioner csi-resizer
failed=
for pair in $pairs; do
  TANDEM_UPPER_ASSETS=$(install_kubernetes "${pair%:*}")
  TANDEM_LOWER_ASSETS=$(install_kubernetes "${pair#*:}")
  export TANDEM_UPPER_ASSETS TANDEM_LOWER_ASSETS KUBEBUILDER_ASSETS=$TANDEM_UPPER_ASSETS
  say "Testing ${pair%:*} above ${pair#*:}"
  (cd test && go_test ./e2e/... "$@") || failed+=" $pair"
done

if [[ -n $failed ]]; then
  say "FAIL: tests failed on (upper:lower):$failed"
  exit 1
fi
