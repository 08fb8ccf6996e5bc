package syncer

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Transform is an informer transform that saves memory by dropping what the syncer never reads: the managed fields and
// kubectl's last applied configuration of the kinds that it watches, and the status of nodes. Other kinds are left as
// they are. Use it, with informers.WithTransform, unless the host reads those fields from the same factory or sends
// the factory's objects back in updates.
func Transform(obj any) (any, error) {
	var meta *metav1.ObjectMeta
	switch o := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		meta = &o.ObjectMeta
	case *corev1.PersistentVolume:
		meta = &o.ObjectMeta
	case *corev1.Namespace:
		meta = &o.ObjectMeta
	case *storagev1.StorageClass:
		meta = &o.ObjectMeta
	case *corev1.Node:
		meta, o.Status = &o.ObjectMeta, corev1.NodeStatus{}
	default:
		return obj, nil
	}
	meta.ManagedFields = nil
	delete(meta.Annotations, corev1.LastAppliedConfigAnnotation)
	return obj, nil
}
