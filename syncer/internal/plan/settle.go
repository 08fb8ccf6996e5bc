package plan

import (
	"strings"
	"time"

	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// No scheduler chooses a node for a claim of an Immediate class, so every syncer that maps the class would make a disk for
// it. They settle who does by an annotation on the claim. Its patch carries the claim's version, so only one succeeds.

// firstTurn is how long the others leave a claim to the syncer that took it, in units of Options.Patience.
const firstTurn = 8

// unsettled reports whether another syncer may be about to make a disk for the claim.
func (w *World) unsettled() bool {
	return !ClassWaits(w.UpperClass) && w.Placement != PlacedHere && !w.Source.Here()
}

// turnLeft is how much longer the claim is another syncer's. That one may have stopped, or lost its lower cluster. A turn
// lasts at least as long as the claim had waited before it, so the turns double, and a slow disk gets finished in one.
func (w *World) turnLeft() time.Duration {
	owner, since := record.ServerOf(w.Claim)
	if owner == "" || owner == w.Owner {
		return 0
	}
	return since.Add(max(firstTurn*w.Patience, since.Sub(w.Claim.CreationTimestamp.Time))).Sub(w.Now)
}

// settle takes the claim for this syncer.
func settle(w *World) Decision {
	if left := w.patienceLeft(); w.HandBacks > 0 && left > 0 {
		return Resting(Pending).After(left) // We have just handed it back, so the others come first.
	}
	if w.binderWritesNext() && !w.ForPod && w.patienceLeft() > 0 {
		return Resting(Pending).After(w.patienceLeft())
	}
	return PatchClaim(Settle, w.Claim, func(c *pvc) { record.SetServer(c, w.Owner, w.Now) }).In(Pending)
}

// binderWritesNext reports whether the binder is about to name the claim's provisioner on it. A patch of ours would conflict
// with that write. client-go's fake has no binder, and no versions.
func (w *World) binderWritesNext() bool {
	external := w.UpperClass != nil && w.UpperClass.Provisioner != "" && !strings.HasPrefix(w.UpperClass.Provisioner, "kubernetes.io/")
	return external && w.Claim.ResourceVersion != "" && w.Claim.Annotations[volumehelper.AnnStorageProvisioner] == ""
}
