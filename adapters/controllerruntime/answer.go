package controllerruntime

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// An answer is what came of a write.
type answer struct {
	// code is 0 if err is set.
	code   int
	header http.Header
	body   []byte
	err    error
	// object is the body: the object, a subresource, a list or a Status. It is empty if that is not JSON.
	object *unstructured.Unstructured
	// recovered says that the real answer was lost, and that the object was read afterwards.
	recovered bool
}

// response hands the answer on to the client.
func (a answer) response(req *http.Request) (*http.Response, error) {
	if a.err != nil {
		return nil, a.err
	}
	return &http.Response{
		Request: req, StatusCode: a.code, Status: http.StatusText(a.code),
		Header: a.header, Body: bodyOf(a.body), ContentLength: int64(len(a.body)),
	}, nil
}

func (a answer) succeeded() bool {
	return a.code >= http.StatusOK && a.code < http.StatusMultipleChoices
}

// lost says that the write may or may not have happened, or be about to.
func (a answer) lost() bool { return a.err != nil || a.code >= http.StatusInternalServerError }

func (a answer) isStatus() bool {
	return a.object.GetKind() == "Status" && a.object.GetAPIVersion() == "v1"
}

func (a answer) alreadyExists() bool {
	return a.isStatus() && a.object.Object["reason"] == string(metav1.StatusReasonAlreadyExists)
}

// uid returns that of the object which the answer is about.
func (a answer) uid() types.UID {
	if a.isStatus() {
		uid, _, _ := unstructured.NestedString(a.object.Object, "details", "uid")
		return types.UID(uid)
	}
	return a.object.GetUID()
}

// removed reports whether a successful write took its object off the server.
func removed(w write, a answer) bool {
	obj := a.object
	if obj.GetDeletionTimestamp() == nil {
		// A delete is answered with a Status or, for some kinds, with the object as it last was.
		return w.isDelete() && obj.GetKind() != ""
	}
	if obj.GetAPIVersion() == "v1" && obj.GetKind() == "Namespace" {
		if inSpec, _, _ := unstructured.NestedStringSlice(obj.Object, "spec", "finalizers"); len(inSpec) > 0 {
			return false
		}
	}
	return dueByMetadata(obj)
}
