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
	if d, held := holdLowerClaim(w); held {
		return d
	}
	if keep && w.AloneKeepsSource && (w.InUse() || !record.Terminating(w.Volume)) {
		return keepForSource(w)
	}
	if keep && w.restoredUnfilled() {
		return holdForClaim(w)
	}
	if d := keepDisk(w, keep); d.Step != NoStep {
		return d.In(Releasing)
	}
	if keep {
		if d, awaited := awaitDisk(w); awaited {
			return d
		}
		if d := recordDisk(w); d.Step != NoStep {
			return d.In(Releasing)
		}
	}
	return endLowerClaim(w, keep)
}

// holdLowerClaim returns the wait, if the lower claim may not go yet, whatever is to become of its disk.
func holdLowerClaim(w *World) (_ Decision, held bool) {
	deleted, bound := record.Terminating(w.Lower), w.Lower.Spec.VolumeName != ""
	young := w.Lower.CreationTimestamp.Add(w.Patience).Sub(w.Now)
	comesBack := deleted && w.Record != nil && w.InUse() && w.madeForThisName() // It is made again under its name.
	switch {
	case deleted && !w.Lower.protected(), !w.mayProtect():
		return Resting(Releasing), true
	case w.hasCopies() && !comesBack:
		return awaitCopies(w), true
	case !deleted && !bound && young > 0 && young <= 2*w.Patience && classRetains(w.LowerClass) && !ClassWaits(w.LowerClass):
		// Its disk is probably being made, and would stay behind with no mark of ours. The upper bound is for a lower
		// cluster whose clock is ahead.
		return Resting(Releasing).After(young), true
	}
	return Decision{}, false
}

// awaitDisk returns the wait, if the lower claim is unbound and may have a disk all the same. That can be kept only
// once it is bound.
func awaitDisk(w *World) (_ Decision, awaited bool) {
	lower, unbound := w.Lower.ID().ObjectName(), w.Record != nil && w.Lower.Spec.VolumeName == ""
	if unbound && w.Record.LowerVolume.Name != "" && (!w.diskOurs() || !record.Retained(w.Disk)) {
		// A restore of the lower etcd has undone the binding, and the provisioner may yet find the disk again.
		return Resting(Releasing).Warn(ReasonDeletedBelow,
			"lower claim %s had volume %s and is Pending again, so it stays until that disk is back and can be kept: if the disk is gone for good, delete the claim and remove its finalizer %s",
			lower, w.Record.LowerVolume.Name, record.ClaimFinalizer), true
	}
	if unbound && w.diskBegun() || w.DiskComing {
		// Its disk may have been made and used before a restore of the lower etcd.
		return Resting(Releasing).Tell(ReasonWaiting,
			"lower claim %s stays until the disk that was begun for it is bound, and can be kept: see its Events in the lower cluster, and if no disk will come, delete it and remove its finalizer %s",
			lower, record.ClaimFinalizer), true
	}
	return Decision{}, false
}

// diskBegun reports whether a provisioner is at work on the unbound lower claim. A CSI provisioner goes on with one that
// is being deleted, which is worth the wait only if a pod may have written to the disk. The next syncer of a chain does not.
func (w *World) diskBegun() bool {
	selected, class := SelectedNode(w.Lower.PersistentVolumeClaim) != "", w.LowerClass
	switch {
	case w.Failing, w.SourceStalled:
		return false
	case w.Record.GivenToPod && class != nil && class.Provisioner != record.StandInDriver && class.Provisioner != record.Provisioner:
		return selected || !ClassWaits(class)
	}
	return selected && !record.Terminating(w.Lower)
}

// recordDisk has the upper volume name the disk, or say that there is none, in the present format. Until then the lower
// claim is the only way to the disk.
func recordDisk(w *World) Decision {
	switch bound := w.Lower.Spec.VolumeName != ""; {
	case w.Record == nil:
	case w.GotWrongDisk():
		return PatchVolume(RecordDiskFate, w.Volume, func(v *pv) {
			stored := *w.Record
			stored.WrongDisk = true
			stored.Mark(&v.ObjectMeta, w.Owner)
		})
	case w.Record.LowerVolume.Name == "" && (w.DiskBound() || w.Record.Unprovisioned == bound):
		return PatchVolume(RecordDiskFate, w.Volume, func(v *pv) {
			stored := *w.Record
			if stored.Unprovisioned = !bound; w.DiskBound() {
				stored.LowerVolume = record.DiskOf(w.Disk)
			}
			stored.Mark(&v.ObjectMeta, w.Owner)
		})
	case w.Record.Old():
		return rewriteVolume(w)
	}
	return Decision{}
}

// endLowerClaim deletes the claim, or takes our finalizer off one that is deleted.
func endLowerClaim(w *World, keep bool) Decision {
	deletion, removal := DestroyLowerClaim, LetDiskGo
	if diskStays := w.Lower.Spec.VolumeName != "" && (keep || !w.diskOurs()); diskStays {
		deletion, removal = DeleteLowerClaim, LetLowerClaimGo
	}
	switch {
	case !record.Terminating(w.Lower):
		return Decision{Step: deletion, Claim: w.Lower.PersistentVolumeClaim, State: Releasing}
	case slices.Contains(w.Lower.Finalizers, inUseFinalizer):
		return Resting(Releasing) // While a pod still has the disk, a change of mind upstairs is in time.
	}
	return unprotectClaim(removal, w.Lower.PersistentVolumeClaim)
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
