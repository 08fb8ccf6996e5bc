.PHONY: test test-quick lint api api-record soak search mutate test-versions test-next bench bench-clusters demo

# Every module's tests, with the race detector. TESTFLAGS go to go test: make test TESTFLAGS='-run Retain -v'
test:
	@hack/test.sh $(TESTFLAGS)

# The tests that need no control plane.
test-quick:
	@hack/test.sh --quick $(TESTFLAGS)

# go vet and golangci-lint on every module.
lint:
	@hack/lint.sh

# Fails on an incompatible change to the released API.
api:
	@hack/api.sh

# Adds what is new to the released API.
api-record: api
	@go run ./internal/released

# The simulation, with many more seeds.
soak:
	TANDEM_SEEDS=10000 go test -count=1 -timeout=2h ./internal/simulation

# The exhaustive searches of volumes and of snapshots, with their large bounds. They print their figures and each counterexample.
search:
	TANDEM_SEARCH=1 go test -count=1 -timeout=2h -v ./syncer/internal/search ./syncer/internal/snapshot $(TESTFLAGS)

# Takes each of the syncer's safety checks out in turn, and fails if no test notices.
mutate:
	@hack/mutate.sh

# The end-to-end tests on older Kubernetes versions, and on different versions above and below.
test-versions:
	@hack/test-versions.sh $(TESTFLAGS)

# The library's tests on the next client-go, and assumecache against the scheduler's cache there.
test-next:
	@hack/test-next.sh $(TESTFLAGS)

# The primitives' speed targets.
bench:
	@hack/bench.sh BenchmarkTargets assumecache versioncache finalizer

# The syncer's speed targets, between real control planes and in memory.
bench-clusters:
	@hack/bench-clusters.sh

# An upper control plane and two lower ones, with the example provider between them, until Ctrl-C.
demo:
	@hack/demo.sh
