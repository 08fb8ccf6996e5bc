package fakecluster

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// index lets a controller find related objects without a scan.
type index struct {
	volumesByClaim references // by claimRef
	claimsByVolume references // by volumeName
	clonesBySource references // only those that have no volume yet
	podsByClaim    references // only those that have a node

	freeVolumes   pools // Available, with no claimRef
	unboundClaims pools // with no volumeName

	swept map[types.UID]bool // terminating namespaces whose contents have been deleted
}

// react brings the index up to date with a change, and wakes the controllers
// for every object that the change may concern.
func (c *Cluster) react(key cache.ObjectName, before, after Object) {
	c.track(key, before, false)
	c.track(key, after, true)
	if namespace := c.namespace(key.Namespace); after == nil && namespace != nil && namespace.DeletionTimestamp != nil {
		c.enqueue(deleteNamespaces, keyOf(namespace))
	}
}

func (c *Cluster) track(key cache.ObjectName, obj Object, present bool) {
	c.wakeSnapshots(key, obj)
	switch obj := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		c.trackClaim(key, obj, present)
	case *corev1.PersistentVolume:
		c.trackVolume(key, obj, present)
	case *corev1.Pod:
		c.trackPod(key, obj, present)
	case *storagev1.StorageClass:
		for _, class := range []string{obj.Name, ""} {
			for _, pool := range c.index.unboundClaims.of(class) {
				for claim := range pool.all() {
					c.enqueue(bindClaims, claim)
					c.enqueue(provisionClaims, claim)
				}
			}
		}
	case *corev1.Namespace:
		if obj.DeletionTimestamp != nil {
			c.enqueue(deleteNamespaces, key)
		}
	}
}

func (c *Cluster) trackClaim(key cache.ObjectName, claim *corev1.PersistentVolumeClaim, present bool) {
	ix, spec := &c.index, &claim.Spec
	if spec.VolumeName != "" {
		ix.claimsByVolume.set(cache.ObjectName{Name: spec.VolumeName}, key, present)
	} else {
		shape := fmt.Sprint(requested(claim).Value(), spec.AccessModes, *spec.VolumeMode,
			[]string{ptr.Deref(spec.VolumeAttributesClassName, ""), metav1.FormatLabelSelector(spec.Selector)})
		ix.unboundClaims.set(volumehelpers.GetPersistentVolumeClaimClass(claim), shape, key, present)
		if isClaim(spec.DataSource) {
			ix.clonesBySource.set(cache.NewObjectName(key.Namespace, spec.DataSource.Name), key, present)
		}
	}
	if present {
		for _, j := range []job{bindClaims, protectClaims, provisionClaims, resizeClaims} {
			c.enqueue(j, key)
		}
		c.enqueue(provisionClaims, ix.clonesBySource[key]...)
	}
	c.enqueue(bindVolumes, ix.volumesByClaim[key]...)
}

func (c *Cluster) trackVolume(key cache.ObjectName, volume *corev1.PersistentVolume, present bool) {
	ix, spec := &c.index, &volume.Spec
	if spec.ClaimRef != nil {
		claim := cache.NewObjectName(spec.ClaimRef.Namespace, spec.ClaimRef.Name)
		ix.volumesByClaim.set(claim, key, present)
		c.enqueue(bindClaims, claim)
		c.enqueue(provisionClaims, claim)
	} else if volume.Status.Phase == corev1.VolumeAvailable && volume.DeletionTimestamp == nil {
		shape := fmt.Sprint(spec.Capacity.Storage().Value(), spec.AccessModes, *spec.VolumeMode,
			[]string{ptr.Deref(spec.VolumeAttributesClassName, "")})
		ix.freeVolumes.set(volumehelpers.GetPersistentVolumeClass(volume), shape, key, present)
	}
	if present {
		for _, j := range []job{bindVolumes, protectVolumes, reclaimVolumes} {
			c.enqueue(j, key)
		}
	}
	c.enqueue(bindClaims, ix.claimsByVolume[key]...)
	c.enqueue(resizeClaims, ix.claimsByVolume[key]...)
}

func (c *Cluster) trackPod(key cache.ObjectName, pod *corev1.Pod, present bool) {
	if pod.Spec.NodeName == "" {
		return
	}
	for i := range pod.Spec.Volumes {
		if name := claimName(pod, &pod.Spec.Volumes[i]); name != "" {
			claim := cache.NewObjectName(pod.Namespace, name)
			c.index.podsByClaim.set(claim, key, present)
			c.enqueue(protectClaims, claim)
		}
	}
}

// claimName is empty if the pod's volume uses no claim.
func claimName(pod *corev1.Pod, volume *corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, volume)
	default:
		return ""
	}
}
