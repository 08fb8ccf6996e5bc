package fakecluster

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

func waitsForConsumer(class *storagev1.StorageClass) bool {
	return class != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// findVolume returns the best volume for a claim that names none, or nil.
func (c *Cluster) findVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	if volume := c.findReserved(claim); volume != nil || waitsForConsumer(c.classOf(claim)) {
		return volume
	}
	var candidates []*corev1.PersistentVolume
	for _, pool := range c.index.freeVolumes.of(volumehelpers.GetPersistentVolumeClaimClass(claim)) {
		for key := range pool.all() {
			volume := c.volume(key.Name)
			if !satisfies(volume, claim) {
				break
			}
			// Only labels can tell the volumes of one pool apart.
			if bestMatch(claim, volume) != nil {
				candidates = append(candidates, volume)
				break
			}
		}
	}
	return bestMatch(claim, candidates...)
}

// findReserved returns a fitting volume whose claimRef names the claim, or nil.
func (c *Cluster) findReserved(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	for _, key := range c.index.volumesByClaim[keyOf(claim)] {
		if volume := bestMatch(claim, c.volume(key.Name)); volume != nil {
			return volume
		}
	}
	return nil
}

// findClaim returns a claim that could take a free volume, or nil. It spares
// waking every unbound claim whenever a volume becomes free.
func (c *Cluster) findClaim(volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	if volume.Spec.ClaimRef != nil {
		return nil
	}
	for _, pool := range c.index.unboundClaims.of(volumehelpers.GetPersistentVolumeClass(volume)) {
		for key := range pool.all() {
			claim := c.claim(key)
			if waitsForConsumer(c.classOf(claim)) || bestMatch(claim, volume) == nil {
				break
			}
			if _, lost := claim.Annotations[volumehelpers.AnnBindCompleted]; !lost {
				return claim
			}
		}
	}
	return nil
}

func bestMatch(claim *corev1.PersistentVolumeClaim, volumes ...*corev1.PersistentVolume) *corev1.PersistentVolume {
	var accessible []*corev1.PersistentVolume
	for _, volume := range volumes {
		if volumehelpers.CheckAccessModes(claim, volume) {
			accessible = append(accessible, volume)
		}
	}
	// The only error is for a bad selector, which validation has refused.
	best, _ := volumehelpers.FindMatchingVolume(claim, accessible, nil, nil, false, true)
	return best
}

// satisfies reports whether a free volume will do for a claim, labels aside.
func satisfies(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return volume.DeletionTimestamp == nil &&
		volume.Spec.Capacity.Storage().Cmp(*requested(claim)) >= 0 &&
		volumehelpers.GetPersistentVolumeClass(volume) == volumehelpers.GetPersistentVolumeClaimClass(claim) &&
		ptr.Deref(volume.Spec.VolumeAttributesClassName, "") == ptr.Deref(claim.Spec.VolumeAttributesClassName, "") &&
		!volumehelpers.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec) &&
		volumehelpers.CheckAccessModes(claim, volume)
}
