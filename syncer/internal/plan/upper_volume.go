package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// newUpperVolume describes the volume that the upper binder will bind the claim to.
func newUpperVolume(w *World) *pv {
	volume, stored := describeVolume(w)
	stored.Mark(&volume.ObjectMeta, w.Owner)
	return volume
}

// describeVolume returns a new upper volume, and the record that it has yet to be marked with. Our provisioned-by keeps
// the upper controller manager from ever reclaiming it, whatever its source.
func describeVolume(w *World) (*pv, record.UpperVolume) {
	claim := w.Claim.Spec.DeepCopy()
	volume := &pv{
		ObjectMeta: metav1.ObjectMeta{
			Name:        w.Name,
			Annotations: map[string]string{volumehelper.AnnDynamicallyProvisioned: record.Provisioner},
			Finalizers:  []string{record.VolumeFinalizer},
		},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: record.StandInDriver, VolumeHandle: w.Name},
			},
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Resources.Requests.Storage()},
			AccessModes:                   claim.AccessModes,
			VolumeMode:                    claim.VolumeMode,
			StorageClassName:              volumehelper.GetPersistentVolumeClaimClass(w.Claim),
			ClaimRef:                      record.IDOf(w.Claim).Ref(),
			NodeAffinity:                  w.affinity(),
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		},
	}
	if class := record.AttributeClassOf(claim); class != "" {
		volume.Spec.VolumeAttributesClassName = &class
	}
	stored := record.UpperVolume{
		UpperCluster:  w.UpperCluster,
		LowerCluster:  w.LowerCluster,
		LowerClaim:    w.Lower.ID(),
		UpperClaimUID: w.Claim.UID,
		GivenToPod:    (w.ForPod || w.Holders().NameAVolume()) && !w.DiskBound(), // An earlier volume may have said so.
	}
	lowerRetains := classRetains(w.LowerClass)
	if w.DiskBound() {
		lowerRetains = record.Retained(w.Disk)
		stored.LowerVolume = record.DiskOf(w.Disk)
		volume.Spec.Capacity[corev1.ResourceStorage] = *w.Disk.Spec.Capacity.Storage()
		if w.Mirror {
			mirror(volume, w.Disk.DeepCopy())
		}
	}
	if lowerRetains || w.Lower.Record.Retain || classRetains(w.UpperClass) {
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	}
	return volume, stored
}

// withDisk is the world of a volume for a disk that has data already, and which therefore says Retain.
func withDisk(w *World, lower *pvc, disk *pv) *World {
	bound := *w
	bound.Lower, bound.Disk = &LowerClaim{lower, record.LowerClaim{Retain: true, Origin: record.OriginOffered}}, disk
	return &bound
}

// mirror leaves out the labels that say where the disk is: upstairs they would make the virtual node unschedulable.
func mirror(volume, disk *pv) {
	volume.Spec.PersistentVolumeSource = disk.Spec.PersistentVolumeSource
	volume.Spec.MountOptions = disk.Spec.MountOptions
	var topology []string
	for _, t := range requiredTerms(disk) {
		for _, requirement := range t.MatchExpressions {
			topology = append(topology, requirement.Key)
		}
	}
	for key, value := range disk.Labels {
		located := strings.HasPrefix(key, "topology.") || strings.HasPrefix(key, "failure-domain.") || slices.Contains(topology, key)
		if !located && !record.StaysInItsCluster(key) {
			metav1.SetMetaDataLabel(&volume.ObjectMeta, key, value)
		}
	}
}

// syncVolume brings the upper volume up to date with what is below, in one write.
func syncVolume(w *World) Decision {
	first := w.Record.LowerVolume.Name == ""
	found := w.diskOurs() && !w.DiskReplaced() && (!first || w.diskArrived())
	if w.Volume.Status.Phase == corev1.VolumePending && !record.Terminating(w.Volume) || w.Lower == nil && !found {
		return Decision{} // The binder is about to write a pending volume, and its event will bring us back.
	}
	stored := *w.Record
	stored.LowerCluster, stored.Offered = w.LowerCluster, false
	if w.Lower != nil && (w.DiskBound() || first) {
		stored.LowerClaim = w.Lower.ID()
	}
	// A Released volume seems to be in use while the cache still shows its claim. If it is, the binder is about to write.
	if w.InUse() && w.Volume.Status.Phase != corev1.VolumeReleased && w.Lower != nil && !record.Terminating(w.Lower) {
		stored.UpperCluster, stored.UpperClaimUID, stored.Unprovisioned = w.UpperCluster, w.Claim.UID, false
	}
	stored.WrongDisk = w.hasWrongDisk() && !found
	capacity, policy := *w.Volume.Spec.Capacity.Storage(), w.Volume.Spec.PersistentVolumeReclaimPolicy
	if found {
		stored.LowerVolume, stored.Unprovisioned, stored.Source = record.DiskOf(w.Disk), false, ""
		capacity = *w.Disk.Spec.Capacity.Storage()
		if w.lowerRetains() {
			policy = corev1.PersistentVolumeReclaimRetain
		}
	}
	attributeClass := ptr.Deref(w.Volume.Spec.VolumeAttributesClassName, "")
	if class := currentAttributeClass(w); class != "" {
		attributeClass = class
	}
	// A disk that is on its way out is still lost.
	recovered := w.Volume.Annotations[record.AnnLost] != "" && (found && record.Retained(w.Disk) && !record.Terminating(w.Disk) ||
		w.Lower != nil && !record.Terminating(w.Lower) && (found || w.Lower.Spec.VolumeName == "" && stored.LowerVolume.Name == ""))

	overruled := policy != w.Volume.Spec.PersistentVolumeReclaimPolicy
	if stored == *w.Record && !overruled && !recovered && capacity.Equal(*w.Volume.Spec.Capacity.Storage()) &&
		attributeClass == ptr.Deref(w.Volume.Spec.VolumeAttributesClassName, "") {
		return Decision{}
	}
	d := PatchVolume(UpdateUpperVolume, w.Volume, func(v *pv) {
		stored.Mark(&v.ObjectMeta, w.Owner)
		v.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: capacity}
		v.Spec.PersistentVolumeReclaimPolicy = policy
		if attributeClass != "" {
			v.Spec.VolumeAttributesClassName = &attributeClass
		}
		if found && first && w.zonesOfDisk() != "" {
			metav1.SetMetaDataLabel(&v.ObjectMeta, corev1.LabelTopologyZone, w.zonesOfDisk())
		}
		if recovered {
			delete(v.Annotations, record.AnnLost)
		}
	})
	switch {
	case recovered:
		d.Step = RecordDiskFate
		return d.Tell(ReasonRecovered, "volume %s has its disk again", w.Name)
	case w.Record.Unprovisioned && !stored.Unprovisioned && !found:
		d.Step = RecordDiskFate // The cache may still show the lower claim that we gave up.
	case overruled:
		return d.Tell(ReasonRetained, "volume %s is set to Retain because lower volume %s is: to have the disk deleted, set both to Delete, the lower one first", w.Name, w.Disk.Name)
	}
	return d
}
