#!/usr/bin/env bash
# Installs into .tools what the tests on a real node need, if this machine can run one.
source "$(dirname "$0")/lib.sh"

install_node
