// Package search drives the real gathering, plan and loop through every interleaving of a few events around one disk, and checks the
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
	{name: "an object restore", inUse: true, backedUp: true, budget: budget{deleteClaim: 1, loseObjects: 1, restoreObject: 1}},
	{name: "a restore below", inUse: true, budget: budget{deleteLowerClaim: 1, restoreLowerObjects: 1}},
	{name: "a clone", inUse: true, lowerWaits: true, budget: budget{createClaim: 1, deleteClaim: 1}},
	{name: "a pod with two claims", pod: logFails, lowerWaits: true},
	{name: "an offer", offered: true, budget: budget{deleteClaim: 1}},
	{name: "a refusal, under a class that retains", retains: [clusterCount]bool{upper: true}, budget: budget{refusal: 1, deleteClaim: 1}},
	{name: "two upper clusters", inUse: true, copied: true, budget: budget{deleteClaim: 2}},
}

// large is searched by make search.
var large = []scenario{
	{name: "faults", budget: budget{crash: 1, timeout: 1, staleCache: 2, deleteClaim: 1, moveClaim: 1}},
	{name: "faults, waiting", lowerWaits: true, budget: budget{crash: 2, staleCache: 1, deleteClaim: 1, moveClaim: 1}},
	{name: "two replicas", replicas: 2, budget: budget{deleteClaim: 1}},
	{name: "two replicas, moved", replicas: 2, lowerWaits: true, budget: budget{staleCache: 1, moveClaim: 1}},
	{name: "two replicas, Retain", replicas: 2, inUse: true, budget: budget{staleCache: 1, deleteClaim: 1, setPolicy: 2}},
	{name: "two replicas, deleted below", replicas: 2, inUse: true, budget: budget{deleteClaim: 1, deleteLowerClaim: 1}},
	{name: "Retain", budget: budget{timeout: 1, deleteClaim: 1, deleteVolume: 1, setPolicy: 2, retainBelow: 1}},
	{name: "late Retain", inUse: true, lateRetain: true, budget: budget{staleCache: 2, deleteClaim: 1, setPolicy: 3}},
	{name: "reuse", inUse: true, budget: budget{crash: 1, deleteClaim: 2, setPolicy: 2, reuseVolume: 1}},
	{name: "deleted below", inUse: true, budget: budget{crash: 1, staleCache: 1, deleteClaim: 1, setPolicy: 1, deleteLowerClaim: 1, deleteLowerVolume: 1}},
	{name: "deleted below, waiting", lowerWaits: true, budget: budget{timeout: 1, staleCache: 1, deleteClaim: 1, deleteLowerClaim: 1}},
	{name: "object restore", inUse: true, backedUp: true, budget: budget{crash: 1, staleCache: 1, deleteClaim: 1, loseObjects: 1, restoreObject: 2}},
	{name: "object restore, Retain", inUse: true, budget: budget{deleteClaim: 1, setPolicy: 1, loseObjects: 1, restoreObject: 2}},
	{name: "etcd restore", budget: budget{crash: 1, deleteClaim: 1, moveClaim: 1, restoreEtcd: 1}},
	{name: "etcd restore, Retain", lowerWaits: true, budget: budget{staleCache: 1, deleteClaim: 1, setPolicy: 1, restoreEtcd: 1}},
	{name: "etcd restore, deleted below", lowerWaits: true, budget: budget{setPolicy: 1, deleteLowerClaim: 1, restoreEtcd: 1}},
	{name: "etcd restore, stale", inUse: true, budget: budget{timeout: 1, staleCache: 2, deleteClaim: 1, setPolicy: 2, restoreEtcd: 1}},
	{name: "etcd restore, second lower claim", lowerWaits: true, budget: budget{deleteClaim: 1, setPolicy: 1, deleteLowerClaim: 1, restoreEtcd: 1}},
	{name: "etcd restore, late request", budget: budget{crash: 1, deleteClaim: 1, setPolicy: 1, restoreEtcd: 1}},
	{name: "lower etcd restore, waiting", lowerWaits: true, budget: budget{deleteClaim: 1, setPolicy: 1, deleteLowerClaim: 1, restoreLowerEtcd: 1}},
	{name: "lower etcd restore", inUse: true, budget: budget{staleCache: 1, deleteClaim: 1, setPolicy: 1, deleteLowerClaim: 1, restoreLowerEtcd: 1}},
	{name: "lower etcd restore, early", budget: budget{staleCache: 1, deleteClaim: 1, restoreLowerEtcd: 1}},
	{name: "lower etcd restore, deleted below", budget: budget{deleteClaim: 1, setPolicy: 1, deleteLowerClaim: 1, restoreLowerEtcd: 1}},
	{name: "lower object restore", inUse: true, budget: budget{deleteClaim: 1, deleteLowerClaim: 1, restoreLowerObjects: 2}},
	{name: "second cluster arrives", inUse: true, backedUp: true, budget: budget{deleteClaim: 1, copyObject: 2}},
	{name: "second cluster, Retain", inUse: true, copied: true, budget: budget{deleteClaim: 2, deleteVolume: 1, setPolicy: 1, staleCache: 1}},
	{name: "second cluster, deleted below", inUse: true, copied: true, budget: budget{deleteClaim: 2, deleteLowerClaim: 1}},
	{name: "clone", inUse: true, lowerWaits: true, budget: budget{staleCache: 1, deleteClaim: 1, createClaim: 2}},
	{name: "clone, deleted below", inUse: true, lowerWaits: true, budget: budget{deleteClaim: 1, createClaim: 1, deleteLowerClaim: 1}},
	{name: "pod, no room", pod: crowded, lowerWaits: true, budget: budget{crash: 1}},
	{name: "pod, scheduled early", pod: crowded, lowerWaits: true, budget: budget{scheduleEarly: 1}},
	{name: "pod, one disk fails", pod: logFails, lowerWaits: true, budget: budget{crash: 1}},
	{name: "two replicas, repeated patches", replicas: 2, inUse: true, repeats: true, budget: budget{staleCache: 1, setPolicy: 2}},
	{name: "refusals", budget: budget{refusal: 2, crash: 1, deleteClaim: 1, setPolicy: 1}},
	{name: "refusals, deleted below", inUse: true, budget: budget{refusal: 1, deleteClaim: 1, setPolicy: 1, deleteLowerClaim: 1}},
	{name: "upper class retains", retains: [clusterCount]bool{upper: true}, budget: budget{crash: 1, staleCache: 1, deleteClaim: 1, setPolicy: 1}},
	{name: "lower class retains", retains: [clusterCount]bool{lower: true}, lowerWaits: true, budget: budget{crash: 1, deleteClaim: 1, setPolicy: 1}},
	{name: "offered first", offered: true, budget: budget{crash: 1, staleCache: 1, deleteClaim: 1}},
	{name: "offered and withdrawn", budget: budget{offer: 2, crash: 1, deleteClaim: 1}},
	{name: "chain", inUse: true, chain: true, budget: budget{crash: 1, deleteClaim: 1, setPolicy: 2}},
	{name: "chain, deleted below", inUse: true, chain: true, budget: budget{deleteClaim: 1, deleteLowerClaim: 1}},
}

func TestSmallBoundsKeepThePromises(t *testing.T) { search(t, small) }

func TestLargeBoundsKeepThePromises(t *testing.T) {
	skipUnlessAsked(t)
	search(t, large)
}

func skipUnlessAsked(t *testing.T) {
	if os.Getenv("TANDEM_SEARCH") == "" {
		t.Skip("make search runs this")
	}
}

func expectCounterexample(t *testing.T, sc scenario, breaks promise) {
	r := explore(sc)
	if r.broken != breaks {
		t.Errorf("a search of %d states should have broken the promise that %s", r.states, breaks)
	}
	if r.broken != 0 {
		t.Log(r.counterexample())
	}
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
