#!/usr/bin/env bash
# Takes each safety rule in hack/mutations.txt out of the syncer in turn, and shows that the simulation notices.
# Arguments name the mutations to try; the default is all. TANDEM_SEEDS is how many seeds one may survive.
source "$(dirname "$0")/lib.sh"
TANDEM_MUTATE=${*:-all} go test -count=1 -v -vet=off -ldflags=-w -timeout=2h -run TestEveryMutationIsCaught ./internal/simulation
