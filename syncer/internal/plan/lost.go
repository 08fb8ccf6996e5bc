package plan

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/record"
)

// lost marks the upper volume, after a live look. The mark comes off again if the disk turns up.
func lost(w *World, why string) Decision {
	if record.OtherCluster(w.Record.LowerCluster, w.LowerCluster) {
		return warnOfWrongCluster(w)
	}
	var d Decision
	if marked := w.Volume.Annotations[record.AnnLost]; marked != "" && w.Record.WrongDisk == w.hasWrongDisk() {
		why = marked
	} else {
		d = Edit(RecordDiskFate, w.Volume, func(v *pv) {
			stored := *w.Record
			stored.WrongDisk = w.hasWrongDisk()
			stored.Mark(&v.ObjectMeta, w.Owner)
			metav1.SetMetaDataAnnotation(&v.ObjectMeta, record.AnnLost, why)
		})
	}
	return d.In(Lost).Warn(ReasonLost,
		"%s: no empty disk is put in its place, and the disk is used again if its lower volume comes back%s", why, w.wayBack())
}

// hasWrongDisk is what Record.WrongDisk is to say. The signs of it go with the lower claim, or with the marks below.
func (w *World) hasWrongDisk() bool {
	return w.Record.WrongDisk || w.DiskTaken || w.lowerServesAnother()
}

// lowerServesAnother reports whether the recorded lower claim has the marks of another owner or upper volume.
func (w *World) lowerServesAnother() bool {
	if w.Unmarked == nil {
		return false
	}
	owner := record.OwnerOf(w.Unmarked)
	return owner != "" && (owner != w.Owner || w.Unmarked.Annotations[record.AnnUpperVolume] != "")
}

func diskDeleted(name string) string { return "lower volume " + name + " was deleted" }

// diskRemoved reports whether the lower volume was removed while it was bound. No provisioner has deleted its data, or ever will.
func (w *World) diskRemoved() bool {
	claimSaysSo := w.Lower != nil && w.Lower.Status.Phase == corev1.ClaimLost
	return w.Disk == nil && (claimSaysSo || w.Volume.Annotations[record.AnnLost] == diskDeleted(w.Record.LowerVolume.Name))
}

func servesAnother(w *World) string {
	return "lower claim " + w.Record.LowerClaim.ObjectName().String() + " now serves another upper volume"
}

// wrongLowerCluster reports whether the volume was made in another lower cluster, and this one has nothing of it.
func (w *World) wrongLowerCluster() bool {
	return w.Lower == nil && !w.diskOurs() && record.OtherCluster(w.Record.LowerCluster, w.LowerCluster)
}

// warnOfWrongCluster writes nothing, since the volume's own lower cluster may be serving it well.
func warnOfWrongCluster(w *World) Decision {
	return Resting(Lost).Warn(ReasonLost,
		"volume %s was made in another lower cluster, and this one does not have its disk: point %q at the right cluster or, "+
			"if that is gone for good, retire it%s",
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

// offerCommand is the command that offers a lower claim to the upper one.
func (w *World) offerCommand(lower cache.ObjectName) string {
	return record.Offer{Owner: w.Owner, To: cache.MetaObjectToName(w.Claim)}.Command(lower)
}

// UnmarkedInDoubt reports whether the recorded lower claim, which lacks our marks, may have other data than the volume's.
func (w *World) UnmarkedInDoubt() bool { return w.Record.Offered || w.Record.WrongDisk }
