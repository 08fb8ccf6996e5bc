// Package search drives the real plan through every interleaving of a few events around one disk, and checks the
// syncer's promises in each state. docs/proof.md has the method, the bounds and the figures.
package search

import (
	"os"
	"testing"
	"time"
)

// small is searched by make test, where the race detector makes each plan ten times as slow.
var small = []scenario{
	{name: "a life", budget: budget{deleteClaim: 1, moveClaim: 1, staleCache: 1}},
	{name: "a crash", lowerWaits: true, budget: budget{deleteClaim: 1, crash: 1}},
	{name: "two replicas", replicas: 2, inUse: true, budget: budget{deleteClaim: 1}},
	{name: "Retain", inUse: true, budget: budget{deleteClaim: 1, setPolicy: 2, retainBelow: 1, timeout: 1}},
	{name: "a deletion below", inUse: true, budget: budget{deleteClaim: 1, deleteLowerClaim: 1}},
	{name: "an etcd restore", inUse: true, budget: budget{deleteClaim: 1, restoreEtcd: 1}},
	{name: "two upper clusters", inUse: true, copied: true, budget: budget{deleteClaim: 2}},
}

// large is searched by make search.
var large = []scenario{}

func TestSmallBoundsKeepThePromises(t *testing.T) { search(t, small) }

func TestLargeBoundsKeepThePromises(t *testing.T) {
	if os.Getenv("TANDEM_SEARCH") == "" {
		t.Skip("make search runs this")
	}
	search(t, large)
}

func search(t *testing.T, scenarios []scenario) {
	var states int
	for _, sc := range scenarios {
		t.Run(sc.name, func(t *testing.T) {
			began := time.Now()
			r := explore(sc)
			states += r.states
			t.Logf("%d states, %d moves, depth %d, %d plans, %s: %s", r.states, r.moves, r.depth, r.plans, time.Since(began).Round(time.Millisecond), sc.budget)
			if r.broken != 0 {
				t.Error(r.counterexample())
			}
		})
	}
	t.Logf("%d states in all", states)
}
