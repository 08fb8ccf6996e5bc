// Package removal tells from a copy of an object whether the API server is done keeping it.
package removal

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Due reports whether obj is terminating with nothing in sight to hold it, as is the answer to the write that removed
// its last finalizer. The server gives that answer with the old version, and deletes the object.
//
// It is not proof: a Namespace is held by its spec, which is seen here only in the typed form.
func Due(obj metav1.Object) bool {
	namespace, ok := obj.(*corev1.Namespace)
	return DueByMetadata(obj) && (!ok || len(namespace.Spec.Finalizers) == 0)
}

// DueByMetadata reports whether obj is terminating with neither finalizers nor a grace period in its metadata.
func DueByMetadata(obj metav1.Object) bool {
	if obj.GetDeletionTimestamp() == nil || len(obj.GetFinalizers()) > 0 {
		return false
	}
	grace := obj.GetDeletionGracePeriodSeconds()
	return grace == nil || *grace == 0
}
