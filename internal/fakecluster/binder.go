package fakecluster

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// inTreePrefix starts the names of the provisioners that the binder runs itself.
const inTreePrefix = "kubernetes.io/"

func (c *Cluster) syncClaim(claim *corev1.PersistentVolumeClaim) bool {
	volume := c.volume(claim.Spec.VolumeName)
	switch {
	case metav1.HasAnnotation(claim.ObjectMeta, volumehelpers.AnnBindCompleted):
		if volume != nil && (volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID == claim.UID) {
			return c.bind(volume, claim)
		}
		return c.markUnbound(claim, corev1.ClaimLost)
	case claim.Spec.VolumeName == "":
		if match := c.findVolume(claim); match != nil {
			return c.bind(match, claim)
		}
		return c.askForVolume(claim) || c.markUnbound(claim, corev1.ClaimPending)
	case volume != nil && (volumehelpers.IsVolumeBoundToClaim(volume, claim) || volume.Spec.ClaimRef == nil && satisfies(volume, claim)):
		return c.bind(volume, claim)
	default:
		return c.markUnbound(claim, corev1.ClaimPending)
	}
}

// askForVolume settles a claim's class, and then calls on its provisioner.
func (c *Cluster) askForVolume(claim *corev1.PersistentVolumeClaim) bool {
	if name := c.defaultClassFor(claim); name != nil {
		return edit(c, Binder, c.claims, claim, func(claim *corev1.PersistentVolumeClaim) { claim.Spec.StorageClassName = name })
	}
	class := c.classOf(claim)
	if class == nil || strings.HasPrefix(class.Provisioner, inTreePrefix) ||
		waitsForConsumer(class) && !volumehelpers.IsDelayBindingProvisioning(claim) ||
		claim.Annotations[volumehelpers.AnnStorageProvisioner] == class.Provisioner {
		return false
	}
	return edit(c, Binder, c.claims, claim, func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnStorageProvisioner, class.Provisioner)
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnBetaStorageProvisioner, class.Provisioner)
	})
}

// bind makes the next of the four writes of a binding, in the stock order.
func (c *Cluster) bind(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	if ref := volume.Spec.ClaimRef; ref == nil || ref.UID != claim.UID || ref.Name != claim.Name || ref.Namespace != claim.Namespace {
		return edit(c, Binder, c.volumes, volume, func(volume *corev1.PersistentVolume) {
			if !volumehelpers.IsVolumeBoundToClaim(volume, claim) {
				metav1.SetMetaDataAnnotation(&volume.ObjectMeta, volumehelpers.AnnBoundByController, "yes")
			}
			volume.Spec.ClaimRef = referenceTo(claim)
		})
	}
	if c.setPhase(volume, corev1.VolumeBound) {
		return true
	}
	if claim.Spec.VolumeName == "" || !metav1.HasAnnotation(claim.ObjectMeta, volumehelpers.AnnBindCompleted) {
		return edit(c, Binder, c.claims, claim, func(claim *corev1.PersistentVolumeClaim) {
			if claim.Spec.VolumeName == "" {
				claim.Spec.VolumeName = volume.Name
				metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnBoundByController, "yes")
			}
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnBindCompleted, "yes")
		})
	}
	if claim.Status.Phase == corev1.ClaimBound && slices.Equal(claim.Status.AccessModes, volume.Spec.AccessModes) {
		return false
	}
	return edit(c, Binder, c.claims, claim, func(claim *corev1.PersistentVolumeClaim) {
		// Once the claim is Bound, these two are the resizer's.
		if claim.Status.Phase != corev1.ClaimBound {
			claim.Status.Capacity = volume.Spec.Capacity
		}
		if claim.Status.Phase == corev1.ClaimPending {
			claim.Status.CurrentVolumeAttributesClassName = volume.Spec.VolumeAttributesClassName
		}
		claim.Status.Phase, claim.Status.AccessModes = corev1.ClaimBound, volume.Spec.AccessModes
	})
}

func referenceTo(claim *corev1.PersistentVolumeClaim) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim",
		Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID, ResourceVersion: claim.ResourceVersion,
	}
}

func (c *Cluster) markUnbound(claim *corev1.PersistentVolumeClaim, phase corev1.PersistentVolumeClaimPhase) bool {
	if s := &claim.Status; s.Phase == phase && len(s.AccessModes) == 0 && len(s.Capacity) == 0 && s.CurrentVolumeAttributesClassName == nil {
		return false
	}
	return edit(c, Binder, c.claims, claim, func(claim *corev1.PersistentVolumeClaim) {
		s := &claim.Status
		s.Phase, s.AccessModes, s.Capacity, s.CurrentVolumeAttributesClassName = phase, nil, nil, nil
	})
}

func (c *Cluster) syncVolume(volume *corev1.PersistentVolume) bool {
	ref := volume.Spec.ClaimRef
	if ref == nil || ref.UID == "" {
		if c.setPhase(volume, corev1.VolumeAvailable) {
			return true
		}
		claim := c.findClaim(volume)
		return claim != nil && c.syncClaim(claim)
	}
	switch claim := c.claim(cache.NewObjectName(ref.Namespace, ref.Name)); {
	case claim == nil || claim.UID != ref.UID:
		return c.release(volume)
	case claim.Spec.VolumeName == "":
		return false // the claim's own sync decides
	case claim.Spec.VolumeName == volume.Name:
		return c.setPhase(volume, corev1.VolumeBound)
	case metav1.HasAnnotation(volume.ObjectMeta, volumehelpers.AnnDynamicallyProvisioned) && hasDeletePolicy(volume):
		return c.release(volume) // it was made for a claim that has bound elsewhere
	default:
		return edit(c, Binder, c.volumes, volume, func(volume *corev1.PersistentVolume) {
			volume.Spec.ClaimRef.UID = ""
			if metav1.HasAnnotation(volume.ObjectMeta, volumehelpers.AnnBoundByController) {
				volume.Spec.ClaimRef = nil
				delete(volume.Annotations, volumehelpers.AnnBoundByController)
			}
		})
	}
}

// release handles a volume that its claim no longer needs.
func (c *Cluster) release(volume *corev1.PersistentVolume) bool {
	if phase := volume.Status.Phase; phase != corev1.VolumeReleased && phase != corev1.VolumeFailed {
		return c.setPhase(volume, corev1.VolumeReleased)
	}
	provisioner, provisioned := volume.Annotations[volumehelpers.AnnDynamicallyProvisioned]
	external := volume.Spec.CSI != nil || provisioned && !strings.HasPrefix(provisioner, inTreePrefix)
	switch hostPath := ptr.Deref(volume.Spec.HostPath, corev1.HostPathVolumeSource{}).Path; {
	case !hasDeletePolicy(volume), external, volume.DeletionTimestamp != nil:
		return false
	case strings.HasPrefix(path.Clean(hostPath), "/tmp/"):
		// The one kind of volume that the stock binder can delete by itself.
		c.terminate(Binder.writer(), c.volumes, volume, nil)
		return true
	default:
		return c.setPhase(volume, corev1.VolumeFailed)
	}
}

func hasDeletePolicy(volume *corev1.PersistentVolume) bool {
	return volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

func (c *Cluster) setPhase(volume *corev1.PersistentVolume, phase corev1.PersistentVolumePhase) bool {
	return volume.Status.Phase != phase &&
		edit(c, Binder, c.volumes, volume, func(volume *corev1.PersistentVolume) { volume.Status.Phase = phase })
}
