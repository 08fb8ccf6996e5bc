package plan_test

import (
	"testing"

	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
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

func TestRetainedCloneWaitsForItsDiskOnlyIfItsSourceCanFillIt(t *testing.T) {
	released := edits{pendingClone(plan.Source{}), lowerWaits, unrecorded, upperRetain, noClaim, func(w *world) {
		w.Lower.Annotations[volumehelper.AnnSelectedNode] = "worker"
		upperRecord(func(r *record.UpperVolume) { r.Unprovisioned = true })(w)
	}}
	stalled := func(w *world) { w.SourceStalled = true }
	for _, r := range []row{
		{name: "it can", state: plan.Releasing, reason: plan.ReasonWaiting},
		{name: "it cannot", edits: edits{stalled}, reads: above, step: plan.DestroyLowerClaim, writes: "db"},
		{name: "it already has", edits: edits{stalled, func(w *world) { w.DiskComing = true }}, state: plan.Releasing, reason: plan.ReasonWaiting},
	} {
		t.Run(r.name, func(t *testing.T) { r.check(t, released, plan.Next) })
	}
}

func TestLostCloneIsMadeAgainOnceItsSourceIsBack(t *testing.T) {
	marked := func(w *world) {
		upperRecord(func(r *record.UpperVolume) { r.LostInUse = true })(w)
		w.Volume.Annotations[record.AnnLost] = "its source is gone"
	}
	lost := edits{unfilledClone, recordedSource, marked}
	row{state: plan.Lost, reason: plan.ReasonLost}.check(t, lost, plan.Next)
	w := build(lost, edits{cloneOf(sourceHere)})
	w.Live = above | below
	if d := plan.Next(w); d.Step != plan.RecreateLowerClaim || plan.CloneSourceOf(d.Claim) != sourceHere.Lower.Name {
		t.Errorf("with its source back, the plan is to %s", d.Step)
	}
}
