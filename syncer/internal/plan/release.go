package plan

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// release decides once the upper volume has lost its claim, or was deleted without having one.
func release(w *World) Decision {
	keep := record.Keeps(w.Volume) || !w.released() || w.lowerRetains() || w.Record.WrongDisk && w.DiskBound()
	switch {
	case w.wrongLowerCluster():
		return warnOfWrongCluster(w)
	case w.firstVolume() && !w.Record.GivenToPod:
		return setHolders(w, RecordFirstHolder, RecordDiskHolder, w.Holders().With(w.asHolder())).In(Releasing)
	case w.Lower != nil && w.becomesHolderWithoutClaim():
		return AddHolder(w).In(Releasing)
	case w.Shared():
		return releaseShared(w, keep)
	case keep && (w.Lower == nil || w.volumeIsHolder()):
		return releaseKeeping(w)
	case !keep && w.mayDestroy():
		return releaseDestroying(w)
	}
	return releaseUnproven(w)
}

// mayDestroy reports whether a volume that is Released with policy Delete has the proof that it needs.
func (w *World) mayDestroy() bool {
	nothingToDestroy := w.Lower == nil && (!w.diskOurs() || !w.retainIsOurs())
	// The proof is for the recorded disk, and not for one that has taken its place.
	otherDisk := w.DiskBound() && w.diskReplaced()
	return nothingToDestroy || w.IsHolder() && !otherDisk
}

// releaseDestroying is for the only holder, Released with policy Delete, or for a volume that has nothing left below.
func releaseDestroying(w *World) Decision {
	// A disk that is not Bound would go at once, while its lower claim could still take on another holder.
	boundOrAlone := w.Lower == nil || w.DiskBound() && w.Disk.Status.Phase == corev1.VolumeBound
	switch {
	case w.diskOurs() && w.retainIsOurs() && boundOrAlone:
		return undoRetain(w).In(Releasing)
	case w.diskRemoved() && !record.Terminating(w.Volume):
		return Edit(RecordDiskFate, w.Volume, func(v *pv) { v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain }).
			In(Releasing).Tell(ReasonRetained, "volume %s is set to Retain because only its record leads to the data of its deleted lower volume", w.Name)
	case w.Lower != nil:
		return dropLowerClaim(w, false)
	case w.diskOurs() && !record.Retained(w.Disk):
		return awaitDiskDeletion(w)
	}
	return removeVolume(w)
}

// awaitDiskDeletion keeps the upper volume until the lower one has gone, as the sign of a disk that may be left.
func awaitDiskDeletion(w *World) Decision {
	if left := w.timeLeft(w.Waits.Driver); left > 0 && w.Disk.Status.Phase != corev1.VolumeFailed {
		return Resting(Releasing).After(left)
	}
	d := Resting(Releasing)
	if record.Terminating(w.Volume) {
		d = removeVolume(w)
	}
	return d.Warn(ReasonDiskNotDeleted, "lower volume %s should have been deleted with its claim, and is still there: %s",
		w.Disk.Name, cmp.Or(w.Disk.Status.Message, "see its Events in the lower cluster"))
}

// releaseKeeping gives up the lower claim, and keeps the disk.
func releaseKeeping(w *World) Decision {
	switch d := firstOf(w, Releasing, syncDiskPolicy, syncVolume); {
	case d.Step != NoStep:
		return d
	case w.Lower != nil:
		return dropLowerClaim(w, true)
	case w.diskOurs() && !record.Terminating(w.Disk) && (!record.Retained(w.Disk) || !w.diskMarked()):
		return Retain(w).In(Releasing)
	case !record.Terminating(w.Volume):
		return keepSpare(w)
	}
	return removeVolume(w)
}

// releaseUnproven is for a volume that is not on record as the holder. It may have been restored ahead of its claim,
// which looks the same as Released. So nothing below is given up, even if the volume is deleted.
func releaseUnproven(w *World) Decision {
	switch d := firstOf(w, Orphaned, syncDiskPolicy); {
	case d.Step != NoStep:
		return d
	case w.Lower != nil && record.Terminating(w.Lower):
		return dropLowerClaim(w, true)
	case record.Terminating(w.Volume):
		return removeVolume(w)
	}
	return keepForClaim(w)
}

func keepForClaim(w *World) Decision {
	return Resting(Orphaned).Warn(ReasonOrphaned,
		"volume %s is not the recorded holder of its disk, as if restored without its claim %s/%s, and the disk is kept: "+
			"restore the claim, or delete the volume, which leaves the disk as an orphan",
		w.Name, w.Volume.Spec.ClaimRef.Namespace, w.Volume.Spec.ClaimRef.Name)
}

// releaseShared only takes this cluster off the holders. It deletes the volume first: off the record, the volume would
// be held as a restored one. A volume that keeps the disk stays a holder until it is deleted.
func releaseShared(w *World, keep bool) Decision {
	standsForDisk := keep && (w.Listed() || w.Lower == nil)
	if standsForDisk {
		if d := firstOf(w, Releasing, syncDiskPolicy, syncVolume); d.Step != NoStep {
			return d
		}
	}
	switch deleted := record.Terminating(w.Volume); {
	case deleted && !w.Listed(), !deleted && !keep && w.IsHolder():
		return removeVolume(w)
	case deleted && keep && w.diskOurs() && (w.retainIsOurs() || !record.Retained(w.Disk)):
		// Retain wins. Without the note of the former policy, the holder that stays cannot undo it.
		return Edit(KeepDisk, w.Disk, func(v *pv) {
			v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			stored := w.diskRecordFor(w.claimOfDisk())
			stored.FormerPolicy = ""
			stored.Mark(&v.ObjectMeta, w.Owner)
		}).In(Releasing)
	case deleted:
		return leave(w)
	case w.Listed() && w.Lower != nil && record.Terminating(w.Lower):
		return dropLowerClaim(w, true)
	case standsForDisk:
		return Resting(Retained)
	}
	return keepForClaim(w)
}

// keepSpare looks after an upper volume that keeps a disk for some later claim.
func keepSpare(w *World) Decision {
	switch {
	case w.wrongLowerCluster():
		return warnOfWrongCluster(w)
	case w.Lower != nil && record.Terminating(w.Lower) && w.Lower.protected():
		if d := firstOf(w, Retained, syncDiskPolicy, syncVolume); d.Step != NoStep {
			return d
		}
		return dropLowerClaim(w, true)
	case w.diskOurs() && !w.diskReplaced():
		return firstOf(w, Retained, syncDiskPolicy, syncVolume)
	case w.lowerServesAnother():
		return lost(w, servesAnother(w))
	}
	// The volume stays. Deleting a retained lower volume leaves its data, and only this record then has the handle.
	return lost(w, "the lower volume that "+w.Name+" kept is gone, or is another claim's")
}

// removeVolume lets the upper volume go. Its live reads are the last chance to find a lower claim, or a disk to keep.
func removeVolume(w *World) Decision {
	if !record.Terminating(w.Volume) {
		return Decision{Step: DeleteUpperVolume, Object: w.Volume, State: Releasing}
	}
	return setVolumeFinalizer(w, UnprotectUpperVolume).In(Releasing)
}
