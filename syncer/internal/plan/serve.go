package plan

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planServing keeps the four objects in step while the upper volume has a claim.
func planServing(w *World) Decision {
	switch lower := w.Lower; {
	case lower.Spec.VolumeName == "" && w.diskOurs() && lower.ID().Is(w.Disk.Spec.ClaimRef):
		return Resting(Pending) // The binder is about to bind the two again, after a restore.
	case lower.Spec.VolumeName == "":
		return lost(w, "lower volume "+w.Record.LowerVolume.Name+" is gone, and its claim is Pending again")
	case w.Disk == nil:
		return lost(w, "lower volume "+lower.Spec.VolumeName+" was deleted")
	case w.DiskReplaced() || !w.diskOurs():
		return lost(w, "lower volume "+w.Disk.Name+" is now another disk, or another claim's")
	case !w.DiskBound() && w.mayProtect():
		return Reserve(w)
	}
	s := Bound
	if w.Claim.Status.Phase != corev1.ClaimBound || w.Lower.Record.Binding {
		s = Pending
	}
	return FirstOf(w, s, syncDiskPolicy, syncVolume, SyncMetadata, syncRequest, syncAttributeClass, syncStatus, warnOfDeletion, warnOfSharing)
}

// planClaimRestored gives the volume its claim's new UID. Left alone, the binder calls the claim Lost.
func planClaimRestored(w *World) Decision {
	return PatchVolume(RepairClaimRef, w.Volume, func(v *pv) { v.Spec.ClaimRef = record.IDOf(w.Claim).Ref() }).In(Pending)
}

// planDeletedUnbound lets a volume go that the binder passes over, so that the same lower claim is published again.
func planDeletedUnbound(w *World) Decision {
	if d := syncDiskPolicy(w); d.Step != NoStep {
		return d.In(Pending)
	}
	if w.diskOurs() && w.mayProtect() && record.Retained(w.Disk) && !w.diskMarked() {
		return Retain(w).In(Pending) // Should the lower claim go too, only the mark leads to the disk.
	}
	return unprotectVolume(w).In(Pending)
}

// planLowerDeleted retains the disk of a lower claim that is deleted while it is needed, and lets the claim go, so
// that planRebind can make it again.
func planLowerDeleted(w *World) Decision {
	if d := FirstOf(w, Pending, syncDiskPolicy, syncVolume); d.Step != NoStep {
		return d
	}
	lower := w.Lower.ID().ObjectName()
	if w.Lower.protected() && w.DiskBound() && record.Terminating(w.Disk) {
		if !record.Retained(w.Disk) {
			return Retain(w).In(Pending)
		}
		return Resting(Pending).Warn(ReasonDeletedBelow,
			"lower claim %s and volume %s are both being deleted, and the disk is retained: save that volume's manifest, remove the claim's finalizer %s, and create the volume again",
			lower, w.Disk.Name, record.ClaimFinalizer)
	}
	switch d := dropLowerClaim(w, true).In(Pending); {
	case d.Step != NoStep || d.Notice != (Notice{}) || !w.madeForThisName() || w.Record.UpperClaimUID != w.Claim.UID:
		return d // With another claim, the deletion was our own.
	case w.Lower.protected() || w.DiskBound() && record.Retained(w.Disk):
		return d.Warn(ReasonDeletedBelow, "lower claim %s is being deleted: its disk is kept, and the claim is made again once no lower pod uses it", lower)
	default:
		return d.Warn(ReasonDeletedBelow, "lower claim %s is being deleted: to keep the disk, set volume %s to Retain now", lower, w.Name)
	}
}

// WouldInherit reports whether the lower claim is in the midst of a change that an earlier upper claim asked for, and
// the present one does not. Such a request cannot always be taken back.
func (w *World) WouldInherit() bool {
	lower := w.Lower
	if lower.Record.UpperClaim.UID == w.Claim.UID || lower.Status.Phase != corev1.ClaimBound || !w.DiskBound() || w.DiskReplaced() || w.Shared() {
		return false
	}
	request := lower.Spec.Resources.Requests.Storage()
	resizing := request.Cmp(*lower.Status.Capacity.Storage()) > 0 && !request.Equal(*w.Claim.Spec.Resources.Requests.Storage())
	modifying := record.AttributeClassOf(&lower.Spec) != ptr.Deref(lower.Status.CurrentVolumeAttributesClassName, "") &&
		lower.Record.Sent.AttributeClass != record.AttributeClassOf(&w.Claim.Spec)
	return resizing || modifying
}

// planReassigned frees the disk for a claim that needs a lower claim of its own: under another name, perhaps in
// another namespace, or without its predecessor's requests.
func planReassigned(w *World) Decision {
	if w.Shared() {
		return Resting(Pending).Warn(ReasonUnservable, "upper cluster %s holds the disk for claim %s: give this claim that name, or drop that holder if its cluster is gone for good",
			w.otherHolders(), w.Lower.Record.UpperClaim.ObjectName())
	}
	return dropLowerClaim(w, true)
}

func warnOfDeletion(w *World) Decision {
	if !w.DiskBound() || !record.Terminating(w.Disk) {
		return Decision{}
	}
	return Decision{}.Warn(ReasonDeletedBelow, "lower volume %s is being deleted, and will go when this claim does: copy the data off it", w.Disk.Name)
}
