package syncer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// planPublished decides while the upper volume is ours.
func (w *world) planPublished() decision {
	d := w.firstOf(stateUnknown, w.withdrawStray)
	if d.do != rest {
		return d
	}
	return w.planRecorded().after(d.recheck)
}

// planRecorded decides about the lower claim and the disk that the upper volume records.
func (w *world) planRecorded() decision {
	guarded := slices.Contains(w.volume.Finalizers, volumeFinalizer)
	switch {
	case !guarded && !terminating(w.volume):
		return decision{do: guardVolume, volume: w.volume, state: statePending}

	case w.restoredClaim():
		// Left alone, the binder calls the claim Lost and the volume Released.
		repair := patchVolume(updateVolume, w.volume, func(v *pv) { v.Spec.ClaimRef = idOf(w.claim).ref() })
		return w.once(theUpperClaim, repair.in(statePending))

	case w.inUse() && terminating(w.volume) && w.claim.Spec.VolumeName == "" && w.volume.Status.Phase != corev1.VolumeBound && guarded:
		// The binder passes over a terminating volume. Let it go, and publish the same lower claim again.
		if d := w.syncDiskPolicy(); d.do != rest {
			return d.in(statePending)
		}
		if w.diskOurs() && retained(w.disk) && !w.diskMarked() {
			return w.retain().in(statePending) // Should the lower claim go too, only the mark leads to the disk.
		}
		return w.once(theUpperClaim|theLowerVolume, decision{do: guardVolume, volume: w.volume, state: statePending})

	case w.inUse():
		return w.planInUse()

	case w.released(), terminating(w.volume) && !w.reserved():
		return w.planRelease()

	case w.reserved():
		return w.firstOf(stateReleasing, w.syncDiskPolicy, w.syncVolume) // The binder has yet to say Released.
	}
	return w.planSpare()
}

// restoredClaim reports whether the claim and the volume name each other but for the UID. Once the lower claim has
// been given up, binding the volume again is for an administrator to allow, as with any released volume.
func (w *world) restoredClaim() bool {
	if w.claim == nil || w.claim.Spec.VolumeName != w.name || w.inUse() || terminating(w.volume) {
		return false
	}
	if !w.reserved() {
		// The binder fills in a missing UID itself, but not for a claim that says it is bound already.
		return w.claim.Annotations[volumehelper.AnnBindCompleted] != ""
	}
	return w.lower != nil && !terminating(w.lower) && w.lower.record.UpperClaim.name() == idOf(w.claim).name()
}

// planInUse keeps the four objects in step while the upper volume has a claim.
func (w *world) planInUse() decision {
	lower := w.lower
	switch {
	case lower == nil:
		return w.planRebind()

	case terminating(lower):
		d := w.firstOf(statePending, w.syncDiskPolicy, w.syncVolume)
		if d.do != rest || lower.record.UpperClaim.name() != idOf(w.claim).name() || w.record.UpperClaimUID != w.claim.UID {
			return d
		}
		return d.warn(reasonDeletedBelow, "lower claim %s is being deleted: to keep the disk, set volume %s to Retain now",
			idOf(lower.pvc).name(), w.name)

	case lower.record.UpperClaim.name() != idOf(w.claim).name():
		// The volume was given to another claim, whose pods need the disk under another name, perhaps in another namespace.
		return w.once(theUpperClaim|theUpperVolume, w.dropLowerClaim(true))

	case lower.Spec.VolumeName == "":
		// The lower cluster waits for a pod.

	case w.disk == nil && w.record.LowerVolume.Name == "" && lower.Status.Phase != corev1.ClaimLost:
		return resting(statePending) // The informer of volumes is behind that of claims.

	case w.disk == nil:
		return w.lost("lower volume " + lower.Spec.VolumeName + " was deleted")

	case w.diskReplaced() || !w.diskOurs():
		return w.lost("lower volume " + w.disk.Name + " is now another disk, or another claim's")

	case !w.diskBound():
		return w.once(theLowerVolume, w.reserve())
	}

	s := stateBound
	if w.claim.Status.Phase != corev1.ClaimBound || lower.record.Binding {
		s = statePending
	}
	return w.firstOf(s, w.syncDiskPolicy, w.syncVolume,
		w.syncMetadata, w.syncRequest, w.syncAttributeClass, w.syncStatus, w.warnOfDeletion)
}

// planRebind gives the claim its disk back after the lower claim has gone.
func (w *world) planRebind() decision {
	var d decision
	switch {
	case w.record.Unprovisioned && (!w.diskOurs() || !retained(w.disk) || terminating(w.disk)):
		// A disk that came too late to be kept was never used.
		d = w.createLower(w.newLowerClaim)
	case !w.diskOurs() || terminating(w.disk):
		return w.lost("lower claim " + w.record.LowerClaim.name().String() + " was deleted, and its disk was not kept")
	case !retained(w.disk) && keeps(w.volume):
		return w.retain().in(statePending)
	case !retained(w.disk):
		return w.lost("lower claim " + w.record.LowerClaim.name().String() + " was deleted, and its disk was not kept")
	case w.disk.Status.Phase == corev1.VolumeBound:
		// Usually the binder has yet to see the claim go, or we have yet to see it come.
		return w.waiting("lower volume %s is still bound to %s, which is gone or has lost our marks: if it exists, restore its label %s and its annotations",
			w.disk.Name, w.record.LowerClaim.name(), labelOwner)
	case w.record.LowerVolume.Name == "":
		return w.syncVolume().in(statePending)
	default:
		d = w.createLower(w.newReboundClaim)
	}
	switch {
	case terminating(w.claim) || w.claim.Spec.VolumeName == "":
		return resting(statePending)
	case !w.ServeNamespace(w.claim.Namespace):
		return resting(statePending).warn(reasonUnservable, "%q does not serve namespace %s: bind volume %s in another", w.Owner, w.claim.Namespace, w.name)
	case d.do == createLowerClaim && w.record.UpperClaimUID == w.claim.UID:
		d = d.warn(reasonDeletedBelow, "lower claim %s was deleted, and is made again for the disk that was kept", w.record.LowerClaim.name())
	}
	return w.once(theUpperClaim|theLowerClaim, d)
}

// reserve points the disk at the lower claim that was made for it. The claim comes first so that the reference has a
// UID: by name alone, any claim of that name could take the disk.
func (w *world) reserve() decision {
	return patchVolume(reserveDisk, w.disk, func(v *pv) {
		v.Spec.ClaimRef = idOf(w.lower.pvc).ref()
		w.markDisk(v, idOf(w.lower.pvc))
	}).in(statePending)
}

// lost marks the upper volume, after a live look. The mark comes off again if the disk turns up.
func (w *world) lost(why string) decision {
	way := "restore the lower volume, or delete this claim and start again"
	if otherCluster(w.record.LowerCluster, w.lowerCluster) {
		why = "volume " + w.name + " was made in another lower cluster, and this one does not have its disk"
		way = "point " + w.Owner + " at the right cluster"
	}
	if w.volume.Annotations[annLost] != "" && (w.record.LostInUse || !w.inUse()) {
		return resting(stateLost)
	}
	d := patchVolume(updateVolume, w.volume, func(v *pv) {
		record := *w.record
		record.LostInUse = w.inUse()
		mark(&v.ObjectMeta, w.Owner, record)
		metav1.SetMetaDataAnnotation(&v.ObjectMeta, annLost, why)
	})
	return w.once(theLowerClaim|theLowerVolume, d.in(stateLost).warn(reasonLost, "%s: no empty disk is put in its place; %s", why, way))
}

func (w *world) warnOfDeletion() decision {
	if !w.diskBound() || !terminating(w.disk) {
		return decision{}
	}
	return decision{}.warn(reasonDeletedBelow, "lower volume %s is being deleted, and will go when this claim does: copy the data off it", w.disk.Name)
}
