#!/usr/bin/env bash
# Runs the library's tests on the next client-go, in a scratch copy, and measures assumecache against the scheduler's
# cache, which only that release exports. Arguments go to go test.
source "$(dirname "$0")/lib.sh"

next=${NEXT_KUBERNETES:-v0.38.0}
export GOTOOLCHAIN=${NEXT_GO:-go1.27.3} GOWORK=off

own_tmpdir
mkdir "$TMPDIR/tandem"
# Nested modules are copied too, since tests read their files, but ./... does not enter them.
tar --exclude=./.git --exclude=./.tools -cf - . | tar -xf - -C "$TMPDIR/tandem"
cd "$TMPDIR/tandem"
cp assumecache/testdata/next/*_test.go assumecache/

say "Moving a copy to k8s.io $next, with $GOTOOLCHAIN"
go get k8s.io/{api,apimachinery,client-go,component-helpers}@"$next"
go mod tidy

# Without the race detector, the tests and the benchmark share one build of client-go. Vetting it would take minutes more.
GOFLAGS="$(go env GOFLAGS) -vet=off"
export GOFLAGS
status=0
go test -ldflags=-w -timeout=20m "$@" ./... || status=1
hack/bench.sh BenchmarkAgainstScheduler assumecache || status=1
exit "$status"
