package plan

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

func classRetains(class *storagev1.StorageClass) bool {
	return class != nil && class.ReclaimPolicy != nil && *class.ReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

// ClassWaits takes a class that does not exist to bind at once, as the binder does.
func ClassWaits(class *storagev1.StorageClass) bool {
	return class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// SelectedNode returns the node that a scheduler has chosen for a claim, or "".
func SelectedNode(claim *pvc) string { return claim.Annotations[volumehelper.AnnSelectedNode] }
