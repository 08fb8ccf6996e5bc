package fakecluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// resize acts as the resizer of a CSI driver that needs no help from the node.
func (c *Cluster) resize(claim *corev1.PersistentVolumeClaim) bool {
	volume := c.volume(claim.Spec.VolumeName)
	if claim.Status.Phase != corev1.ClaimBound || handleOf(volume) == "" || !c.serves(volume.Spec.CSI.Driver) ||
		volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != claim.UID {
		return false
	}
	return c.expand(claim, volume) || c.modify(claim, volume)
}

// expand marks the claim as Resizing, grows the volume, and reports the result.
func (c *Cluster) expand(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) bool {
	isResizing := func(condition corev1.PersistentVolumeClaimCondition) bool {
		return condition.Type == corev1.PersistentVolumeClaimResizing
	}
	size := corev1.ResourceList{corev1.ResourceStorage: *requested(claim)}
	switch {
	case size.Storage().Cmp(*claim.Status.Capacity.Storage()) <= 0:
		return false
	case !slices.ContainsFunc(claim.Status.Conditions, isResizing):
		return edit(c, Resizer, c.claims, claim, func(claim *corev1.PersistentVolumeClaim) {
			claim.Status.Conditions = append(claim.Status.Conditions, corev1.PersistentVolumeClaimCondition{
				Type: corev1.PersistentVolumeClaimResizing, Status: corev1.ConditionTrue, LastTransitionTime: *now(),
			})
			claim.Status.AllocatedResources = size
			claim.Status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{
				corev1.ResourceStorage: corev1.PersistentVolumeClaimControllerResizeInProgress,
			}
		})
	case size.Storage().Cmp(*volume.Spec.Capacity.Storage()) > 0:
		c.changeDisk(handleOf(volume), func(disk *Disk) { disk.Bytes = size.Storage().Value() })
		return edit(c, Resizer, c.volumes, volume, func(volume *corev1.PersistentVolume) { volume.Spec.Capacity = size })
	default:
		return edit(c, Resizer, c.claims, claim, func(claim *corev1.PersistentVolumeClaim) {
			s := &claim.Status
			s.Capacity, s.AllocatedResources, s.AllocatedResourceStatuses = volume.Spec.Capacity, size, nil
			if s.Conditions = slices.DeleteFunc(s.Conditions, isResizing); len(s.Conditions) == 0 {
				s.Conditions = nil
			}
		})
	}
}

// modify applies the claim's attribute class, whether or not such a class exists.
func (c *Cluster) modify(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) bool {
	switch wanted := claim.Spec.VolumeAttributesClassName; {
	case ptr.Deref(wanted, "") == "" || ptr.Equal(wanted, claim.Status.CurrentVolumeAttributesClassName):
		return false
	case !ptr.Equal(wanted, volume.Spec.VolumeAttributesClassName):
		return edit(c, Resizer, c.volumes, volume, func(volume *corev1.PersistentVolume) { volume.Spec.VolumeAttributesClassName = wanted })
	default:
		return edit(c, Resizer, c.claims, claim, func(claim *corev1.PersistentVolumeClaim) {
			claim.Status.CurrentVolumeAttributesClassName = wanted
		})
	}
}
