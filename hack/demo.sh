#!/usr/bin/env bash
# Runs examples/provider between an upper control plane and two lower ones on loopback, until Ctrl-C.
source "$(dirname "$0")/lib.sh"

KUBEBUILDER_ASSETS=$(hack/assets.sh)
export KUBEBUILDER_ASSETS
kubectl=$KUBEBUILDER_ASSETS/kubectl
if [[ ! -x $kubectl ]]; then
  kubectl=$(type -P kubectl) || kubectl=$(install_kubernetes "$kubernetes_version")/kubectl
fi
install_node || say "The demo goes on without real nodes."

own_tmpdir
say "Building the provider, the CSI programs and the demo. The first time takes a few minutes."
go build -C examples/provider -buildvcs=false -o "$TMPDIR/provider" .
build_csi_programs false csi-provisioner csi-resizer csi-snapshotter snapshot-controller
go build -C test -buildvcs=false -o "$TMPDIR/demo" ./demo

# The demo gets a signal from here too, in case it was sent to this script alone.
"$TMPDIR/demo" --provider "$TMPDIR/provider" --kubectl "$kubectl" &
demo=$!
trap 'kill "$demo" 2>/dev/null || true; wait "$demo"; exit' INT TERM HUP
wait "$demo"
