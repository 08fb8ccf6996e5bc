package syncer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// planRelease decides once the upper volume has lost its claim, or was deleted without having one.
func (w *world) planRelease() decision {
	// A volume restored ahead of its claim looks Released too.
	restored := otherCluster(w.record.UpperCluster, w.upperCluster) || w.volumeRemade() || w.sawOrphaned
	if restored && !terminating(w.volume) && (w.lower != nil || !keeps(w.volume)) {
		d := w.firstOf(stateOrphan, w.syncDiskPolicy)
		if d.do != rest {
			return d
		}
		return d.warn(reasonOrphaned, "volume %s was restored without its claim %s/%s, and its disk is kept: restore the claim, or delete the volume",
			w.name, w.volume.Spec.ClaimRef.Namespace, w.volume.Spec.ClaimRef.Name)
	}
	if w.lower == nil && !w.diskOurs() && otherCluster(w.record.LowerCluster, w.lowerCluster) {
		return resting(stateLost).warn(reasonLost,
			"volume %s was made in another lower cluster: point %s at it or, if it is gone for good, remove the finalizer %s and delete the volume",
			w.name, w.Owner, volumeFinalizer)
	}

	keep := keeps(w.volume) || !w.released() || restored || w.lowerRetains()
	// Nothing below is given up on the word of a cache. The binder reads the claim live before it says Released, but a
	// claim of the same name may have been restored since.
	evidence := theUpperVolume
	if w.reserved() {
		evidence |= unlessDeleted(theUpperClaim, w.deletedClaim == w.volume.Spec.ClaimRef.UID)
	}
	if keep {
		if d := w.firstOf(stateReleasing, w.syncDiskPolicy, w.syncVolume); d.do != rest {
			return d
		}
	} else if w.diskOurs() && w.retainIsOurs() {
		return w.once(evidence, w.restore().in(stateReleasing))
	}

	switch {
	case w.lower != nil:
		return w.once(evidence, w.dropLowerClaim(keep))
	case keep && w.diskOurs() && !terminating(w.disk) && (!retained(w.disk) || !w.diskMarked()):
		return w.retain().in(stateReleasing)
	case keep && !terminating(w.volume):
		return w.planSpare()
	}
	// The phase lags behind a new claimRef, and the informer of claims may not have that claim yet.
	return w.once(evidence&theUpperClaim, w.removeVolume())
}

// planSpare looks after an upper volume that keeps a disk for some later claim.
func (w *world) planSpare() decision {
	switch {
	case w.diskOurs() && !w.diskReplaced(), w.record.Unprovisioned, w.lower != nil && w.record.LowerVolume.Name == "":
		return w.firstOf(stateRetained, w.syncDiskPolicy, w.syncVolume)
	case w.lower != nil || otherCluster(w.record.LowerCluster, w.lowerCluster):
	case w.record.LostInUse && w.reserved(), w.deletedDisk != "" && w.deletedDisk == w.record.LowerVolume.UID:
		return w.once(theLowerVolume, w.removeVolume())
	}
	return w.lost("the lower volume that " + w.name + " kept is gone, or is another claim's")
}

// removeVolume lets the upper volume go, once it is certain that the lower claim has.
func (w *world) removeVolume() decision {
	d := decision{do: deleteVolume, volume: w.volume, state: stateReleasing}
	if terminating(w.volume) {
		if !slices.Contains(w.volume.Finalizers, volumeFinalizer) {
			return resting(stateReleasing)
		}
		d.do = guardVolume
	}
	needed := unlessDeleted(theLowerClaim, w.deletedLowerClaim == w.record.LowerClaim.UID)
	if keeps(w.volume) || !w.dropped {
		// This is the last chance to make the disk safe, or to find that the lower cluster has kept it.
		needed |= theLowerVolume
	}
	return w.once(needed, d)
}

// dropLowerClaim takes the next step towards deleting the lower claim. The delete carries the claim's version, so it
// fails if the claim was bound after we looked.
func (w *world) dropLowerClaim(keep bool) decision {
	drop := decision{do: deleteLowerClaim, claim: w.lower.pvc, state: stateReleasing}
	bound, young := w.lower.Spec.VolumeName != "", w.lower.CreationTimestamp.Add(w.Patience).Sub(w.now)
	switch {
	case terminating(w.lower):
		return resting(stateReleasing)

	case !bound && young > 0 && young <= 2*w.Patience && classRetains(w.lowerClass) && !classWaits(w.lowerClass):
		// Its disk is probably being made, and would stay behind with no mark of ours. The upper bound is for a lower
		// cluster whose clock is ahead.
		return resting(stateReleasing).after(young)

	case w.diskOurs() && (keep && !retained(w.disk) || retained(w.disk) && !w.diskMarked()):
		// The mark lets a disk that stays be reported, should it be left without an upper volume.
		return w.retain().in(stateReleasing)

	case keep && w.record != nil && w.record.LowerVolume.Name == "" && (w.diskBound() || w.record.Unprovisioned == bound):
		// The lower claim is the only way to the disk, so the record must first name it, or say that there is none.
		note := patchVolume(updateVolume, w.volume, func(v *pv) {
			record := *w.record
			if record.Unprovisioned = !bound; w.diskBound() {
				record.LowerVolume = diskOf(w.disk)
			}
			mark(&v.ObjectMeta, w.Owner, record)
		}).in(stateReleasing)
		if !bound {
			return w.once(theLowerClaim, note) // The note allows an empty disk later, so a cache's word is not enough.
		}
		return note

	case bound && (keep || !w.diskOurs()):
		return w.once(theLowerVolume, drop)
	}
	return drop
}

// syncDiskPolicy passes Retain down as soon as it is set, so that the disk also survives a deletion below, and takes
// it back when the upper volume does.
func (w *world) syncDiskPolicy() decision {
	switch {
	case !w.diskOurs() || w.disk.Status.Phase == corev1.VolumePending:
		// The binder is about to write a pending volume, and its event will bring us back.
	case (keeps(w.volume) || w.diskCameLate()) && !retained(w.disk):
		return w.retain()
	case !keeps(w.volume) && w.retainIsOurs() && w.inUse() && w.diskBound() && !terminating(w.lower) &&
		!w.lower.record.Binding && w.lower.record.UpperClaim == idOf(w.claim):
		return w.once(theUpperVolume|theLowerClaim, w.restore())
	}
	return decision{}
}

// diskCameLate reports whether a lower claim that we gave up as having no disk got one on its way out.
func (w *world) diskCameLate() bool {
	return w.record.Unprovisioned && (w.lower == nil || terminating(w.lower))
}

func (w *world) diskMarked() bool {
	return w.diskRecord != nil && (w.disk.Spec.ClaimRef == nil || w.diskRecord.LowerClaim.is(w.disk.Spec.ClaimRef))
}

func (w *world) retain() decision {
	return patchVolume(retainDisk, w.disk, func(v *pv) {
		var claim claimID
		if ref := v.Spec.ClaimRef; ref != nil {
			claim = claimID{ref.Namespace, ref.Name, ref.UID}
		}
		w.markDisk(v, claim)
	})
}

// markDisk sets Retain, and notes the policy that this replaces.
func (w *world) markDisk(v *pv, claim claimID) {
	record := diskRecord{header: headerFor(v), LowerClaim: claim}
	if w.diskRecord != nil {
		record.FormerPolicy, record.Projected = w.diskRecord.FormerPolicy, w.diskRecord.Projected
	}
	if !retained(v) {
		record.FormerPolicy = v.Spec.PersistentVolumeReclaimPolicy
	}
	v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	mark(&v.ObjectMeta, w.Owner, record)
	metav1.SetMetaDataAnnotation(&v.ObjectMeta, annUpperVolume, w.name)
}

// restore undoes our Retain. If somebody else has undone it, the note still has to go, or we would take their next
// Retain for ours.
func (w *world) restore() decision {
	return patchVolume(restoreDisk, w.disk, func(v *pv) {
		if retained(v) {
			v.Spec.PersistentVolumeReclaimPolicy = w.diskRecord.FormerPolicy
		}
		unmark(&v.ObjectMeta)
	})
}
