package volume

import (
	"context"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// mayTake asks the lower cluster's guard about the steps that make a claim's first disk, or can destroy one. Undoing our
// Retain is among those: it destroys a Released disk, and leaves any other unprotected.
func (p *pass) mayTake(ctx context.Context, w *plan.World, d plan.Decision) error {
	if d.Step.Creates(plan.TheLowerClaim) && w.Volume == nil {
		return p.lower.MayProvision(ctx, w.Claim.CreationTimestamp.Time)
	}
	endsClaimWithDisk := (d.Step == plan.DestroyLowerClaim || d.Step == plan.LetDiskGo) && d.Claim.Spec.VolumeName != ""
	if endsClaimWithDisk || d.Step == plan.RestoreDiskPolicy {
		return p.lower.MayDestroy(ctx)
	}
	return nil
}
