package plan_test

import (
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

func TestLostCloneStillAwaitsItsSource(t *testing.T) {
	w := build(edits{unfilledClone, recordedSource})
	w.Volume.Annotations[record.AnnLost] = "it got a free volume"
	if !plan.AwaitsSource(w.Volume, w.Record, w.Record.Source) {
		t.Error("its source, which has the only copy of its data, is free to go")
	}
}
