package controllerruntime

import (
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// A write is a request of the client that may change something, and what came of it.
type write struct {
	target
	request *http.Request
	// code is the answer's status, or 0 if no whole answer came.
	code int
	// Both are decoded on first use, since most writes need only one of them, or neither.
	sent, answer func() document
}

func (w write) isCreate() bool { return w.request.Method == http.MethodPost && w.subresource == "" }

func (w write) isDelete() bool { return w.request.Method == http.MethodDelete }

func (w write) isDeleteAll() bool { return w.isDelete() && w.key.Name == "" }

func (w write) isDryRun() bool {
	return w.request.URL.Query().Has("dryRun") || w.isDelete() && w.sent().Object["dryRun"] != nil
}

func (w write) succeeded() bool {
	return w.code >= http.StatusOK && w.code < http.StatusMultipleChoices
}

// inDoubt says that nothing tells whether the write happened. A delete whose options we cannot read may be a dry run.
func (w write) inDoubt() bool {
	unreadable := w.isDelete() && w.request.ContentLength != 0 && w.sent().Object == nil
	return w.code == 0 || w.code >= http.StatusInternalServerError || unreadable
}

// touched returns what the write may have changed. Only its answer has the name of a create with generateName.
func (w write) touched() region {
	r := region(w.key)
	switch {
	case w.isCreate() && w.succeeded():
		r.Name = w.answer().GetName()
	case w.isCreate():
		r.Name = w.sent().GetName()
	}
	return r
}

// uid returns that of the object which the answer is about.
func (w write) uid() types.UID {
	if uid, ok, _ := unstructured.NestedString(w.answer().Object, "details", "uid"); ok && w.answer().GetKind() == "Status" {
		return types.UID(uid)
	}
	return w.answer().GetUID()
}

// mayHaveRemoved reports whether the answer shows nothing that keeps the object on the server. The version in such an
// answer can be older than the removal.
func (w write) mayHaveRemoved() bool {
	// A delete that removes at once is answered with a Status or, for some kinds, with the object as it last was.
	return dueByMetadata(w.answer()) || w.isDelete() && w.answer().GetDeletionTimestamp() == nil
}

// removed reports whether a successful write took its object off the server. A Namespace is also held by its spec.
func (w write) removed() bool {
	return w.mayHaveRemoved() && w.uid() != "" && w.resource.GroupResource() != corev1.Resource("namespaces")
}

// dueByMetadata reports whether obj is terminating with neither finalizers nor a grace period in its metadata.
func dueByMetadata(obj metav1.Object) bool {
	return obj.GetDeletionTimestamp() != nil && len(obj.GetFinalizers()) == 0 && ptr.Deref(obj.GetDeletionGracePeriodSeconds(), 0) == 0
}
