package plan

import (
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planServedElsewhere gives up a lower claim that has no disk. One that has a disk stays.
func planServedElsewhere(w *World) Decision {
	if w.Volume != nil {
		return planNameLost(w)
	}
	return planClaimMoved(w)
}

func planNameLost(w *World) Decision {
	retired := w.Volume.Annotations[record.AnnRetiredBy] == w.Owner
	if retired && record.Keeps(w.Volume) && w.DiskBound() && w.Listed() && !record.Retained(w.Disk) {
		// Retire did not reach this cluster, and no finalizer holds the volume that says Retain.
		return Retain(w).In(Orphaned)
	}
	if w.lostTheName() && w.hasNoDisk() {
		return withdrawFromClaim(w)
	}
	if w.lostTheName() && w.Lower.Record.Class != nil && (w.Lower.Record.Retain || w.lowerRetains()) {
		// With a class it would get a volume once the winner's has gone, and that would offer an empty disk under the same name.
		return send(w, SendMetadata, func(_ *pvc, stored *record.LowerClaim) { stored.Class = nil }).In(Orphaned)
	}
	return orphan(w)
}

// lostTheName reports whether the upper volume, which is not ours, was made for our claim by somebody else. It might
// instead be our own volume, retired or edited.
func (w *World) lostTheName() bool {
	if owner := record.OwnerOf(w.Volume); owner != "" {
		stored := w.ForeignRecord
		return owner != w.Owner && stored != nil && stored.LowerClaim != w.Lower.ID()
	}
	provisioner := w.Volume.Annotations[volumehelper.AnnDynamicallyProvisioned]
	return provisioner != "" && provisioner != record.Provisioner && w.Lower.Record.UpperClaim.Is(w.Volume.Spec.ClaimRef)
}

func planClaimMoved(w *World) Decision {
	switch unbound := w.Claim.Spec.VolumeName == ""; {
	case unbound && w.Placement == PlacedOnMissingNode:
		return awaitNode(w)
	case unbound && w.Source.Here() && w.Placement == PlacedElsewhere:
		return Resting(Pending) // It is steered back.
	case w.hasNoDisk():
		return withdrawFromClaim(w)
	case unbound && w.Lower.Record.NeverHeld():
		return waiting(w, "lower claim %s has a disk for this claim, which is used if its pod comes to the lower cluster of %q",
			w.Lower.ID().ObjectName(), w.Owner)
	}
	return orphan(w)
}

// withdrawFromClaim is withdraw while the upper claim exists. No disk of it is destroyed, so one that is under way is finished.
func withdrawFromClaim(w *World) Decision {
	if w.diskUnderWay() && w.Claim != nil && record.IDOf(w.Claim) == w.Lower.Record.UpperClaim {
		return awaitDiskToKeep(w)
	}
	return withdraw(w)
}
