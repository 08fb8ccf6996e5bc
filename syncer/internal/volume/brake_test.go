package volume

import (
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
)

func TestOnlyClaimsThatTheUpperClusterKnowsReleaseTheOrphanBrake(t *testing.T) {
	lower := &plan.LowerClaim{PersistentVolumeClaim: &pvc{}}
	for _, known := range []*pv{nil, {}} {
		tracker := newTracker()
		tracker.settle(&plan.World{Settings: &plan.Settings{}, Name: "orphan", Lower: lower}, plan.Orphaned, nil)
		for _, name := range []string{"projected-1", "projected-2"} {
			tracker.settle(&plan.World{Settings: &plan.Settings{}, Name: name, Lower: lower, Volume: known}, plan.Releasing, nil)
		}
		if braking := tracker.braking(0.5); braking != (known == nil) {
			t.Errorf("the other two have upper volumes: %t, and the brake is on: %t", known != nil, braking)
		}
	}
}

func TestShareOfOrphansNeverExceedsOne(t *testing.T) {
	tracker := newTracker()
	tracker.settle(&plan.World{Settings: &plan.Settings{}, Name: "orphan", Lower: &plan.LowerClaim{PersistentVolumeClaim: &pvc{}}}, plan.Orphaned, nil)
	tracker.settle(&plan.World{Settings: &plan.Settings{}, Name: "held without a lower claim"}, plan.Orphaned, nil)
	if tracker.braking(1) || !tracker.braking(0.99) {
		t.Error("with nothing but orphans, want the brake on for every share below 1")
	}
}
