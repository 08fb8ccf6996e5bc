package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planRebind gives the claim its disk back after the lower claim has gone.
func planRebind(w *World) Decision {
	var d Decision
	switch {
	case w.wrongLowerCluster():
		return warnOfWrongCluster(w)
	case w.heldByStray():
		return lost(w, "it records an earlier lower claim than the one that was last made for it, as after a restore of etcd")
	case w.Record.Unprovisioned && w.sourceReplaced():
		return lost(w, "its lower claim was deleted before it had been filled, and its data source has been replaced since")
	case w.Record.Unprovisioned && (!w.diskOurs() || !record.Retained(w.Disk) || record.Terminating(w.Disk)):
		if !w.Record.NeverHadData() {
			return lost(w, "its lower claim went with no disk, after a pod was sent to it (it had no data, unless a restore of the lower etcd undid volume "+
				record.ProvisionedName(w.Record.LowerClaim)+")")
		}
		// A disk that came too late to be kept was never used.
		if w.sourceForgotten() {
			return lost(w, "its earlier claim was deleted before a pod had it filled, so only a claim with the same data source can use it")
		}
		marked := w.Volume.Annotations[record.AnnLost] != ""
		if source := CloneSourceOf(w.Claim); source != "" && w.Source.Pending && (marked || w.patienceLeft() <= 0) {
			return lost(w, "its lower claim was deleted before it had been filled, and claim "+source+", which it clones, is gone or has no disk")
		}
		if w.Source.Snapshot && w.Source.Why != "" && w.patienceLeft() <= 0 {
			return lost(w, "its lower claim was deleted before it had been filled, and its snapshot is gone or not ready")
		}
		d = CreateLower(w, newLowerClaim, true)
	case !w.diskOurs() || record.Terminating(w.Disk):
		return lost(w, "lower claim "+w.Record.LowerClaim.ObjectName().String()+" was deleted, and its disk was not kept")
	case !record.Retained(w.Disk) && record.Keeps(w.Volume):
		return Retain(w).In(Pending)
	case !record.Retained(w.Disk):
		return lost(w, "lower claim "+w.Record.LowerClaim.ObjectName().String()+" was deleted, and its disk was not kept")
	case w.Disk.Status.Phase == corev1.VolumeBound:
		// The binder has yet to see the claim go, or we have yet to see it come.
		return waiting(w, "lower volume %s is still bound to %s, which is gone: check that the lower controller manager runs", w.Disk.Name, w.Record.LowerClaim.ObjectName())
	case w.Record.LowerVolume.Name == "":
		return syncVolume(w).In(Pending)
	case w.keptForAnotherName():
		return Resting(Pending).Tell(ReasonWaiting,
			"lower volume %s has the only data of clone %s: bind a claim named %s to volume %s until that is filled. Deleting the clone gives up the data",
			w.Disk.Name, w.firstCopy(), w.DiskRecord.ClonedClaim.ObjectName(), w.Name)
	case w.keptForClones() && !w.Listed() && w.Claim.Spec.VolumeName == w.Name && w.Volume.Status.Phase == corev1.VolumeBound:
		// A clone's lower claim waits for this, and may be holding up the deletion of the namespace that ours needs.
		return setHolders(w, RecordHolder, RecordDiskHolder, w.Holders().With(w.asHolder())).In(Pending)
	default:
		d = CreateLower(w, newReboundClaim, true)
	}
	switch {
	case record.Terminating(w.Claim) || w.Claim.Spec.VolumeName == "":
		return Resting(Pending)
	case !w.ServeNamespace(w.Claim.Namespace):
		return Resting(Pending).Warn(ReasonUnservable, "%q does not serve namespace %s: bind volume %s in another", w.Owner, w.Claim.Namespace, w.Name)
	case d.Step == RecreateLowerClaim && w.Record.UpperClaimUID == w.Claim.UID:
		d = d.Warn(ReasonDeletedBelow, "lower claim %s was deleted, and is made again for the disk that was kept", w.Record.LowerClaim.ObjectName())
	}
	return d
}

// KeepsLowerName reports whether a lower claim that is made again in a namespace gets the name of the last one, which
// the same claim's pods know, or its unfilled clones.
func (w *World) KeepsLowerName(namespace string) bool {
	return w.Record != nil && w.Record.LowerClaim.Namespace == namespace && (w.Record.UpperClaimUID == w.Claim.UID || len(w.Copies) > 0)
}

// heldByStray reports whether the volume records no disk, and is the holder of another lower claim, which may have it.
func (w *World) heldByStray() bool {
	return w.Record.LowerVolume.Name == "" &&
		slices.ContainsFunc(w.Strays, func(s Stray) bool { return !record.Terminating(s) && s.Record.Holders.Has(w.asHolder()) })
}

// strayServesName reports whether another lower claim of this volume has served an upper claim of the present one's name.
func (w *World) strayServesName() bool {
	return slices.ContainsFunc(w.Strays, func(s Stray) bool {
		return !record.Terminating(s) && s.Record.Holders.NameAVolume() && s.Record.UpperClaim.ObjectName() == record.IDOf(w.Claim).ObjectName()
	})
}

// rebindUnfinished reports whether the only lower claim was made for a kept disk, which still names the earlier one.
// Until the disk is reserved for it, the binder leaves it Pending.
func (w *World) rebindUnfinished() bool {
	kept := w.DiskRecord != nil && w.DiskRecord.LowerClaim.Is(w.Disk.Spec.ClaimRef) && w.Disk.Status.Phase == corev1.VolumeReleased &&
		record.Retained(w.Disk) && !record.Terminating(w.Disk)
	return kept && w.Lower.Record.Binding && !w.DiskBound() && !record.Terminating(w.Lower) && len(w.Strays) == 0
}

// wrongLowerCluster reports whether the volume was made in another lower cluster, and this one has nothing of it.
func (w *World) wrongLowerCluster() bool {
	return w.Lower == nil && !w.diskOurs() && record.OtherCluster(w.Record.LowerCluster, w.LowerCluster)
}

// warnOfWrongCluster writes nothing, since the volume's own lower cluster may be serving it well.
func warnOfWrongCluster(w *World) Decision {
	return Resting(Lost).Warn(ReasonLost,
		"volume %s was made in another lower cluster, and this one does not have its disk: point %q at the right cluster or, if that is gone for good, retire it%s",
		w.Name, w.Owner, w.wayBack())
}

// wayBack ends a warning about a lost disk with the command that ends the loss.
func (w *World) wayBack() string {
	if !w.InUse() {
		return ""
	}
	name := w.Record.LowerClaim.ObjectName()
	for _, copied := range w.Duplicates {
		name = cache.MetaObjectToName(copied)
	}
	for _, stray := range w.Strays {
		if stray.Restored() {
			name = stray.ID().ObjectName()
		}
	}
	return ". Once lower claim " + name.String() + " is restored with the data, run in the lower cluster: " + w.offerCommand(name)
}

// lost marks the upper volume, after a live look. The mark comes off again if the disk turns up.
func lost(w *World, why string) Decision {
	if record.OtherCluster(w.Record.LowerCluster, w.LowerCluster) {
		return warnOfWrongCluster(w)
	}
	var d Decision
	if marked := w.Volume.Annotations[record.AnnLost]; marked != "" && (w.Record.LostInUse || !w.InUse()) && w.Record.WrongDisk == w.hasWrongDisk() {
		why = marked
	} else {
		d = PatchVolume(RecordDiskFate, w.Volume, func(v *pv) {
			stored := *w.Record
			stored.LostInUse, stored.WrongDisk = w.InUse(), w.hasWrongDisk()
			if w.SourceUnrecorded() {
				stored.Source = w.Source.Volume
			}
			stored.Mark(&v.ObjectMeta, w.Owner)
			metav1.SetMetaDataAnnotation(&v.ObjectMeta, record.AnnLost, why)
		})
	}
	return d.In(Lost).Warn(ReasonLost, "%s: no empty disk is put in its place, and the disk is used again if its lower volume comes back%s", why, w.wayBack())
}
