package volume

import (
	"strings"
	"testing"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// The pass has no clusters, so a step that got as far as a request would panic.
func TestStepIsRefusedWithoutEachOfItsLiveReads(t *testing.T) {
	const all = plan.TheUpperClaim | plan.TheUpperVolume | plan.TheLowerClaim | plan.TheLowerVolume
	for _, step := range []plan.Step{plan.DestroyLowerClaim, plan.LetDiskGo, plan.RestoreDiskPolicy, plan.DeleteUpperVolume, plan.DeleteProjection} {
		refusals := 0
		for missing := plan.TheUpperClaim; missing <= plan.TheLowerVolume; missing <<= 1 {
			if step.Rule().Reads&missing == 0 {
				continue
			}
			err := new(pass).carryOut(t.Context(), &plan.World{Live: all &^ missing}, plan.Decision{Step: step})
			if refusals++; err == nil || !strings.Contains(err.Error(), "the step is not taken") {
				t.Errorf("to %s without reading %04b: got %v", step, missing, err)
			}
		}
		if refusals == 0 {
			t.Errorf("to %s needs no live read", step)
		}
	}
}
