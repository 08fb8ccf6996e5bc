package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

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

// withdraw deletes a lower claim that has no disk. The provisioner deletes a disk that it finishes afterwards, unless its
// class retains. Under Retain that disk has to stay, and to be found: some drivers give a claim an earlier one's directory.
func withdraw(w *World) Decision {
	if w.diskUnderWay() && (w.Lower.Record.Retain || classRetains(w.LowerClass)) {
		return awaitDiskToKeep(w)
	}
	return dropLowerClaim(w, false)
}

// withdrawFromClaim is withdraw while the upper claim exists. No disk of it is destroyed, so one that is under way is finished.
func withdrawFromClaim(w *World) Decision {
	if w.diskUnderWay() && w.Claim != nil && record.IDOf(w.Claim) == w.Lower.Record.UpperClaim {
		return awaitDiskToKeep(w)
	}
	return withdraw(w)
}

// withdrawAfterALook is withdraw for a reason that lies in other lower claims, which it therefore reads live.
func withdrawAfterALook(w *World) Decision {
	d := withdraw(w)
	if d.Step == DestroyLowerClaim {
		d.Step = DeleteLowerClaim
	}
	return d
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
	return Orphan(w)
}

// deletedWhileProvisioning reports whether the absence of the claim is all that a provisioner would need to know.
func (w *World) deletedWhileProvisioning() bool {
	stored := &w.Lower.Record
	// A record without a class comes from a release that reported such a claim as an orphan, and promised to keep it.
	if !stored.NeverHeld() || stored.Class == nil || w.Shared() {
		return false
	}
	clusterIsEmpty := w.UpperClass == nil && *stored.Class != ""
	offered := w.Lower.Annotations[record.AnnOffer] != ""
	return !clusterIsEmpty && !offered && !w.wantedAbove()
}

// planClaimGone finishes a claim that was deleted while its disk was being made, as a provisioner does. The volume is made
// for that claim's UID, the binder releases it, and its policy decides about the disk.
func planClaimGone(w *World) Decision {
	stored := &w.Lower.Record
	switch {
	case !w.deletedWhileProvisioning():
		return Orphan(w)
	case w.hasNoDisk():
		return withdraw(w)
	case !w.DiskBound():
		return Orphan(w)
	case w.lowerHasSource() && !w.DiskMadeForClaim():
		return dropLowerClaim(w, true) // It is somebody else's, and gets no upper volume.
	}
	finished := *w
	finished.Claim = &pvc{
		ObjectMeta: metav1.ObjectMeta{Namespace: stored.UpperClaim.Namespace, Name: stored.UpperClaim.Name, UID: stored.UpperClaim.UID},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: w.Lower.Spec.AccessModes, VolumeMode: w.Lower.Spec.VolumeMode, StorageClassName: stored.Class},
	}
	volume := newUpperVolume(&finished)
	if !w.DiskMadeForClaim() {
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain // It had data before the claim came.
	}
	return Decision{Step: RecreateUpperVolume, Volume: volume, State: Releasing}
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
	return Orphan(w)
}

// planWithdrawing lets a deleted lower claim go that no upper volume of ours needs. Its disk follows its policy,
// unless something upstairs may still want it.
func planWithdrawing(w *World) Decision {
	return letGoUnheld(w, w.Lower.Record.Retain || w.wantedAbove())
}

// letGoUnheld takes the next step towards taking our finalizer off a lower claim that has no upper volume here.
func letGoUnheld(w *World, wanted bool) Decision {
	if w.Shared() && w.Lower.protected() {
		return Resting(Releasing).Warn(ReasonShared,
			"lower claim %s is being deleted, and waits for upper cluster %s: run its syncer, or drop that holder if the cluster is gone for good",
			w.Lower.ID().ObjectName(), w.otherHolders())
	}
	strangers := w.Lower.Record.NeverHeld() && w.DiskBound() && !w.DiskMadeForClaim()
	return dropLowerClaim(w, wanted || strangers)
}

// planStrays withdraws a stray that has no disk, and lets one go that has been deleted. Any other
// may be the recorded claim restored from a backup, and stays as an orphan.
func planStrays(w *World) Decision {
	for _, s := range w.Strays {
		alone := *w
		alone.Volume, alone.Record, alone.DiskComing = nil, nil, s.DiskComing
		alone.Lower, alone.LowerClass, alone.Disk, alone.DiskRecord = s.LowerClaim, s.Class, s.Disk, s.DiskRecord
		var d Decision
		switch {
		case s.Spec.VolumeName == "" && w.Disk != nil && s.ID().Is(w.Disk.Spec.ClaimRef), awaitsDiskOf(s.LowerClaim, w.Record):
			// It has a disk after all, which the binder is about to show.
		case record.Terminating(s):
			d = letGoUnheld(&alone, true)
		case w.Record != nil && alone.hasNoDisk() && !s.Record.Old():
			d = withdrawAfterALook(&alone)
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
