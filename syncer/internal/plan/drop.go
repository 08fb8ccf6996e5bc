package plan

import (
	"slices"

	"github.com/tandem/tandem/syncer/internal/record"
)

// inUseFinalizer is the finalizer with which Kubernetes holds a claim while a pod uses it.
const inUseFinalizer = "kubernetes.io/pvc-protection"

// dropLowerClaim takes the next step towards the lower claim's end: deleting it, and then taking our finalizer off.
// Each of the two is decided anew, and carries the claim's version, so it fails if the claim has been bound, or has
// got another holder or a copy, since we looked.
func dropLowerClaim(w *World, keep bool) Decision {
	deleted, bound := record.Terminating(w.Lower), w.Lower.Spec.VolumeName != ""
	young := w.Lower.CreationTimestamp.Add(w.Patience).Sub(w.Now)
	comesBack := deleted && w.Record != nil && w.InUse() && w.madeForThisName() // It is made again under its name.
	switch {
	case deleted && !w.Lower.protected(), !w.mayProtect():
		return Resting(Releasing)

	case w.hasCopies() && !comesBack:
		return awaitCopies(w)

	case !deleted && !bound && young > 0 && young <= 2*w.Patience && classRetains(w.LowerClass) && !ClassWaits(w.LowerClass):
		// Its disk is probably being made, and would stay behind with no mark of ours. The upper bound is for a lower
		// cluster whose clock is ahead.
		return Resting(Releasing).After(young)
	}

	if d := keepDisk(w, keep); d.Step != NoStep {
		return d.In(Releasing)
	}
	if keep && !bound && w.Record != nil && w.Record.LowerVolume.Name != "" && (!w.diskOurs() || !record.Retained(w.Disk)) {
		// A restore of the lower etcd has undone the binding, and the provisioner may yet find the disk again.
		return Resting(Releasing).Warn(ReasonDeletedBelow,
			"lower claim %s had volume %s and is Pending again, so it stays until that disk is back and can be kept: if the disk is gone for good, delete the claim and remove its finalizer %s",
			w.Lower.ID().ObjectName(), w.Record.LowerVolume.Name, record.ClaimFinalizer)
	}
	begun := !deleted && !bound && w.Record != nil && SelectedNode(w.Lower.PersistentVolumeClaim) != "" && !w.Failing
	if keep && (begun || w.DiskComing) {
		// Its disk may have been made and used before a restore of the lower etcd. Once it is bound, that can be kept.
		return Resting(Releasing).Tell(ReasonWaiting, "lower claim %s stays until the disk that was begun for it is bound, and can be kept: see its Events in the lower cluster",
			w.Lower.ID().ObjectName())
	}
	if keep && w.Record != nil && w.Record.LowerVolume.Name == "" && (w.DiskBound() || w.Record.Unprovisioned == bound) {
		// The lower claim is the only way to the disk, so the record must first name it, or say that there is none.
		return PatchVolume(RecordDiskFate, w.Volume, func(v *pv) {
			stored := *w.Record
			if stored.Unprovisioned = !bound; w.DiskBound() {
				stored.LowerVolume = record.DiskOf(w.Disk)
			}
			stored.Mark(&v.ObjectMeta, w.Owner)
		}).In(Releasing)
	}
	if keep && w.Record != nil && w.Record.Old() {
		return rewriteVolume(w).In(Releasing)
	}

	switch diskStays := bound && (keep || !w.diskOurs()); {
	case !deleted && diskStays:
		return Decision{Step: DeleteLowerClaim, Claim: w.Lower.PersistentVolumeClaim, State: Releasing}
	case !deleted:
		return Decision{Step: DestroyLowerClaim, Claim: w.Lower.PersistentVolumeClaim, State: Releasing}
	case slices.Contains(w.Lower.Finalizers, inUseFinalizer):
		// While a pod still has the disk, a change of mind upstairs is in time.
		return Resting(Releasing)
	case diskStays:
		return unprotectClaim(LetLowerClaimGo, w.Lower.PersistentVolumeClaim)
	}
	return unprotectClaim(LetDiskGo, w.Lower.PersistentVolumeClaim)
}

// keepDisk retains a disk that is to stay. Just before the lower claim can go, it also writes on the disk what must
// outlast that claim. The mark lets the disk be reported, should it be left without an upper volume.
func keepDisk(w *World, keep bool) Decision {
	if !w.diskOurs() {
		return Decision{}
	}
	lastChance := record.Terminating(w.Lower) || !w.Lower.protected()
	if retained := record.Retained(w.Disk); retained && !lastChance || !retained && !keep {
		return Decision{}
	}
	d := Retain(w)
	if d.Step != NoStep {
		d.Step = KeepDisk
	}
	return d
}

func unprotectClaim(step Step, claim *pvc) Decision {
	return PatchClaim(step, claim, func(c *pvc) { record.SetFinalizer(&c.ObjectMeta, record.ClaimFinalizer, false) }).In(Releasing)
}

// ComingDisk returns the name that a provisioner gives the disk of an unbound lower claim which may be about to be
// given up, or "".
func (w *World) ComingDisk() string {
	if w.Record == nil || w.Lower == nil || w.Lower.Spec.VolumeName != "" || w.Record.LowerVolume.Name != "" ||
		w.InUse() && w.madeForThisName() && !record.Terminating(w.Lower) {
		return ""
	}
	return record.ProvisionedName(w.Lower.ID())
}
