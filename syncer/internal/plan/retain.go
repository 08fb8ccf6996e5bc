package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// syncDiskPolicy passes Retain down as soon as it is set, so that the disk also survives a deletion below, and takes
// it back when the upper volume does.
func syncDiskPolicy(w *World) Decision {
	// The binder is about to write a pending volume, and its event will bring us back.
	if !w.diskOurs() || !w.mayProtect() || w.Disk.Status.Phase == corev1.VolumePending {
		return Decision{}
	}
	retainDue := record.Keeps(w.Volume) && !record.Retained(w.Disk)
	undoDue := !record.Keeps(w.Volume) && w.retainIsOurs() && w.settled()
	// Storing the holders also makes the other holder's request to undo the Retain fail, should one be on its way.
	sharedAndMarked := w.Shared() && w.Lower != nil && w.DiskRecord != nil && record.Retained(w.Disk)
	switch {
	case retainDue, sharedAndMarked && !slices.Equal(w.DiskRecord.Holders, w.Holders()):
		return Retain(w)
	case undoDue:
		return undoRetain(w)
	}
	return Decision{}
}

// settled reports whether the disk is bound for the claim of its only holder, so that nothing but the policy of that
// volume calls for Retain. The phase counts, since Released and Delete are all that a provisioner looks for.
func (w *World) settled() bool {
	// The mark may be an earlier lower claim's: a person, or the next syncer of a chain, can bind the disk before we do.
	leaving := w.DiskRecord.Leaving && w.diskMarked()
	bound := w.DiskBound() && w.Disk.Status.Phase == corev1.VolumeBound && !w.Lower.Record.Binding
	return bound && !leaving && !w.lowerDeleted() && w.InUse() && w.sameClaim() && w.IsHolder() && !w.Shared()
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
	return Edit(RetainDisk, w.Disk, func(v *pv) { markDisk(w, v, w.claimOfDisk()) })
}

// diskRecordFor is the disk's record, brought up to date with what must outlast its lower claim.
func (w *World) diskRecordFor(claim record.ClaimID) record.Disk {
	stored := ptr.Deref(w.DiskRecord, record.Disk{})
	stored.Leaving = stored.Leaving && stored.LowerClaim == claim
	stored.UpperVolume, stored.LowerClaim = w.Name, claim
	if w.Lower != nil {
		stored.Holders, stored.Dropped = w.Lower.Record.Holders, ""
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

// undoRetain undoes our Retain. If somebody else has undone it, the note still has to go, or we would take their next
// Retain for ours.
func undoRetain(w *World) Decision {
	return Edit(RestoreDiskPolicy, w.Disk, func(v *pv) {
		if record.Retained(v) {
			v.Spec.PersistentVolumeReclaimPolicy = w.DiskRecord.FormerPolicy
		}
		record.UnmarkDisk(&v.ObjectMeta)
	})
}

// reserve points the disk at the lower claim that was made for it. The claim comes first so that the reference has a
// UID: by name alone, any claim of that name could take the disk.
func reserve(w *World) Decision {
	return Edit(ReserveDisk, w.Disk, func(v *pv) {
		v.Spec.ClaimRef = w.Lower.ID().Ref()
		markDisk(w, v, w.Lower.ID())
	}).In(Pending)
}
