package versioncache

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Filter reports whether an event is of interest. oldObj is nil for an add, and newObj is nil for a deletion.
// Put filters in [Options.Filters], or call them from a predicate.
type Filter func(oldObj, newObj metav1.Object) bool

// HasLabel returns a filter that accepts objects with the label key and, if values are given, one of those values.
// The label may be on the old or the new object, so the update that removes it is accepted.
func HasLabel(key string, values ...string) Filter {
	values = slices.Clone(values)
	has := func(obj metav1.Object) bool {
		if present(obj) == nil {
			return false
		}
		value, ok := obj.GetLabels()[key]
		return ok && (len(values) == 0 || slices.Contains(values, value))
	}
	return func(oldObj, newObj metav1.Object) bool { return has(newObj) || has(oldObj) }
}

// NotStatusOnly is a [Filter] that drops updates which change nothing but the status. A new generation or UID counts
// as a change, and so does a change of labels, annotations, finalizers, owners or deletion timestamp.
//
// It accepts adds, deletions and resyncs. It also accepts every update of a kind that keeps no generation, such as a
// ConfigMap or a PersistentVolumeClaim, since the metadata does not tell what changed there.
func NotStatusOnly(oldObj, newObj metav1.Object) bool {
	return present(oldObj) == nil || present(newObj) == nil ||
		newObj.GetGeneration() == 0 ||
		oldObj.GetGeneration() != newObj.GetGeneration() ||
		oldObj.GetResourceVersion() == newObj.GetResourceVersion() ||
		oldObj.GetUID() != newObj.GetUID() ||
		!oldObj.GetDeletionTimestamp().Equal(newObj.GetDeletionTimestamp()) ||
		!slices.Equal(oldObj.GetFinalizers(), newObj.GetFinalizers()) ||
		!maps.Equal(oldObj.GetLabels(), newObj.GetLabels()) ||
		!maps.Equal(oldObj.GetAnnotations(), newObj.GetAnnotations()) ||
		!equality.Semantic.DeepEqual(oldObj.GetOwnerReferences(), newObj.GetOwnerReferences())
}
