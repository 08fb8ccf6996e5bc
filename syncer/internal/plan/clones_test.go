package plan_test

import (
	"testing"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// lowerClone makes the two claims clones, and says what the lower one's source is now.
func lowerClone(state plan.SourceState) func(*world) {
	return func(w *world) {
		cloneOf(sourceHere)(w)
		w.Source.State = state
		plan.SetDataSource(&w.Lower.Spec, *w.Claim.Spec.DataSourceRef)
	}
}

func TestClaimWithADataSourceIsPublishedOnlyOnceItIsFilled(t *testing.T) {
	intact, gone, replaced := lowerClone(plan.Intact), lowerClone(plan.Gone), lowerClone(plan.Replaced)
	checkRows(t, edits{unpublished}, []row{
		{name: "the lower class waits", edits: edits{intact, lowerPending, lowerWaits}, state: plan.Pending},
		{name: "a pod is sent", edits: edits{intact, lowerPending, lowerWaits, forPod}, state: plan.Pending},
		{name: "source gone", edits: edits{gone, lowerPending}, reads: above | below, step: plan.DeleteLowerClaim, writes: "db"},
		{name: "source gone, and the next syncer of a chain may be copying it", state: plan.Pending,
			edits: edits{gone, lowerPending, func(w *world) { w.LowerClass = &storagev1.StorageClass{Provisioner: record.Provisioner} }}},
		{name: "source replaced", edits: edits{replaced, lowerPending}, reads: above | below, step: plan.DeleteLowerClaim, writes: "db"},
		{name: "filled from what replaced it", edits: edits{replaced}, state: plan.Pending, reason: plan.ReasonUnservable},
		{name: "filled after it may have outlived its source", state: plan.Pending, reason: plan.ReasonUnservable,
			edits: edits{gone, func(w *world) { w.DirectoryRetained = true }}},
		{name: "the snapshots are not read", edits: edits{lowerClone(plan.Unseen)}, state: plan.Pending},
	})
	for name, source := range map[string]func(*world){"filled": intact, "filled before its source went": gone} {
		t.Run(name, func(t *testing.T) {
			row{edits: edits{unpublished, source}, reads: lowerClaim, step: plan.CreateFilledVolume, writes: "pvc-uc"}.check(t, nil, plan.Next)
			row{edits: edits{unpublished, source, func(w *world) { w.SawPublished = true }},
				reads: above | lowerClaim, step: plan.RecreateUpperVolume, writes: "pvc-uc"}.check(t, nil, plan.Next)
		})
	}
}

func TestSourceKeepsItsLowerNameWhileACloneIsBeingWithdrawn(t *testing.T) {
	checkRows(t, edits{noVolume, noClaim, lowerDeleted}, []row{
		{name: "it has one", edits: edits{func(w *world) { w.CloneGoingFirst = "clone" }}, state: plan.Releasing, reason: plan.ReasonWaiting},
		{name: "it has none", reads: above, step: plan.LetDiskGo, writes: "db" + unprotects},
	})
}

func TestDiskThatWasNotMadeForItsClaimIsNeitherServedNorDestroyed(t *testing.T) {
	for name, sign := range map[string]func(*world){
		"matched":         func(w *world) { w.Disk.Annotations[volumehelper.AnnBoundByController] = "yes" },
		"made by hand":    func(w *world) { delete(w.Disk.Annotations, volumehelper.AnnDynamicallyProvisioned) },
		"older than that": func(w *world) { w.Lower.CreationTimestamp = metav1.Unix(1, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			checkRows(t, edits{unpublished, sign}, []row{
				{name: "a clone", edits: edits{lowerClone(plan.Intact), scheduled, later}, state: plan.Pending, reason: plan.ReasonUnservable},
				{name: "a deleted clone", edits: edits{lowerClone(plan.Intact), noClaim}, reads: above, step: plan.KeepDisk,
					writes: "disk-lc disk-record.formerPolicy=Delete disk-record.holders.0.cluster=upper " + marksDisk},
			})
			row{edits: edits{unpublished, sign, noClaim}, reads: above | lowerClaim, step: plan.RecreateUpperVolume, writes: "pvc-uc policy=Retain"}.
				check(t, nil, plan.Next)
		})
	}
}

func TestCloneGetsNoLowerClaimThatWouldNotBeFilled(t *testing.T) {
	checkRows(t, edits{fresh}, []row{
		{name: "its source is lost", edits: edits{cloneOf(plan.Source{Pending: true, Lost: true})}, state: plan.Pending, reason: plan.ReasonUnservable},
		{name: "a free volume fits", edits: edits{cloneOf(sourceHere), func(w *world) { w.LowerMatch = true }}, state: plan.Pending, reason: plan.ReasonUnservable},
	})
}
