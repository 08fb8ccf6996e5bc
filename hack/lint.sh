#!/usr/bin/env bash
# Runs go vet and golangci-lint on every module, tests included.
source "$(dirname "$0")/lib.sh"

version=2.12.2
name=golangci-lint-$version
if ! conda_install "$name" "golangci-lint=$version"; then
  say "Building golangci-lint $version into .tools/$name"
  GOBIN=$tools/$name/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
  touch "$tools/$name/.complete"
fi

# Both tools compile every dependency. With -race they share that work with the tests.
GOFLAGS="$(go env GOFLAGS) -race"
export GOFLAGS
# A cached finding names the path of the checkout that it was found in, so a shared cache reports another one's files.
export GOLANGCI_LINT_CACHE=$tools/lint-cache

vet() { go vet ./...; }
lint() { "$tools/$name/bin/golangci-lint" run ./...; }

status=0
each_module "go vet" vet $(modules) || status=1
each_module golangci-lint lint $(modules) || status=1
exit "$status"
