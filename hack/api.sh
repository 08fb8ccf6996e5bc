#!/usr/bin/env bash
# Compares each package with its released API, and fails on an incompatible change.
source "$(dirname "$0")/lib.sh"

version=v0.0.0-20261121134650-e1094eeca1b5
apidiff=$tools/apidiff-$version/apidiff
[[ -x $apidiff ]] || GOBIN=$(dirname "$apidiff") go install "golang.org/x/exp/cmd/apidiff@$version"

# apidiff compiles every dependency. With -race it shares that work with the tests.
GOFLAGS="$(go env GOFLAGS) -race"
export GOFLAGS

records=internal/released/testdata
status=0
for record in $(find . -name '.?*' -prune -o -path "*/$records/*" -name api.go -print | LC_ALL=C sort); do
  module=${record%%/"$records"/*}
  package=$(dirname "./${record#*/"$records"/}")
  name=$(cd "$module" && go list "$package")
  # apidiff exits with 0 whatever it finds.
  changes=$(cd "$module" && "$apidiff" -incompatible -allow-internal "./$records/$package" "$package")
  if [[ -n $changes ]]; then
    say "FAIL: $name breaks its released API:"
    say "$changes"
    status=1
  else
    say "$name keeps its released API"
  fi
done
exit "$status"
