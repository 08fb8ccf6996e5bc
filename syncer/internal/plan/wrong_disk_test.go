package plan_test

import (
	"strings"
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func TestWithdrawalKeepsADiskThatIsNotNamedAfterItsClaim(t *testing.T) {
	unwanted := edits{unpublished, madeHere, noClaim}
	reserved := func(w *world) { w.Disk.Name, w.Lower.Spec.VolumeName = "ledger", "ledger" }
	for want, world := range map[plan.Step]*world{plan.DestroyLowerClaim: build(unwanted), plan.KeepDisk: build(unwanted, edits{reserved})} {
		world.Live = above | below
		if d := plan.Next(world); d.Step != want {
			t.Errorf("with lower volume %s the plan is to %s, want to %s", world.Disk.Name, d.Step, want)
		}
	}
}

func TestWrongDiskIsNotFollowedAfterItsLowerClaimHasGone(t *testing.T) {
	wrong := upperRecord(func(r *record.UpperVolume) { r.WrongDisk = true })
	row{reads: below, step: plan.RecordDiskFate, reason: plan.ReasonLost,
		writes: "pvc-uc lost=lower claim ns/db was deleted, and its disk was not kept" + lostInUse}.check(t, edits{lowerRetain, noLower, wrong}, plan.Next)
}

func TestRestoredCloneIsNotTakenForOneWithAFreeVolume(t *testing.T) {
	restored := func(w *world) {
		withSource("", "PersistentVolumeClaim")(w)
		w.Lower.Spec.DataSourceRef, w.Lower.UID = w.Claim.Spec.DataSourceRef, "again"
		w.Disk.Spec.ClaimRef = w.Lower.ID().Ref()
	}
	if w := build(edits{restored}); plan.Unfilled(w.Lower.PersistentVolumeClaim, &w.Lower.Record) {
		t.Error("it counts as unfilled, though its own record has the UID that the disk is named after")
	}
	early := edits{unrecorded, recordedSource, noHolderYet, restored}
	if build(early).GotWrongDisk() {
		t.Error("it counts as unfilled, though the upper volume has the UID that the disk is named after")
	}
	for _, w := range []*world{build(edits{restored}), build(early)} {
		w.Live = above | below
		if writes := describe(t, plan.Next(w), w); !strings.Contains(writes, "record.origin=rebound") {
			t.Errorf("the new UID is recorded without the disk's origin: %s", writes)
		}
	}
}

func TestNoEmptyDiskFollowsOneThatAPodMayHaveHad(t *testing.T) {
	letGo := upperRecord(func(r *record.UpperVolume) { r.Unprovisioned = true })
	w := build(edits{unrecorded, letGo, givenToPod, noLower, noDisk})
	w.Live = above | below
	if d := plan.Next(w); d.Step != plan.RecordDiskFate || d.Notice.Reason != plan.ReasonLost {
		t.Errorf("the plan is to %s, and says %+v", d.Step, d.Notice)
	}
}
