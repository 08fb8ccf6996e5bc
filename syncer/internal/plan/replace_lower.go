package plan

import "github.com/tandem/tandem/syncer/internal/record"

// letDeletedClaimGo retains the disk of a lower claim that is deleted while it is needed, and lets the claim go, so
// that rebind can make it again.
func letDeletedClaimGo(w *World) Decision {
	if d := firstOf(w, Pending, syncDiskPolicy, syncVolume); d.Step != NoStep {
		return d
	}
	lower := w.Lower.ID().ObjectName()
	if w.Lower.protected() && w.DiskBound() && record.Terminating(w.Disk) {
		if !record.Retained(w.Disk) {
			return Retain(w).In(Pending)
		}
		return Resting(Pending).Warn(ReasonDeletedBelow,
			"lower claim %s and volume %s are both being deleted, and the disk is retained: save that volume's manifest, "+
				"remove the claim's finalizer %s, and create the volume again",
			lower, w.Disk.Name, record.ClaimFinalizer)
	}
	switch d := dropLowerClaim(w, true).In(Pending); {
	case d.Step != NoStep || d.Notice != (Notice{}) || !w.madeForThisName() || w.Record.UpperClaimUID != w.Claim.UID:
		return d // With another claim, the deletion was our own.
	case w.Lower.protected() || w.DiskBound() && record.Retained(w.Disk):
		return d.Warn(ReasonDeletedBelow,
			"lower claim %s is being deleted: its disk is kept, and the claim is made again once no lower pod uses it", lower)
	default:
		return d.Warn(ReasonDeletedBelow, "lower claim %s is being deleted: to keep the disk, set volume %s to Retain now", lower, w.Name)
	}
}

// freeDiskForNewClaim frees the disk for a claim that needs a lower claim of its own: under another name, perhaps in
// another namespace, or without its predecessor's requests.
func freeDiskForNewClaim(w *World) Decision {
	if w.Shared() {
		return Resting(Pending).Warn(ReasonUnservable,
			"upper cluster %s holds the disk for claim %s: give this claim that name, or drop that holder if its cluster is gone for good",
			w.otherHolders(), w.Lower.Record.UpperClaim.ObjectName())
	}
	return dropLowerClaim(w, true)
}
