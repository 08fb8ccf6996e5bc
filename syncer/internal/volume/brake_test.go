package volume

import (
	"testing"
	"time"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// counted notes each world in its state.
func counted(all map[*plan.World]plan.State) (c *census, byState [plan.StateCount]int) {
	c = new(newCensus())
	for w, state := range all {
		w.Settings = &plan.Settings{DeleteOrphansAfter: time.Hour}
		c.note(w, state)
		byState[state]++
	}
	return c, byState
}

func TestOnlyClaimsThatTheUpperClusterKnowsReleaseTheOrphanBrake(t *testing.T) {
	lower := &plan.LowerClaim{PersistentVolumeClaim: &pvc{}}
	for _, known := range []*pv{nil, {}} {
		c, byState := counted(map[*plan.World]plan.State{
			{Name: "orphan", Lower: lower}:                     plan.Orphaned,
			{Name: "projected-1", Lower: lower, Volume: known}: plan.Releasing,
			{Name: "projected-2", Lower: lower, Volume: known}: plan.Releasing,
		})
		if braking := c.braking(byState, 0.5); braking != (known == nil) {
			t.Errorf("the other two have upper volumes: %t, and the brake is on: %t", known != nil, braking)
		}
	}
}

func TestShareOfOrphansNeverExceedsOne(t *testing.T) {
	c, byState := counted(map[*plan.World]plan.State{
		{Name: "orphan", Lower: &plan.LowerClaim{PersistentVolumeClaim: &pvc{}}}: plan.Orphaned,
		{Name: "kept without a lower claim"}:                                     plan.Orphaned,
	})
	if c.braking(byState, 1) || !c.braking(byState, 0.99) {
		t.Error("with nothing but orphans, want the brake on for every share below 1")
	}
}
