package plan

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// syncVolume brings the upper volume up to date with what is below, in one write.
func syncVolume(w *World) Decision {
	first := w.Record.LowerVolume.Name == ""
	found := w.diskOurs() && !w.diskReplaced() && (!first || w.diskArrived())
	// The binder is about to write a pending volume, and its event will bring us back.
	binderAtWork := w.Volume.Status.Phase == corev1.VolumePending && !record.Terminating(w.Volume)
	if binderAtWork || w.Lower == nil && !found {
		return Decision{}
	}
	stored, spec := updatedRecord(w, found), &w.Volume.Spec
	capacity := *spec.Capacity.Storage()
	if found {
		capacity = *w.Disk.Spec.Capacity.Storage()
	}
	overruled := found && w.lowerRetains() && !record.Retained(w.Volume)
	class := currentAttributeClass(w)
	modified := class != "" && class != ptr.Deref(spec.VolumeAttributesClassName, "")
	// A disk that is on its way out is still lost.
	diskStays := found && record.Retained(w.Disk) && !record.Terminating(w.Disk)
	claimIsBack := w.HasLiveLowerClaim() && (found || w.Lower.Spec.VolumeName == "" && first)
	recovered := w.markedLost() && (diskStays || claimIsBack)
	if stored == *w.Record && !overruled && !recovered && !modified && capacity.Equal(*spec.Capacity.Storage()) {
		return Decision{}
	}
	d := Edit(UpdateUpperVolume, w.Volume, func(v *pv) {
		stored.Mark(&v.ObjectMeta, w.Owner)
		v.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: capacity}
		if overruled {
			v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
		}
		if modified {
			v.Spec.VolumeAttributesClassName = &class
		}
		if found && first && w.zonesOfDisk() != "" {
			metav1.SetMetaDataLabel(&v.ObjectMeta, corev1.LabelTopologyZone, w.zonesOfDisk())
		}
		if recovered {
			delete(v.Annotations, record.AnnLost)
		}
	})
	// The cache may still show the lower claim that we gave up, or lack the present one and so lead to an earlier one's disk.
	restsOnLowerClaim := w.Record.Unprovisioned && !stored.Unprovisioned && !found || first && w.Lower == nil
	if recovered || restsOnLowerClaim {
		d.Step = RecordDiskFate
	}
	switch {
	case recovered:
		return d.Tell(ReasonRecovered, "volume %s has its disk again", w.Name)
	case overruled:
		return d.Tell(ReasonRetained,
			"volume %s is set to Retain because lower volume %s is: to have the disk deleted, set both to Delete, the lower one first",
			w.Name, w.Disk.Name)
	}
	return d
}

// updatedRecord is what the upper volume should record. found is set if the disk is its own.
func updatedRecord(w *World, found bool) record.UpperVolume {
	stored := *w.Record
	stored.LowerCluster, stored.Offered, stored.WrongDisk = w.LowerCluster, false, w.hasWrongDisk() && !found
	if w.Lower != nil && (w.DiskBound() || stored.LowerVolume.Name == "") {
		stored.LowerClaim = w.Lower.ID()
	}
	// A Released volume seems to be in use while the cache still shows its claim. If it is, the binder is about to write.
	if w.InUse() && w.Volume.Status.Phase != corev1.VolumeReleased && w.HasLiveLowerClaim() {
		stored.UpperCluster, stored.UpperClaimUID, stored.Unprovisioned = w.UpperCluster, w.Claim.UID, false
	}
	if found {
		stored.LowerVolume, stored.Unprovisioned, stored.Source = record.DiskOf(w.Disk), false, ""
	}
	return stored
}
