package plan_test

import (
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

func TestDeletedClaimFromAStaleCacheDoesNotMarkItsSuccessorAsLeaving(t *testing.T) {
	successor := record.ClaimID{Namespace: "ns", Name: "db", UID: "next"}
	w := build(edits{ourRetain, lowerDeleted, diskRecord(func(r *record.Disk) { r.LowerClaim = successor })})
	w.Disk.Spec.ClaimRef = successor.Ref()
	if d := plan.Retain(w); d.Step != plan.NoStep {
		t.Errorf("got the patch %s, want none", d.Patch)
	}
}
