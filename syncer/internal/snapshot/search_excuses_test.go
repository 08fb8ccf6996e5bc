package snapshot

import (
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// excuse is a case in which the ledger passes what it would otherwise call a broken promise.
type excuse uint8

const (
	lateChange excuse = iota + 1
	lateContent
	lateRetain
	destroyedBelow
	deletedBelow
	keptByItsSnapshot
	keptForAnother
	toldOfALoss
	neverReady
	excuseCount
)

// excuses has every such case, with its reason and a scenario that needs it.
var excuses = [excuseCount]struct {
	reason   string
	neededBy scenario
	breaks   promise
}{
	lateChange: {
		"The data could go when the syncer read that live, after its previous write. A sidecar acts on such a look too.",
		scenario{from: readySnapshot, budget: budget{deleteSnapshot: 1, setPolicy: 1}}, onlyIfAsked,
	},
	lateContent: {
		"A content was created after the data's end was asked for, and never became ready. In one cluster the data goes too.",
		scenario{from: readySnapshot, stalls: plan.TheUpperContent, budget: budget{deleteSnapshot: 1, bringBack: 2, stalledWatch: 1}},
		outlivesSnapshots,
	},
	lateRetain: {
		"A content that was being deleted was set to Retain. In one cluster too, it goes and leaves data that nothing names.",
		scenario{from: readySnapshot, budget: budget{deleteSnapshot: 1, setPolicy: 1}}, nothingLeaks,
	},
	destroyedBelow: {
		"A person who deletes a lower content that says Delete asks for the data's end.",
		scenario{from: readySnapshot, budget: budget{deleteSnapshot: 1, deleteLowerContent: 1}}, onlyIfAsked,
	},
	deletedBelow: {
		"A person deleted a retained lower content whose snapshot was going, or after the syncer had read it. Its data has no name.",
		scenario{from: readySnapshot, budget: budget{deleteSnapshot: 1, deleteLowerContent: 1}}, deletionEnds,
	},
	keptByItsSnapshot: {
		"A person deleted a retained lower content. Its lower snapshot stays, and keeps the data, which is listed as an orphan.",
		scenario{from: readySnapshot, budget: budget{deleteSnapshot: 1, deleteLowerContent: 1}}, deletionEnds,
	},
	keptForAnother: {
		"A person deleted the lower content, so lower snapshots stay to keep its data. While an upper content has that, they are no orphans.",
		scenario{from: broughtBack, budget: budget{deleteSnapshot: 1, deleteLowerContent: 1}}, nothingLeaks,
	},
	toldOfALoss: {
		"A person deleted a lower object, or the data had been given up, and a warning says so.",
		scenario{budget: budget{deleteLowerContent: 1}}, servedOrTold,
	},
	neverReady: {
		"A snapshot was deleted under Retain before it was ready, and its lower content came or changed after the syncer's live read.",
		scenario{retains: plan.TheLowerContent, budget: budget{deleteSnapshot: 1}}, nothingLeaks,
	},
}

// excused reports whether a case holds, unless the search is one without that excuse.
func (sc *scenario) excused(e excuse, holds bool) bool { return holds && e != sc.without }

func TestEachExcuseIsNeeded(t *testing.T) {
	skipUnlessAsked(t)
	for e := excuse(1); e < excuseCount; e++ {
		t.Run(excuses[e].reason, func(t *testing.T) {
			expectCounterexample(t, excuses[e].neededBy, func(sc *scenario) { sc.without = e }, excuses[e].breaks)
		})
	}
}
