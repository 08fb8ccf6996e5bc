#!/usr/bin/env bash
# Compares each package with its released API, and fails on an incompatible change.
source "$(dirname "$0")/lib.sh"

version=v0.0.0-20261121134650-e1094eeca1b5
apidiff=$tools/apidiff-$version/apidiff
[[ -x $apidiff ]] || GOBIN=$(dirname "$apidiff") go install "golang.org/x/exp/cmd/apidiff@$version"

# apidiff compiles every dependency. With -race it shares that work with the tests.
GOFLAGS="$(go env GOFLAGS) -race"
export GOFLAGS

status=0
for released in internal/released/testdata/*; do
  package=$(basename "$released")
  # apidiff exits with 0 whatever it finds.
  changes=$("$apidiff" -incompatible -allow-internal "./$released" "./$package")
  if [[ -n $changes ]]; then
    say "FAIL: $package breaks its released API:"
    say "$changes"
    status=1
  else
    say "$package keeps its released API"
  fi
done
exit "$status"
