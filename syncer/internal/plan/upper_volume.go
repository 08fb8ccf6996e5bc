package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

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

// EditRecord is the step that changes the upper volume's record, or no step if that changes nothing.
func EditRecord(w *World, step Step, change func(*record.UpperVolume)) Decision {
	stored := *w.Record
	if change(&stored); stored == *w.Record {
		return Decision{}
	}
	return Edit(step, w.Volume, func(v *pv) { stored.Mark(&v.ObjectMeta, w.Owner) })
}

// protected puts our finalizer back on the upper volume before anything else is decided.
func protected(w *World, decide func(*World) Decision) Decision {
	if record.Terminating(w.Volume) || slices.Contains(w.Volume.Finalizers, record.VolumeFinalizer) {
		return decide(w)
	}
	return setVolumeFinalizer(w, ProtectUpperVolume).In(Pending)
}

// setVolumeFinalizer takes ProtectUpperVolume or UnprotectUpperVolume.
func setVolumeFinalizer(w *World, step Step) Decision {
	return Edit(step, w.Volume, func(v *pv) { record.SetFinalizer(&v.ObjectMeta, record.VolumeFinalizer, step == ProtectUpperVolume) })
}
