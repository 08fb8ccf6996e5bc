package search

import (
	"strings"
	"testing"
	"time"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// rule is one of the rules about who may destroy a disk, with a scenario that needs it.
type rule struct {
	scenario
	// without is plan.Next with the rule taken out. It misleads the plan, or changes its decision.
	without func(*plan.World) plan.Decision
	// bend takes a rule out of the loop instead.
	bend   func(*scenario)
	breaks promise
}

// seeing is plan.Next for a world that has been changed. The world is its own, but the objects in it are shared.
func seeing(change func(*plan.World)) func(*plan.World) plan.Decision {
	return func(w *plan.World) plan.Decision {
		change(w)
		return plan.Next(w)
	}
}

var rules = []rule{{
	// Otherwise a PV that is restored ahead of its PVC destroys the disk.
	scenario: scenario{name: "only the recorded holder releases a disk", inUse: true, backedUp: true, budget: budget{loseObjects: 1, restoreObject: 1}},
	breaks:   diskOutlivesItsUser,
	without: seeing(func(w *plan.World) {
		if w.Lower != nil && w.Record != nil && !w.InUse() {
			w.Lower.Record.Holders = w.Holders().With(record.HolderOf(w.UpperCluster, w.Volume))
		}
	}),
}, {
	// Otherwise the cache misses a late Retain, and the disk is destroyed.
	scenario: scenario{name: "the proof is read live", inUse: true, lateRetain: true, budget: budget{deleteClaim: 1, setPolicy: 1, staleCache: 1}},
	breaks:   diskOutlivesItsUser,
	bend:     func(sc *scenario) { sc.skipsReads = true },
}, {
	// Otherwise a Retain on the lower PV never reaches the upper one.
	scenario: scenario{name: "what a plan has asked for wakes it", inUse: true, budget: budget{retainBelow: 1}},
	breaks:   eventsWake,
	bend:     func(sc *scenario) { sc.deaf = true },
}, {
	// Otherwise the upper objects are lost, and the disk goes as if its PVC had been deleted.
	scenario: scenario{name: "only a lower claim that never had a holder is finished for an absent claim", inUse: true, budget: budget{loseObjects: 1}},
	breaks:   diskOutlivesItsUser,
	without: seeing(func(w *plan.World) {
		if w.Lower != nil && w.Claim == nil {
			w.Lower.Record.UID, w.Lower.Record.Holders = "", record.Holders{{Cluster: w.UpperCluster}}
		}
		if w.Lower != nil && w.Claim == nil && w.Record != nil {
			w.Lower.Record.Holders = record.Holders{record.HolderOf(w.UpperCluster, w.Volume)}
		}
	}),
}, {
	// Otherwise the PVC is never served again.
	scenario: scenario{name: "a restored volume becomes the holder", inUse: true, backedUp: true, budget: budget{loseObjects: 1, restoreObject: 1}},
	breaks:   servedOrTold,
	without: seeing(func(w *plan.World) {
		if w.Lower != nil && w.Record != nil && w.InUse() && w.Holders().NameAVolume() {
			w.Lower.Record.Holders = w.Holders().With(record.HolderOf(w.UpperCluster, w.Volume)) // So that it records nothing.
		}
	}),
}, {
	// Otherwise one cluster's user deletes the PVC, and destroys the other's disk.
	scenario: scenario{name: "a release by one of two holders destroys nothing", inUse: true, copied: true, budget: budget{deleteClaim: 1}},
	breaks:   diskOutlivesItsUser,
	without: seeing(func(w *plan.World) {
		if own, listed := w.Holders().In(w.UpperCluster); listed && w.Lower != nil && (w.Record == nil || !w.InUse()) && w.Claim == nil {
			w.Lower.Record.Holders = record.Holders{own}
		}
	}),
}, {
	// Otherwise two syncers rewrite the lower PVC for ever.
	scenario: scenario{name: "only the later holder writes below", inUse: true, copied: true},
	breaks:   goesQuiet,
	without: seeing(func(w *plan.World) {
		if own, listed := w.Holders().In(w.UpperCluster); listed && w.Lower != nil {
			w.Lower.Record.Holders = append(w.Holders().Without(w.UpperCluster), own)
		}
	}),
}, {
	// Otherwise deleting the lower PVC destroys a disk in use.
	scenario: scenario{name: "the lower claim has our finalizer", inUse: true, budget: budget{deleteLowerClaim: 1}},
	breaks:   diskOutlivesItsUser,
	without:  seeing(func(w *plan.World) { w.DisableLowerFinalizer = true }),
}, {
	// Otherwise a clone is Bound, and has no data.
	scenario: scenario{name: "a clone waits for its disk", inUse: true, lowerWaits: true, budget: budget{createClaim: 1}},
	breaks:   boundMeansFilled,
	without: seeing(func(w *plan.World) {
		if w.Lower != nil && w.Claim != nil {
			w.Claim, w.Lower.PersistentVolumeClaim = w.Claim.DeepCopy(), w.Lower.DeepCopy()
			w.Claim.Spec.DataSource, w.Claim.Spec.DataSourceRef, w.Lower.Spec.DataSource, w.Lower.Spec.DataSourceRef = nil, nil, nil, nil
		}
	}),
}, {
	// Otherwise a PVC loses its selected-node, and the disk that was begun for it is destroyed.
	scenario: scenario{name: "a disk that is under way is finished", pod: crowded, lowerWaits: true},
	breaks:   diskOutlivesItsClaim,
	without:  seeing(func(w *plan.World) { w.Failing = w.Failing || w.Placement != plan.PlacedHere }),
}, {
	// Otherwise a lower PVC is deleted, the lower etcd goes back to before its disk, and the next pod gets an empty one.
	scenario: scenario{name: "a pod is on record before it has a disk made", lowerWaits: true, budget: budget{deleteLowerClaim: 1, restoreLowerEtcd: 1}},
	breaks:   rightDisk,
	without: seeing(func(w *plan.World) {
		if w.Record != nil && w.Lower == nil {
			w.Record.GivenToPod = false
		}
	}),
}, {
	// Otherwise Retain overwrites the next syncer's record in a chain, and the PVC is lost.
	scenario: scenario{name: "each record says what it is", inUse: true, chain: true, budget: budget{setPolicy: 1}},
	breaks:   servedOrTold,
	without: func(w *plan.World) plan.Decision {
		// A lower volume is marked under the keys of an upper one.
		d := plan.Next(w)
		d.Patch = strings.NewReplacer(record.LabelDiskOwner, record.LabelOwner, record.AnnDiskRecord, record.AnnRecord).Replace(d.Patch)
		return d
	},
}, {
	// Otherwise the upper objects are lost, and the orphan is deleted.
	scenario: scenario{name: "in doubt the disk stays", inUse: true, budget: budget{loseObjects: 1}},
	breaks:   diskOutlivesItsUser,
	without: func(w *plan.World) plan.Decision {
		// An orphan is deleted though the host has not asked for that.
		w.DeleteOrphansAfter, w.OrphanSince = time.Second, epoch
		return plan.Next(w)
	},
}, {
	// Otherwise a lower administrator's Retain is set back to Delete.
	scenario: scenario{name: "only our own Retain is undone", inUse: true, budget: budget{retainBelow: 1}},
	breaks:   retainWins,
	without: seeing(func(w *plan.World) {
		if w.DiskBound() && record.Retained(w.Disk) && w.DiskRecord == nil {
			w.DiskRecord = &record.Disk{LowerClaim: w.Lower.ID(), FormerPolicy: "Delete"}
		}
	}),
}}

// Run it with -v to see the counterexamples.
func TestEachRuleIsNeeded(t *testing.T) {
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			if with := explore(r.scenario); with.broken != 0 {
				t.Fatalf("even with the rule, %s", with.counterexample())
			}
			if r.decide = r.without; r.bend != nil {
				r.bend(&r.scenario)
			}
			expectCounterexample(t, r.scenario, r.breaks)
		})
	}
}
