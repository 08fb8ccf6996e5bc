package plan

import (
	"slices"

	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// neverPublished reports whether it is certain that the lower claim never had an upper volume, and so no pod. This is
// the one proof that memory supplies: we made the claim and attempted no volume, and nobody else has announced one.
func (w *World) neverPublished() bool {
	return w.Made != "" && w.Made == w.Lower.UID && !w.Attempted && w.Lower.Record.Unpublished()
}

// hasNoDisk reports whether the lower claim is unbound, and no upper volume is known to wait for it. The delete carries
// the claim's version, so it fails if the claim has been bound since.
func (w *World) hasNoDisk() bool {
	return w.Lower.Spec.VolumeName == "" && !w.Holders().NameAVolume() && !w.Shared()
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

// diskExisted reports whether the lower claim was bound to a disk that was not made for it, and may hold data. A volume
// that a person has reserved for the claim has the annotations of a new one, and only its name tells.
func (w *World) diskExisted() bool {
	return w.DiskBound() && (w.Disk.Annotations[volumehelper.AnnDynamicallyProvisioned] == "" ||
		w.Disk.Annotations[volumehelper.AnnBoundByController] != "" || !record.NamedAfter(w.Disk.Name, w.Lower.ID()))
}

// withdraw deletes a lower claim that nobody has used.
func withdraw(w *World) Decision { return dropLowerClaim(w, w.diskExisted()) }

func planNameLost(w *World) Decision {
	retired := w.Volume.Annotations[record.AnnRetiredBy] == w.Owner
	if retired && record.Keeps(w.Volume) && w.DiskBound() && w.Listed() && !record.Retained(w.Disk) {
		// Retire did not reach this cluster, and no finalizer holds the volume that says Retain.
		return Retain(w).In(Orphaned)
	}
	if w.lostTheName() && (w.neverPublished() || w.hasNoDisk()) {
		return withdraw(w)
	}
	return Orphan(w)
}

func planClaimGone(w *World) Decision {
	if w.neverPublished() {
		return withdraw(w)
	}
	return Orphan(w)
}

func planClaimMoved(w *World) Decision {
	switch {
	case w.Placement == PlacedOnMissingNode && w.Claim.Spec.VolumeName == "":
		// The node may have been ours, and may come back. If it does not, nobody else would ask for another.
		if left := w.patienceLeft(); left > 0 {
			return Resting(Pending).After(left)
		}
		return handBack(w, Resting(Pending).Warn(ReasonUnservable, "node %s does not exist, so the scheduler is asked to choose again", SelectedNode(w.Claim)))
	case w.neverPublished() || w.hasNoDisk():
		return withdraw(w)
	}
	return Orphan(w)
}

// planWithdrawing lets a deleted lower claim go that no upper volume of ours needs. Its disk follows its policy,
// unless something upstairs may still want it.
func planWithdrawing(w *World) Decision {
	return letGoUnheld(w, w.Lower.Record.Retain || w.wantedAbove())
}

// letGoUnheld takes the next step towards taking our finalizer off a lower claim that has no upper volume here.
func letGoUnheld(w *World, wanted bool) Decision {
	switch {
	case w.Shared() && w.Lower.protected():
		return Resting(Releasing).Warn(ReasonShared,
			"lower claim %s is being deleted, and waits for upper cluster %s: run its syncer, or drop that holder if the cluster is gone for good",
			w.Lower.ID().ObjectName(), w.otherHolders())
	case w.neverPublished():
		return withdraw(w)
	}
	return dropLowerClaim(w, wanted || w.Lower.Record.Unpublished() && w.diskExisted())
}

// planStrays withdraws a stray that cannot have been given to a pod, and lets one go that has been deleted. Any other
// may be the recorded claim restored from a backup, and stays as an orphan.
func planStrays(w *World) Decision {
	for _, s := range w.Strays {
		alone := *w
		alone.Volume, alone.Record, alone.Copies = nil, nil, s.Copies
		alone.Lower, alone.LowerClass, alone.Disk, alone.DiskRecord = s.LowerClaim, s.Class, s.Disk, s.DiskRecord
		var d Decision
		switch {
		case s.Spec.VolumeName == "" && w.Disk != nil && s.ID().Is(w.Disk.Spec.ClaimRef), awaitsDiskOf(s.LowerClaim, w.Record):
			// It has a disk after all, which the binder is about to show.
		case record.Terminating(s):
			if d = syncCopies(&alone); d.Step == NoStep {
				d = letGoUnheld(&alone, true)
			}
		case w.Record != nil && (alone.neverPublished() || alone.hasNoDisk() && !s.Record.Old()):
			d = withdraw(&alone)
		}
		if d.Step == DestroyLowerClaim {
			d.Step = DeleteLowerClaim // For its live read of the lower claims, which decides which is the stray.
		}
		if d.Step != NoStep || d.Recheck > 0 {
			return d
		}
	}
	return Decision{}
}

// letDuplicatesGo takes our finalizer off a deleted claim that is not ours, which nothing else would.
func letDuplicatesGo(w *World) Decision {
	for _, claim := range w.Duplicates {
		if record.Terminating(claim) && slices.Contains(claim.Finalizers, record.ClaimFinalizer) {
			return unprotectClaim(LetDuplicateGo, claim)
		}
	}
	return Decision{}
}
