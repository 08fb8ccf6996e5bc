.PHONY: test lint bench test-versions

# Every module's tests, with the race detector. TESTFLAGS go to go test: make test TESTFLAGS='-run Retain -v'
test:
	@hack/test.sh $(TESTFLAGS)

# go vet and golangci-lint on every module.
lint:
	@hack/lint.sh

# The primitives' speed targets.
bench:
	@hack/bench.sh BenchmarkTargets assumecache versioncache finalizer

# The end-to-end tests on older Kubernetes versions, and on different versions above and below.
test-versions:
	@hack/test-versions.sh $(TESTFLAGS)
