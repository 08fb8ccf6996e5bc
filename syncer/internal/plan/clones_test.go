package plan_test

import (
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// pendingClone has a lower claim that names the lower claim "source", and has no disk.
func pendingClone(source plan.Source) func(*world) {
	return func(w *world) {
		cloneOf(source)(w)
		lowerPending(w)
		plan.SetDataSource(&w.Lower.Spec, *w.Claim.Spec.DataSourceRef)
	}
}

func TestUnpublishedCloneIsWithdrawnIfItsSourceWillNotFillIt(t *testing.T) {
	gone := plan.Source{Lower: sourceHere.Lower}
	givenUp := plan.Source{Lower: sourceHere.Lower, Volume: sourceHere.Volume, Held: true, GivenUp: true}
	for _, r := range []row{
		{name: "source gone", edits: edits{unpublished, pendingClone(gone)}, reads: above, step: plan.DestroyLowerClaim, writes: "db"},
		{name: "source given up", edits: edits{unpublished, pendingClone(givenUp)}, reads: above, step: plan.DestroyLowerClaim, writes: "db"},
		{name: "source given up, class waits", edits: edits{unpublished, pendingClone(givenUp), lowerWaits}, reads: above, step: plan.DestroyLowerClaim, writes: "db"},
		{name: "source there", edits: edits{unpublished, pendingClone(sourceHere)}, state: plan.Pending},
		{name: "filled in time", edits: edits{unpublished, madeHere, cloneOf(gone), func(w *world) { w.Lower.Spec.DataSourceRef = w.Claim.Spec.DataSourceRef }},
			step: plan.CreateUpperVolume, writes: "pvc-uc"},
	} {
		t.Run(r.name, func(t *testing.T) { r.check(t, nil, plan.Next) })
	}
}

func TestCloneOfALostClaimGetsAWarning(t *testing.T) {
	row{state: plan.Pending, reason: plan.ReasonUnservable}.check(t, edits{fresh, cloneOf(plan.Source{Pending: true, Lost: true})}, plan.Next)
}
