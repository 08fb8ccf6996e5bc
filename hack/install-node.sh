#!/usr/bin/env bash
# Installs into .tools what the tests on a real node need, if this machine can run one.
source "$(dirname "$0")/lib.sh"

install_node
# The provider's tests run a real database.
if [[ -e $tools/node/.complete ]]; then
  conda_install postgresql postgresql=17
fi
