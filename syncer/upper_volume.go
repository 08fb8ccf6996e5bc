package syncer

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// newUpperVolume describes the volume that the upper binder will bind the claim to. Our provisioned-by keeps the
// upper controller manager from ever reclaiming it, whatever its source.
func (w *world) newUpperVolume() *pv {
	claim := w.claim.Spec.DeepCopy()
	volume := &pv{
		ObjectMeta: metav1.ObjectMeta{
			Name:        w.name,
			Annotations: map[string]string{volumehelper.AnnDynamicallyProvisioned: Provisioner},
			Finalizers:  []string{volumeFinalizer},
		},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: standInDriver, VolumeHandle: w.name},
			},
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Resources.Requests.Storage()},
			AccessModes:                   claim.AccessModes,
			VolumeMode:                    claim.VolumeMode,
			StorageClassName:              volumehelper.GetPersistentVolumeClaimClass(w.claim),
			ClaimRef:                      idOf(w.claim).ref(),
			NodeAffinity:                  w.affinity,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		},
	}
	if class := attributeClassOf(claim); class != "" {
		volume.Spec.VolumeAttributesClassName = &class
	}
	record := volumeRecord{
		header:        headerFor(volume),
		UpperCluster:  w.upperCluster,
		LowerCluster:  w.lowerCluster,
		Created:       w.now.Unix(),
		LowerClaim:    idOf(w.lower.pvc),
		UpperClaimUID: w.claim.UID,
	}
	lowerRetains := classRetains(w.lowerClass)
	if w.diskBound() {
		lowerRetains = retained(w.disk)
		record.LowerVolume = diskOf(w.disk)
		volume.Spec.Capacity[corev1.ResourceStorage] = *w.disk.Spec.Capacity.Storage()
		if w.Mirror {
			mirror(volume, w.disk.DeepCopy())
		}
	}
	if lowerRetains || w.lower.record.Retain || classRetains(w.upperClass) {
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	}
	mark(&volume.ObjectMeta, w.Owner, record)
	return volume
}

// mirror leaves out the labels that say where the disk is: upstairs they would make the virtual node unschedulable.
func mirror(volume, disk *pv) {
	volume.Spec.PersistentVolumeSource = disk.Spec.PersistentVolumeSource
	volume.Spec.MountOptions = disk.Spec.MountOptions
	var topology []string
	if affinity := disk.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		for _, term := range affinity.Required.NodeSelectorTerms {
			for _, requirement := range term.MatchExpressions {
				topology = append(topology, requirement.Key)
			}
		}
	}
	for key, value := range disk.Labels {
		located := strings.HasPrefix(key, "topology.") || strings.HasPrefix(key, "failure-domain.") || slices.Contains(topology, key)
		if !located && !staysInItsCluster(key) {
			metav1.SetMetaDataLabel(&volume.ObjectMeta, key, value)
		}
	}
}

// syncVolume brings the upper volume up to date with what is below, in one write.
func (w *world) syncVolume() decision {
	found := w.diskOurs() && !w.diskReplaced() && (retained(w.disk) || !w.diskCameLate())
	if w.volume.Status.Phase == corev1.VolumePending && !terminating(w.volume) || w.lower == nil && !found {
		return decision{} // The binder is about to write a pending volume, and its event will bring us back.
	}
	record := *w.record
	record.LowerCluster = w.lowerCluster
	if w.lower != nil && (w.diskBound() || record.LowerVolume.Name == "") {
		record.LowerClaim = idOf(w.lower.pvc)
	}
	if w.inUse() && w.lower != nil && !terminating(w.lower) {
		record.UpperCluster, record.UpperClaimUID, record.Unprovisioned = w.upperCluster, w.claim.UID, false
		if w.volumeRemade() {
			record.Created = w.volume.CreationTimestamp.Unix()
		}
	}
	capacity, policy := *w.volume.Spec.Capacity.Storage(), w.volume.Spec.PersistentVolumeReclaimPolicy
	if found {
		record.LowerVolume, record.Unprovisioned = diskOf(w.disk), false
		capacity = *w.disk.Spec.Capacity.Storage()
		if w.lowerRetains() {
			policy = corev1.PersistentVolumeReclaimRetain
		}
	}
	attributeClass := ptr.Deref(w.volume.Spec.VolumeAttributesClassName, "")
	if class := w.currentAttributeClass(); class != "" {
		attributeClass = class
	}
	// A disk that is on its way out is still lost.
	recovered := w.volume.Annotations[annLost] != "" && (found && retained(w.disk) && !terminating(w.disk) ||
		w.lower != nil && !terminating(w.lower) && (found || w.lower.Spec.VolumeName == ""))
	record.LostInUse = record.LostInUse && !recovered

	overruled := policy != w.volume.Spec.PersistentVolumeReclaimPolicy
	if record == *w.record && !overruled && !recovered && capacity.Equal(*w.volume.Spec.Capacity.Storage()) &&
		attributeClass == ptr.Deref(w.volume.Spec.VolumeAttributesClassName, "") {
		return decision{}
	}
	d := patchVolume(updateVolume, w.volume, func(v *pv) {
		mark(&v.ObjectMeta, w.Owner, record)
		v.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: capacity}
		v.Spec.PersistentVolumeReclaimPolicy = policy
		if attributeClass != "" {
			v.Spec.VolumeAttributesClassName = &attributeClass
		}
		if recovered {
			delete(v.Annotations, annLost)
		}
	})
	switch {
	case recovered:
		return w.once(theLowerClaim|theLowerVolume, d.tell(reasonRecovered, "volume %s has its disk again", w.name))
	case w.record.Unprovisioned && !record.Unprovisioned && !found:
		return w.once(theLowerClaim, d) // The cache may still show the lower claim that we gave up.
	case overruled:
		return d.tell(reasonRetained, "volume %s is set to Retain because lower volume %s is: to have the disk deleted, set both to Delete, the lower one first", w.name, w.disk.Name)
	}
	return d
}
