package controllerruntime

import (
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// An answer can tell two things for which the assume cache has no method. Each is stored as a mark on the recorded
// copy, and is removed before a reader sees that.
const (
	// deselectedMark is the self link, which no server sets any more, of an object outside the informer's selectors.
	// Recording a delete instead would keep the object hidden after a later write brought it back.
	deselectedMark = "tandem.internal/deselected"
	// heldMark is the only finalizer of a terminating object that is held by something else, as a Namespace is by its
	// spec. Without it the assume cache would take the object for gone.
	heldMark = "tandem.internal/held"
)

// marked returns the copy to record for an object that exists.
func marked(obj client.Object, selected bool) client.Object {
	held := dueByMetadata(obj)
	if selected && !held {
		return obj
	}
	obj = obj.DeepCopyObject().(client.Object)
	if !selected {
		obj.SetSelfLink(deselectedMark)
	}
	if held {
		obj.SetFinalizers([]string{heldMark})
	}
	return obj
}

// unmarked returns what readers see of a recorded or stored copy, or nil.
func unmarked(obj client.Object) client.Object {
	if obj.GetSelfLink() == deselectedMark {
		return nil
	}
	if finalizers := obj.GetFinalizers(); len(finalizers) == 1 && finalizers[0] == heldMark {
		obj = obj.DeepCopyObject().(client.Object)
		obj.SetFinalizers(nil)
	}
	return obj
}

// dueByMetadata reports whether obj is terminating with neither finalizers nor a grace period in its metadata.
func dueByMetadata(obj client.Object) bool {
	return obj.GetDeletionTimestamp() != nil && len(obj.GetFinalizers()) == 0 && ptr.Deref(obj.GetDeletionGracePeriodSeconds(), 0) == 0
}
