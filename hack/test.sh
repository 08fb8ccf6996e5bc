#!/usr/bin/env bash
# Runs every module's tests. Arguments go to go test.
source "$(dirname "$0")/lib.sh"

explain_skip() {
  say "$1: the tests on real control planes, in test/ and in the example modules, for lack of Kubernetes binaries."
  say "To run them, install micromamba, mamba or conda and run make test again. Or set KUBEBUILDER_ASSETS to a folder"
  say "that holds etcd, kube-apiserver, kube-controller-manager and kube-scheduler ($kubernetes_version)."
}

KUBEBUILDER_ASSETS=$(find_assets)
export KUBEBUILDER_ASSETS
if [[ -z $KUBEBUILDER_ASSETS && ${CI:-} == true ]]; then
  explain_skip "FAIL: CI=true forbids skipping"
  exit 1
fi

own_tmpdir
failed=
for module in $(modules); do
  say "Testing $module"
  (cd "$module" && go_test ./... "$@") || failed+=" $module"
done

[[ -n $KUBEBUILDER_ASSETS ]] || explain_skip SKIPPED
if [[ -n $failed ]]; then
  say "FAIL: tests failed in:$failed"
  exit 1
fi
