#!/usr/bin/env bash
# Runs every module's tests, or with --quick those that need no control plane. Other arguments go to go test.
source "$(dirname "$0")/lib.sh"

explain_skip() {
  say "$1: the tests on real control planes, in test/ and in the example modules, for lack of Kubernetes binaries."
  say "To run them, install micromamba, mamba or conda and run make test again. Or set KUBEBUILDER_ASSETS to a folder"
  say "that holds etcd, kube-apiserver, kube-controller-manager and kube-scheduler ($kubernetes_version)."
}

quick=false
if [[ ${1:-} == --quick ]]; then
  quick=true
  shift
  unset KUBEBUILDER_ASSETS CI # Tests that need a control plane then skip themselves.
else
  KUBEBUILDER_ASSETS=$(find_assets)
  export KUBEBUILDER_ASSETS
  if [[ -z $KUBEBUILDER_ASSETS && ${CI:-} == true ]]; then
    explain_skip "FAIL: CI=true forbids skipping"
    exit 1
  fi
  [[ -z $KUBEBUILDER_ASSETS ]] || hack/install-node.sh || say "The tests on a real node lack their programs."
fi

flags=("$@")
test_module() { go_test ./... ${flags[@]+"${flags[@]}"}; }
# The library's tests compute, while the other modules' mostly wait for control planes.
library() { each_module test test_module .; }
other_modules() {
  local programs=(csi-sanity)
  [[ -z ${KUBEBUILDER_ASSETS:-} ]] || programs+=(csi-provisioner csi-resizer csi-snapshotter snapshot-controller)
  timed "build the CSI programs" build_csi_programs true "${programs[@]}" || return
  each_module test test_module $(modules | tail -n +2)
}

own_tmpdir
status=0
side_by_side library other_modules || status=1

$quick || [[ -n $KUBEBUILDER_ASSETS ]] || explain_skip SKIPPED
((status == 0)) || say "FAIL: some tests failed"
exit "$status"
