package plan_test

import (
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func checkRestoreRows(t *testing.T, base edits, rows []row) {
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) { r.check(t, base, plan.Next) })
	}
}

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
			if chosen, _ := plan.ChooseLowerClaim([]*plan.LowerClaim{w.Lower}, w.Record); (chosen != nil) != test.chosen {
				t.Errorf("chosen is %t, want %t", chosen != nil, test.chosen)
			}
		})
	}
}

func TestLostVolumeStaysWhileAnotherLowerClaimIsHeldForIt(t *testing.T) {
	markedLost := func(w *world) {
		upperRecord(func(r *record.UpperVolume) { r.LostInUse = true })(w)
		w.Volume.Annotations[record.AnnLost] = "its disk is gone"
	}
	checkRestoreRows(t, edits{unrecorded, upperRetain, markedLost, noClaim, noLower, noDisk}, []row{
		{name: "held for it", edits: edits{stray()}, state: plan.Lost, reason: plan.ReasonLost},
		{name: "held for another volume", edits: edits{stray(), volumeRestored}, reads: upperClaim | below, step: plan.DeleteUpperVolume, writes: "pvc-uc"},
	})
}
