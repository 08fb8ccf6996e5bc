package plan_test

import (
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func TestTwoUpperClustersChooseTheLowerClaimThatHasTheirDisk(t *testing.T) {
	for want, holders := range map[string]edits{"db": nil, "db-spare": {shared}} {
		w := build(edits{stray(holders...)})
		other := w.Strays[0].LowerClaim
		other.Spec.VolumeName, w.Disk.Spec.ClaimRef = w.Disk.Name, other.ID().Ref()
		if chosen, _ := plan.ChooseLowerClaim([]*plan.LowerClaim{w.Lower, other}, w.Record, func(string) *pv { return w.Disk }); chosen.Name != want {
			t.Errorf("with holders %v, got %s, want %s", other.Record.Holders, chosen.Name, want)
		}
	}
}

func TestDeletedClaimFromAStaleCacheDoesNotMarkItsSuccessorAsLeaving(t *testing.T) {
	successor := record.ClaimID{Namespace: "ns", Name: "db", UID: "next"}
	w := build(edits{ourRetain, lowerDeleted, diskRecord(func(r *record.Disk) { r.LowerClaim = successor })})
	w.Disk.Spec.ClaimRef = successor.Ref()
	if d := plan.Retain(w); d.Step != plan.NoStep {
		t.Errorf("got the patch %s, want none", d.Patch)
	}
}
