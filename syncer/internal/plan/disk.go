package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// DiskBound reports whether the lower claim and the disk name each other.
func (w *World) DiskBound() bool {
	return w.Lower != nil && w.Disk != nil && w.Lower.Spec.VolumeName == w.Disk.Name && w.Lower.ID().Is(w.Disk.Spec.ClaimRef)
}

// DiskReplaced reports whether the volume of the recorded name is not the recorded disk.
func (w *World) DiskReplaced() bool {
	return w.Record != nil && w.Record.LowerVolume.Name != "" && !w.Record.LowerVolume.Is(w.Disk)
}

// diskOurs reports whether the disk is bound to our lower claim, or has had no other claim since it last was.
func (w *World) diskOurs() bool {
	switch {
	case w.DiskBound():
		return true
	case w.Disk == nil || w.Record == nil || w.DiskReplaced(), w.DiskTaken, w.Record.WrongDisk, w.Unmarked != nil:
		return false
	case w.Record.Offered && w.DiskRecord == nil:
		return false // The offered claim has gone before we marked it, and its consent with it.
	}
	ref, last := w.Disk.Spec.ClaimRef, w.Record.LowerClaim
	if last.Is(ref) || w.DiskRecord != nil && w.DiskRecord.LowerClaim.Is(ref) {
		return true
	}
	// Somebody has cleared the claimRef or its UID, so it no longer says who used the disk last. It is not ours if it
	// may have been scrubbed, was made again without our mark, has another's mark, or was seen with another claim.
	remade := w.Record.LowerVolume.UID != w.Disk.UID
	if !record.Retained(w.Disk) || w.DiskRecord == nil && (remade || record.DiskOwnerOf(w.Disk) != "") || w.Volume.Annotations[record.AnnLost] != "" {
		return false
	}
	return ref == nil || ref.UID == "" && cache.NewObjectName(ref.Namespace, ref.Name) == last.ObjectName()
}

// retainIsOurs reports whether the disk has a note from us of the policy to go back to.
func (w *World) retainIsOurs() bool { return w.DiskRecord != nil && w.DiskRecord.FormerPolicy != "" }

// lowerRetains reports whether the lower cluster itself says Retain.
func (w *World) lowerRetains() bool {
	return w.diskOurs() && record.Retained(w.Disk) && !w.retainIsOurs()
}

// syncDiskPolicy passes Retain down as soon as it is set, so that the disk also survives a deletion below, and takes
// it back when the upper volume does.
func syncDiskPolicy(w *World) Decision {
	switch {
	case !w.diskOurs() || !w.mayProtect() || w.Disk.Status.Phase == corev1.VolumePending:
		// The binder is about to write a pending volume, and its event will bring us back.
	case record.Keeps(w.Volume) && !record.Retained(w.Disk):
		return Retain(w)
	case !record.Keeps(w.Volume) && w.retainIsOurs() && w.settled():
		return restore(w)
	case w.Shared() && w.Lower != nil && w.DiskRecord != nil && record.Retained(w.Disk) && !slices.Equal(w.DiskRecord.Holders, w.Holders()):
		return Retain(w) // This also makes the other holder's request to undo the Retain fail, should one be on its way.
	}
	return Decision{}
}

// settled reports whether the disk is bound for the claim of its only holder, so that nothing but the policy of that
// volume calls for Retain. The phase counts, since Released and Delete are all that a provisioner looks for.
func (w *World) settled() bool {
	// The mark may be an earlier lower claim's: a person, or the next syncer of a chain, can bind the disk before we do.
	leaving := w.DiskRecord.Leaving && w.diskMarked()
	return w.InUse() && w.DiskBound() && w.Disk.Status.Phase == corev1.VolumeBound && !record.Terminating(w.Lower) && !leaving && !w.Lower.Record.Binding &&
		w.Lower.Record.UpperClaim == record.IDOf(w.Claim) && w.Holds() && !w.Shared()
}

func (w *World) diskMarked() bool {
	return w.DiskRecord != nil && (w.Disk.Spec.ClaimRef == nil || w.DiskRecord.LowerClaim.Is(w.Disk.Spec.ClaimRef))
}

// claimOfDisk returns the claim that the disk names, if any.
func (w *World) claimOfDisk() record.ClaimID {
	if ref := w.Disk.Spec.ClaimRef; ref != nil {
		return record.ClaimID{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}
	}
	return record.ClaimID{}
}

// Retain sets the disk to Retain, with our mark.
func Retain(w *World) Decision {
	return PatchVolume(RetainDisk, w.Disk, func(v *pv) { markDisk(w, v, w.claimOfDisk()) })
}

// diskRecordFor is the disk's record, brought up to date with what must outlast its lower claim.
func (w *World) diskRecordFor(claim record.ClaimID) record.Disk {
	stored := ptr.Deref(w.DiskRecord, record.Disk{})
	stored.Leaving = stored.Leaving && stored.LowerClaim == claim
	stored.UpperVolume, stored.LowerClaim = w.Name, claim
	if w.Lower != nil {
		stored.Holders = w.Lower.Record.Holders
		// A stale cache may show a deleted claim whose successor has the disk, and is not leaving.
		if record.Terminating(w.Lower) && (claim.UID == "" || claim == w.Lower.ID()) {
			stored.Leaving = true
		}
	}
	return stored
}

// markDisk sets Retain, and notes the policy that this replaces.
func markDisk(w *World, v *pv, claim record.ClaimID) {
	stored := w.diskRecordFor(claim)
	if !record.Retained(v) {
		stored.FormerPolicy = v.Spec.PersistentVolumeReclaimPolicy
	}
	v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	stored.Mark(&v.ObjectMeta, w.Owner)
}

// restore undoes our Retain. If somebody else has undone it, the note still has to go, or we would take their next
// Retain for ours.
func restore(w *World) Decision {
	return PatchVolume(RestoreDiskPolicy, w.Disk, func(v *pv) {
		if record.Retained(v) {
			v.Spec.PersistentVolumeReclaimPolicy = w.DiskRecord.FormerPolicy
		}
		record.UnmarkDisk(&v.ObjectMeta)
	})
}

// Reserve points the disk at the lower claim that was made for it. The claim comes first so that the reference has a
// UID: by name alone, any claim of that name could take the disk.
func Reserve(w *World) Decision {
	return PatchVolume(ReserveDisk, w.Disk, func(v *pv) {
		v.Spec.ClaimRef = w.Lower.ID().Ref()
		markDisk(w, v, w.Lower.ID())
	}).In(Pending)
}

// DiskMadeForClaim reports whether a provisioner made the bound disk for the lower claim. Any other was free, or was reserved
// for the claim's name, and may hold somebody's data. A volume's name shows nothing: some provisioners choose their own.
func (w *World) DiskMadeForClaim() bool {
	provisioned := w.Disk.Annotations[volumehelper.AnnDynamicallyProvisioned] != ""
	matched := w.Disk.Annotations[volumehelper.AnnBoundByController] != ""
	return provisioned && !matched && !w.Disk.CreationTimestamp.Before(&w.Lower.CreationTimestamp)
}

// diskUnderWay reports whether a provisioner is at work on the lower claim, and has not said that it fails.
func (w *World) diskUnderWay() bool {
	lower, class := w.Lower.PersistentVolumeClaim, w.LowerClass
	provisionable := class != nil && class.Provisioner != volumehelper.NotSupportedProvisioner && lower.Spec.Selector == nil
	begun := !ClassWaits(class) || SelectedNode(lower) != ""
	return lower.Spec.VolumeName == "" && provisionable && begun && !w.Failing && w.Source.State == Intact
}
