#!/usr/bin/env bash
# Prints a folder of Kubernetes binaries, and installs them first if need be.
#   export KUBEBUILDER_ASSETS=$(hack/assets.sh [VERSION])
source "$(dirname "$0")/lib.sh"

if (($# > 0)); then
  install_kubernetes "$1"
  exit
fi
assets=$(find_assets)
if [[ -z $assets ]]; then
  say "No Kubernetes binaries: install micromamba, mamba or conda, or set KUBEBUILDER_ASSETS."
  exit 1
fi
echo "$assets"
