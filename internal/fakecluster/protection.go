package fakecluster

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"
)

const (
	claimProtection  = "kubernetes.io/pvc-protection"
	volumeProtection = "kubernetes.io/pv-protection"
)

func (c *Cluster) protectClaim(claim *corev1.PersistentVolumeClaim) bool {
	return c.setFinalizer(Protection, c.claims, claim, claimProtection, claim.DeletionTimestamp == nil || c.inUse(claim))
}

func (c *Cluster) protectVolume(volume *corev1.PersistentVolume) bool {
	needed := volume.DeletionTimestamp == nil || volume.Status.Phase == corev1.VolumeBound
	return c.setFinalizer(Protection, c.volumes, volume, volumeProtection, needed)
}

func (c *Cluster) inUse(claim *corev1.PersistentVolumeClaim) bool {
	for _, key := range c.index.podsByClaim[keyOf(claim)] {
		pod := stored[*corev1.Pod](c.pods, key)
		// A pod that has stopped may be waiting for its own ephemeral claim to go.
		stopped := pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
		for i := range pod.Spec.Volumes {
			volume := &pod.Spec.Volumes[i]
			if claimName(pod, volume) == claim.Name && (volume.Ephemeral == nil || !stopped && ephemeral.VolumeIsForPod(pod, claim) == nil) {
				return true
			}
		}
	}
	return false
}
