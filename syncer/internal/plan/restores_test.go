package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func TestVolumeThatRecordsNoDiskFollowsTheDiskOfItsLowerClaim(t *testing.T) {
	for _, test := range []struct {
		name, disk       string
		restored, chosen bool
	}{
		{name: "bound again to that disk", disk: "pvc-lc", chosen: true},
		{name: "restored with a volume of that name", disk: "pvc-lc", restored: true},
		{name: "with a disk of its own", disk: "pvc-lc2"},
		{name: "without a disk"},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := build(edits{unrecorded})
			w.Lower.UID, w.Lower.Spec.VolumeName = "lc2", test.disk
			if !test.restored {
				w.Lower.Record.UID = w.Lower.UID
			}
			if chosen, _ := plan.ChooseLowerClaim([]*plan.LowerClaim{w.Lower}, w.Record, nil); (chosen != nil) != test.chosen {
				t.Errorf("chosen is %t, want %t", chosen != nil, test.chosen)
			}
		})
	}
}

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
		{"replaced", edits{unrecorded, noLower, noDisk, stray()}, plan.ClaimRestored},
		{"by a claim that never had a volume", edits{unrecorded, noLower, noDisk, stray(noHolderYet)}, plan.AwaitingDisk},
		{"by a claim for another name", edits{unrecorded, noLower, noDisk, stray(forAnotherName)}, plan.AwaitingDisk},
		{"a kept disk is for an administrator to give", edits{upperRetain, ourRetain, noLower, stray()}, plan.Released},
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
		{name: "disk", edits: edits{unrecorded}, step: plan.UpdateUpperVolume, reason: plan.ReasonRetained,
			writes: "pvc-uc policy=Retain record.lowerVolume.driver=driver record.lowerVolume.handle=disk-lc record.lowerVolume.name=disk-lc record.lowerVolume.uid=lv"},
		{name: "shown", edits: edits{upperRetain}, state: plan.Retained},
	})
}
