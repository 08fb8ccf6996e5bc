package snapshot

import (
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// The files named search_* drive the real gathering, plan and loop through every interleaving of a few events around one snapshot's
// data, and check the promises in each state. Package search does that for volumes. docs/proof.md has the method and the bounds.

// origin is where a scenario starts.
type origin uint8

const (
	newSnapshot origin = iota
	readySnapshot
	// broughtBack is a ready snapshot, and a second one with its handle.
	broughtBack
	// broughtBackUnseen is the same, but the watches of upper snapshots and contents have stalled before the second came.
	broughtBackUnseen
)

type scenario struct {
	name   string
	from   origin
	budget budget
	// retains has the kinds of content whose class says Retain.
	retains plan.Objects
	// stalls limits the watches that may stall to those of some kinds. Zero stands for all.
	stalls plan.Objects
	// velero makes the second content and its snapshot those of a restore by Velero.
	velero bool

	// mislead and readsCache take a rule out: one changes each world, and the other has the cache answer live reads of these kinds.
	mislead    func(*world)
	readsCache plan.Objects
	without    excuse
}

// small is searched by make test, where the race detector makes each plan ten times as slow.
var small = []scenario{
	{name: "a snapshot is taken", budget: budget{crash: 1, deleteLowerContent: 1}},
	{name: "Retain", from: readySnapshot, budget: budget{deleteSnapshot: 1, setPolicy: 1, retainBelow: 1, stalledWatch: 1}},
	{name: "a lost answer", from: readySnapshot, budget: budget{deleteSnapshot: 1, deleteLowerSnapshot: 1, lostAnswer: 1}},
	{name: "a deletion below", from: readySnapshot, budget: budget{deleteSnapshot: 1, deleteLowerContent: 1}},
	{name: "a restore", from: readySnapshot, budget: budget{deleteSnapshot: 1, createClaim: 1, deleteClaim: 1}},
	{name: "two snapshots", from: broughtBack, budget: budget{deleteSnapshot: 2}},
}

// large is searched by make search.
var large = []scenario{
	{name: "new, faults", budget: budget{deleteSnapshot: 1, crash: 1, lostAnswer: 1, stalledWatch: 1}},
	{name: "new, Retain", budget: budget{deleteSnapshot: 1, setPolicy: 1, retainBelow: 1}},
	{name: "new, upper class retains", retains: plan.TheUpperContent, budget: budget{deleteSnapshot: 1, deleteContent: 1, crash: 1}},
	{name: "new, lower class retains", retains: plan.TheLowerContent, budget: budget{deleteSnapshot: 1, crash: 1}},
	{name: "new, lower snapshot deleted", budget: budget{deleteSnapshot: 1, deleteLowerSnapshot: 1}},
	{name: "new, lower content deleted", budget: budget{deleteSnapshot: 1, deleteLowerContent: 1}},
	{name: "Retain", from: readySnapshot,
		budget: budget{deleteSnapshot: 1, deleteContent: 1, setPolicy: 2, retainBelow: 1, stalledWatch: 2, crash: 1}},
	{name: "deleted below", from: readySnapshot,
		budget: budget{deleteSnapshot: 1, setPolicy: 1, deleteLowerSnapshot: 1, deleteLowerContent: 1}},
	{name: "deleted below, faults", from: readySnapshot,
		budget: budget{deleteSnapshot: 1, deleteLowerSnapshot: 1, stalledWatch: 1, crash: 1}},
	{name: "restore", from: readySnapshot,
		budget: budget{deleteSnapshot: 1, deleteContent: 1, createClaim: 1, deleteClaim: 1, stalledWatch: 2, crash: 1}},
	{name: "restore, lower snapshot deleted", from: readySnapshot,
		budget: budget{deleteSnapshot: 1, createClaim: 1, deleteLowerSnapshot: 1, stalledWatch: 1}},
	{name: "restore, lower content deleted", from: readySnapshot,
		budget: budget{deleteSnapshot: 1, createClaim: 1, deleteLowerContent: 1, setPolicy: 1, stalledWatch: 1}},
	{name: "a content arrives", from: readySnapshot, budget: budget{deleteSnapshot: 1, deleteContent: 1, bringBack: 1, stalledWatch: 1}},
	{name: "a content and its snapshot arrive", from: readySnapshot, budget: budget{deleteSnapshot: 1, bringBack: 2}},
	{name: "two snapshots, one unseen", from: broughtBackUnseen, budget: budget{deleteSnapshot: 1, deleteLowerSnapshot: 1}},
	{name: "two snapshots, Retain", from: broughtBack, budget: budget{deleteSnapshot: 2, setPolicy: 1, stalledWatch: 1}},
	{name: "two snapshots, a crash", from: broughtBack, budget: budget{deleteSnapshot: 2, crash: 1}},
	{name: "two snapshots, a restore", from: broughtBack, budget: budget{deleteSnapshot: 2, createClaim: 1}},
	{name: "two snapshots, deleted below", from: broughtBack, budget: budget{deleteSnapshot: 2, deleteLowerContent: 1}},
	{name: "two snapshots, removed by force", from: broughtBack, budget: budget{deleteSnapshot: 2, forceOutContent: 1}},
	{name: "Velero", from: broughtBack, velero: true, stalls: plan.TheUpperClaim | plan.TheUpperSnapshot,
		budget: budget{deleteSnapshot: 1, createClaim: 1, stalledWatch: 1}},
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

// expectCounterexample searches a scenario as it is, which must pass, and then with a change.
func expectCounterexample(t *testing.T, sc scenario, change func(*scenario), breaks promise) {
	searchedAnyway := slices.ContainsFunc(large, func(other scenario) bool {
		other.name = sc.name
		return reflect.DeepEqual(other, sc)
	})
	if !searchedAnyway {
		if r := explore(sc); r.broken != "" {
			t.Fatalf("even without the change, %s", r.counterexample())
		}
	}
	change(&sc)
	r := explore(sc)
	if r.broken != breaks {
		t.Errorf("a search of %d states should have broken the promise that %s", r.states, breaks)
	}
	if r.broken != "" {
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
			t.Logf("%d states, %d plans, %s", r.states, r.plans, time.Since(began).Round(time.Millisecond))
			if r.broken != "" {
				t.Error(r.counterexample())
			}
		})
	}
	t.Logf("%d states in all", states)
}
