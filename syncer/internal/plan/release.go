package plan

import "github.com/tandem/tandem/syncer/internal/record"

// planRelease decides once the upper volume has lost its claim, or was deleted without having one.
func planRelease(w *World) Decision {
	// A volume restored ahead of its claim looks Released too.
	restored := record.OtherCluster(w.Record.UpperCluster, w.UpperCluster) || w.volumeRemade() || w.SawOrphaned
	if restored && !record.Terminating(w.Volume) && (w.Lower != nil || !record.Keeps(w.Volume)) {
		d := FirstOf(w, Orphaned, syncDiskPolicy)
		if d.Step != NoStep {
			return d
		}
		return d.Warn(ReasonOrphaned, "volume %s was restored without its claim %s/%s, and its disk is kept: restore the claim, or delete the volume",
			w.Name, w.Volume.Spec.ClaimRef.Namespace, w.Volume.Spec.ClaimRef.Name)
	}
	if w.Lower == nil && !w.diskOurs() && record.OtherCluster(w.Record.LowerCluster, w.LowerCluster) {
		return Resting(Lost).Warn(ReasonLost,
			"volume %s was made in another lower cluster: point %s at it or, if it is gone for good, remove the finalizer %s and delete the volume",
			w.Name, w.Owner, record.VolumeFinalizer)
	}

	keep := record.Keeps(w.Volume) || !w.released() || restored || w.lowerRetains()
	if keep {
		if d := FirstOf(w, Releasing, syncDiskPolicy, syncVolume); d.Step != NoStep {
			return d
		}
	} else if w.diskOurs() && w.retainIsOurs() {
		return restore(w).In(Releasing)
	}

	switch {
	case w.Lower != nil:
		return dropLowerClaim(w, keep)
	case keep && w.diskOurs() && !record.Terminating(w.Disk) && (!record.Retained(w.Disk) || !w.diskMarked()):
		return Retain(w).In(Releasing)
	case keep && !record.Terminating(w.Volume):
		return planSpare(w)
	}
	return removeVolume(w)
}

// planSpare looks after an upper volume that keeps a disk for some later claim.
func planSpare(w *World) Decision {
	switch {
	case w.diskOurs() && !w.DiskReplaced(), w.Record.Unprovisioned, w.Lower != nil && w.Record.LowerVolume.Name == "":
		return FirstOf(w, Retained, syncDiskPolicy, syncVolume)
	case w.Lower != nil || record.OtherCluster(w.Record.LowerCluster, w.LowerCluster):
	case w.Record.LostInUse && w.Reserved(), w.Deleted.Disk != "" && w.Deleted.Disk == w.Record.LowerVolume.UID:
		return removeVolume(w)
	}
	return lost(w, "the lower volume that "+w.Name+" kept is gone, or is another claim's")
}

// removeVolume lets the upper volume go. Its live reads are the last chance to find a lower claim, or a disk to keep.
func removeVolume(w *World) Decision {
	if !record.Terminating(w.Volume) {
		return Decision{Step: DeleteUpperVolume, Volume: w.Volume, State: Releasing}
	}
	return unprotectVolume(w).In(Releasing)
}

func unprotectVolume(w *World) Decision {
	return PatchVolume(UnprotectUpperVolume, w.Volume, func(v *pv) { record.SetFinalizer(&v.ObjectMeta, record.VolumeFinalizer, false) })
}

func planAwaitingBinder(w *World) Decision { return FirstOf(w, Releasing, syncDiskPolicy, syncVolume) }

// dropLowerClaim takes the next step towards deleting the lower claim. The delete carries the claim's version, so it
// fails if the claim was bound after we looked.
func dropLowerClaim(w *World, keep bool) Decision {
	drop := Decision{Step: DestroyLowerClaim, Claim: w.Lower.PersistentVolumeClaim, State: Releasing}
	bound, young := w.Lower.Spec.VolumeName != "", w.Lower.CreationTimestamp.Add(w.Patience).Sub(w.Now)
	switch {
	case record.Terminating(w.Lower):
		return Resting(Releasing)

	case !bound && young > 0 && young <= 2*w.Patience && classRetains(w.LowerClass) && !ClassWaits(w.LowerClass):
		// Its disk is probably being made, and would stay behind with no mark of ours. The upper bound is for a lower
		// cluster whose clock is ahead.
		return Resting(Releasing).After(young)

	case w.diskOurs() && (keep && !record.Retained(w.Disk) || record.Retained(w.Disk) && !w.diskMarked()):
		// The mark lets a disk that stays be reported, should it be left without an upper volume.
		d := Retain(w).In(Releasing)
		d.Step = KeepDisk
		return d

	case keep && w.Record != nil && w.Record.LowerVolume.Name == "" && (w.DiskBound() || w.Record.Unprovisioned == bound):
		// The lower claim is the only way to the disk, so the record must first name it, or say that there is none.
		return PatchVolume(RecordDiskFate, w.Volume, func(v *pv) {
			stored := *w.Record
			if stored.Unprovisioned = !bound; w.DiskBound() {
				stored.LowerVolume = record.DiskOf(w.Disk)
			}
			stored.Mark(&v.ObjectMeta, w.Owner)
		}).In(Releasing)

	case bound && (keep || !w.diskOurs()):
		drop.Step = DeleteLowerClaim
	}
	return drop
}
