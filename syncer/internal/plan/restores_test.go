package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func TestLostVolumeThatSaysRetainStays(t *testing.T) {
	checkRows(t, edits{unrecorded, upperRetain, markedLost, noClaim, noLower, noDisk}, []row{
		{name: "held for it", edits: edits{stray()}, state: plan.Lost, reason: plan.ReasonLost},
		{name: "held for another volume", edits: edits{stray(), volumeRestored}, state: plan.Lost, reason: plan.ReasonLost},
	})
}

func TestRestoredClaimIsBoundToAVolumeWhoseLowerClaimWasReplaced(t *testing.T) {
	claimRestored := func(w *world) { w.Claim.UID, w.Volume.Status.Phase = "uc2", corev1.VolumeReleased }
	forAnotherName := lowerRecord(func(r *record.LowerClaim) { r.UpperClaim.Name = "other" })
	for _, test := range []struct {
		name  string
		edits edits
		want  plan.Phase
	}{
		{"replaced", edits{unrecorded, noLower, noDisk, stray()}, plan.Binding},
		{"by a claim that never had a volume", edits{unrecorded, noLower, noDisk, stray(noHolderYet)}, plan.AwaitingDisk},
		{"by a claim for another name", edits{unrecorded, noLower, noDisk, stray(forAnotherName)}, plan.AwaitingDisk},
		{"a kept disk is for an administrator to give", edits{upperRetain, ourRetain, noLower, stray()}, plan.Unclaimed},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got := plan.PhaseOf(build(edits{volumeRestored, claimRestored}, test.edits)); got != test.want {
				t.Errorf("the phase is %d, want %d", got, test.want)
			}
		})
	}
}

func TestKeptDiskIsBoundAgainThoughTheUpperVolumeHasGone(t *testing.T) {
	madeAgain := func(w *world) {
		w.Lower.UID, w.Lower.Status.Phase, w.Disk.Status.Phase = "lc2", corev1.ClaimPending, corev1.VolumeReleased
		lowerRecord(func(r *record.LowerClaim) { r.UID, r.Binding = "lc2", true })(w)
	}
	usedByAStranger := func(w *world) { w.Disk.Spec.ClaimRef.UID = "theirs" }
	checkRows(t, edits{ourRetain, madeAgain, noVolume}, []row{
		{name: "kept", reads: below, step: plan.ReserveDisk, writes: "disk-lc claimRef.uid=lc2 disk-record.lowerClaim.uid=lc2"},
		{name: "used by a stranger since", edits: edits{usedByAStranger}, state: plan.Pending},
		{name: "two lower claims", edits: edits{stray()}, state: plan.Orphaned, reason: plan.ReasonOrphaned},
	})
}

func TestCopyOfAVolumeShowsTheDiskThatAnotherClusterLeft(t *testing.T) {
	inSecondCluster := func(w *world) { w.UpperCluster = "second" }
	checkRows(t, edits{volumeRestored, inSecondCluster, lowerRetain, noClaim, noLower}, []row{
		{name: "Retain", step: plan.UpdateUpperVolume, writes: "pvc-uc policy=Retain", reason: plan.ReasonRetained},
		{name: "disk", edits: edits{unrecorded}, reads: below, step: plan.RecordDiskFate, reason: plan.ReasonRetained,
			writes: "pvc-uc policy=Retain record.lowerVolume.driver=driver record.lowerVolume.handle=disk-lc record.lowerVolume.name=disk-lc record.lowerVolume.uid=lv"},
		{name: "shown", edits: edits{upperRetain}, state: plan.Retained},
	})
}
