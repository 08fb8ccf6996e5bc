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
	last := w.Record.LowerClaim.ObjectName()
	switch present := w.diskOurs() && !record.Terminating(w.Disk); {
	case w.wrongLowerCluster():
		return warnOfWrongCluster(w)
	case present && !record.Retained(w.Disk) && record.Keeps(w.Volume):
		return Retain(w).In(Pending)
	case !present || !record.Retained(w.Disk):
		return lost(w, "lower claim "+last.String()+" was deleted, and its disk was not kept")
	case w.Disk.Status.Phase == corev1.VolumeBound:
		// The binder has yet to see the claim go, or we have yet to see it come.
		return waiting(w, "lower volume %s is still bound to %s, which is gone: check that the lower controller manager runs", w.Disk.Name, last)
	}
	return createLowerAgain(w, newReboundClaim)
}

// createLowerAgain is CreateLower for an upper volume that has lost its lower claim.
func createLowerAgain(w *World, build func(*World) (*pvc, Decision)) Decision {
	switch d := CreateLower(w, build, true); {
	case record.Terminating(w.Claim) || w.Claim.Spec.VolumeName == "":
		return Resting(Pending)
	case !w.ServeNamespace(w.Claim.Namespace):
		return Resting(Pending).Warn(ReasonUnservable, "%q does not serve namespace %s: bind volume %s in another", w.Owner, w.Claim.Namespace, w.Name)
	case d.Step == RecreateLowerClaim && w.Record.UpperClaimUID == w.Claim.UID:
		return d.Warn(ReasonDeletedBelow, "lower claim %s was deleted, and is made again for the disk that was kept", w.Record.LowerClaim.ObjectName())
	default:
		return d
	}
}

// KeepsLowerName reports whether a lower claim that is made again in a namespace gets the name of the last one, which
// the same claim's pods know.
func (w *World) KeepsLowerName(namespace string) bool {
	return w.Record != nil && w.Record.LowerClaim.Namespace == namespace && w.Record.UpperClaimUID == w.Claim.UID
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
		return ". This volume's annotation " + record.AnnRecord + " has the disk's driver and handle"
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
	if marked := w.Volume.Annotations[record.AnnLost]; marked != "" && w.Record.WrongDisk == w.hasWrongDisk() {
		why = marked
	} else {
		d = PatchVolume(RecordDiskFate, w.Volume, func(v *pv) {
			stored := *w.Record
			stored.WrongDisk = w.hasWrongDisk()
			stored.Mark(&v.ObjectMeta, w.Owner)
			metav1.SetMetaDataAnnotation(&v.ObjectMeta, record.AnnLost, why)
		})
	}
	return d.In(Lost).Warn(ReasonLost, "%s: no empty disk is put in its place, and the disk is used again if its lower volume comes back%s", why, w.wayBack())
}

// hasWrongDisk is what Record.WrongDisk is to say. The signs of it go with the lower claim, or with the marks below.
func (w *World) hasWrongDisk() bool {
	return w.Record.WrongDisk || w.DiskTaken || w.lowerServesAnother()
}
