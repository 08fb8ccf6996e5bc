package search

import "testing"

// excuse is a case in which the ledger passes what it would otherwise call a broken promise.
type excuse uint8

const (
	orphanDeletedByHand excuse = iota + 1
	cloneOfEitherClaim
	toldAfterALoss
	toldOfAnEarlyDeletion
	binderSaysSo
	excuseCount
)

// excuses has every such case, with its reason and a scenario that needs it. A reason is right only if one cluster would do the
// same, or somebody asked for it.
var excuses = [excuseCount]struct {
	reason   string
	neededBy scenario
	breaks   promise
}{
	orphanDeletedByHand: {
		"A person who deletes a lower claim whose upper objects were lost asks for its end.",
		scenario{inUse: true, budget: budget{loseObjects: 1, deleteLowerClaim: 1}}, diskOutlivesItsUser,
	},
	cloneOfEitherClaim: {
		"A clone has the data of whichever claim has its source's name when it is filled, as in one cluster.",
		scenario{inUse: true, budget: budget{createClaim: 2, deleteClaim: 1}}, rightDisk,
	},
	toldAfterALoss: {
		"After a loss or a restore, or with a source or an offer that has gone, one cluster does not serve the claim either.",
		scenario{inUse: true, budget: budget{deleteLowerVolume: 1, deleteLowerClaim: 1}}, servedOrTold,
	},
	toldOfAnEarlyDeletion: {
		"A person deleted the lower claim before it had data. Whether it had a disk cannot be known afterwards.",
		scenario{lowerWaits: true, budget: budget{deleteLowerClaim: 1}}, servedOrTold,
	},
	binderSaysSo: {
		"The claim names a volume that is missing or Released, and nothing below is its. The binder says so, as in one cluster.",
		scenario{inUse: true, backedUp: true, budget: budget{deleteClaim: 1, restoreObject: 1}}, servedOrTold,
	},
}

// excused reports whether a case holds, unless the search is one without that excuse.
func (sc *scenario) excused(e excuse, holds bool) bool { return holds && e != sc.without }

func TestEachExcuseIsNeeded(t *testing.T) {
	skipUnlessAsked(t)
	for e := excuse(1); e < excuseCount; e++ {
		t.Run(excuses[e].reason, func(t *testing.T) {
			sc := excuses[e].neededBy
			if with := explore(sc); with.broken != 0 {
				t.Fatalf("even with the excuse, %s", with.counterexample())
			}
			sc.without = e
			expectCounterexample(t, sc, excuses[e].breaks)
		})
	}
}
