package volume

import (
	"context"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// mayTake holds back the steps that can destroy a disk while a copy of the upper cluster may be running. Undoing our
// Retain is one of them: it destroys a Released disk, and leaves any other unprotected.
func (p *pass) mayTake(ctx context.Context, d plan.Decision) error {
	endsClaimWithDisk := (d.Step == plan.DestroyLowerClaim || d.Step == plan.LetDiskGo) && d.Claim.Spec.VolumeName != ""
	if endsClaimWithDisk || d.Step == plan.RestoreDiskPolicy {
		return p.lower.MayDestroy(ctx)
	}
	return nil
}
