package plan

import (
	"slices"

	"github.com/tandem/tandem/syncer/internal/record"
)

// inUseFinalizer is the finalizer with which Kubernetes holds a claim while a pod uses it.
const inUseFinalizer = "kubernetes.io/pvc-protection"

// dropLowerClaim takes the next step towards the lower claim's end: deleting it, and then taking our finalizer off.
// Each of the two is decided anew, and carries the claim's version, so it fails if the claim has been bound, or has
// got another holder, since we looked.
func dropLowerClaim(w *World, keep bool) Decision {
	if record.Terminating(w.Lower) && !w.Lower.protected() || !w.mayProtect() {
		return Resting(Releasing)
	}
	if w.DiskComing {
		return Resting(Releasing) // The volume may have data, and can be kept only once the binder has written the claim.
	}
	if w.mayGetRetainedDirectory() {
		return awaitDiskToKeep(w)
	}
	if d := keepDisk(w, keep); d.Step != NoStep {
		return d.In(Releasing)
	}
	if keep && w.bindingUndone() {
		return Resting(Releasing).Warn(ReasonDeletedBelow,
			"lower claim %s had volume %s and is Pending again, so it stays until that disk is back and can be kept: "+
				"if the disk is gone for good, delete the claim and remove its finalizer %s",
			w.Lower.ID().ObjectName(), w.Record.LowerVolume.Name, record.ClaimFinalizer)
	}
	return endLowerClaim(w, keep)
}

// bindingUndone reports whether a restore of the lower etcd has taken the recorded disk from its claim. The provisioner may
// yet find that disk again, and would destroy it if the claim had gone.
func (w *World) bindingUndone() bool {
	hadDisk := w.Record != nil && w.Record.LowerVolume.Name != ""
	return hadDisk && w.Lower.Spec.VolumeName == "" && (!w.diskOurs() || !record.Retained(w.Disk))
}

// awaitDiskToKeep takes the place of giving up an unbound lower claim. Its disk can be retained only once it is bound.
// That may be never, so in time it counts as an orphan if nothing upstairs leads to it.
func awaitDiskToKeep(w *World) Decision {
	d := Resting(Releasing).Tell(ReasonWaiting,
		"lower claim %s stays until the disk that was begun for it is bound, and can be kept: see its Events in the lower cluster, "+
			"and if no disk will come, delete it and remove its finalizer %s",
		w.Lower.ID().ObjectName(), record.ClaimFinalizer)
	if w.Record != nil || w.sameClaim() && w.Claim.Spec.VolumeName == "" {
		return d
	}
	if left := w.Lower.CreationTimestamp.Add(w.Waits.Driver).Sub(w.Now); left > 0 {
		return d.After(left)
	}
	return d.In(Orphaned)
}

// endLowerClaim deletes the claim, or takes our finalizer off one that is deleted.
func endLowerClaim(w *World, keep bool) Decision {
	deletion, removal := DestroyLowerClaim, LetDiskGo
	if diskStays := w.Lower.Spec.VolumeName != "" && (keep || !w.diskOurs()); diskStays {
		deletion, removal = DeleteLowerClaim, LetLowerClaimGo
	}
	switch {
	case !record.Terminating(w.Lower):
		return Decision{Step: deletion, Object: w.Lower.PersistentVolumeClaim, State: Releasing}
	case slices.Contains(w.Lower.Finalizers, inUseFinalizer):
		return Resting(Releasing) // While a pod still has the disk, a change of mind upstairs is in time.
	case w.CloneGoingFirst != "":
		// Once the name is free, the clone is filled from whoever takes it, and nothing shows that afterwards.
		return Resting(Releasing).Tell(ReasonWaiting, "lower claim %s stays until its unfilled clone %s is deleted",
			w.Lower.ID().ObjectName(), w.CloneGoingFirst)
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
	return Edit(step, claim, func(c *pvc) { record.SetFinalizer(&c.ObjectMeta, record.ClaimFinalizer, false) }).In(Releasing)
}
