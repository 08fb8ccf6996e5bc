package controllerruntime

import (
	"bytes"
	"context"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// A write is a request of the client that may change something. For a create, the target's name is that in the body.
type write struct {
	target
	request     *http.Request
	contentType string
	body        []byte
	// content is the body's fields: an object, a patch or delete options. It is empty for a JSON patch, and for a body
	// that cannot be decoded.
	content unstructured.Unstructured
	// nameChosenHere says that the caller asked for a generated name.
	nameChosenHere bool
}

func readWrite(req *http.Request, t target, decoder runtime.Decoder) (w write, err error) {
	w = write{target: t, request: req, contentType: req.Header.Get("Content-Type")}
	if req.Body != nil {
		defer req.Body.Close() //nolint:errcheck // It was only read.
		if w.body, err = io.ReadAll(req.Body); err != nil {
			return w, err
		}
	}
	// A body that cannot be decoded is sent all the same: the server has the last word on it.
	switch w.contentType {
	case runtime.ContentTypeProtobuf:
		if obj, kind, err := decoder.Decode(w.body, nil, nil); err == nil {
			obj.GetObjectKind().SetGroupVersionKind(*kind)
			w.content.Object, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		}
	case runtime.ContentTypeYAML, string(types.ApplyYAMLPatchType):
		_ = yaml.Unmarshal(w.body, &w.content.Object)
	default:
		_ = json.Unmarshal(w.body, &w.content.Object)
	}
	if w.isCreate() {
		w.key.Name = w.content.GetName()
	}
	return w, nil
}

func (w write) context() context.Context { return w.request.Context() }

func (w write) isCreate() bool { return w.request.Method == http.MethodPost && w.subresource == "" }

func (w write) isDelete() bool { return w.request.Method == http.MethodDelete }

func (w write) isDryRun() bool {
	inOptions, _, _ := unstructured.NestedStringSlice(w.content.Object, "dryRun")
	return w.request.URL.Query().Has("dryRun") || w.isDelete() && len(inOptions) > 0
}

// mayBeDryRun says that a delete's options could not be read, so that its answer proves nothing.
func (w write) mayBeDryRun() bool { return w.isDelete() && len(w.body) > 0 && w.content.Object == nil }

// newRequest returns the request to send, since the body of the original has been read.
func (w write) newRequest() *http.Request {
	req := w.request.Clone(w.context())
	if len(w.body) == 0 {
		req.Body = http.NoBody
		return req
	}
	req.Header.Set("Content-Type", w.contentType)
	req.GetBody = func() (io.ReadCloser, error) { return bodyOf(w.body), nil }
	req.Body, req.ContentLength = bodyOf(w.body), int64(len(w.body))
	return req
}

func bodyOf(data []byte) io.ReadCloser { return io.NopCloser(bytes.NewReader(data)) }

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

// send asks for the answer in JSON. That has the whole object, whichever form the caller wrote in and whichever fields
// its Go type knows, and every client can decode it.
func (w write) send(transport http.RoundTripper) answer {
	req := w.newRequest()
	req.Header.Set("Accept", runtime.ContentTypeJSON)
	a := answer{object: &unstructured.Unstructured{}}
	response, err := transport.RoundTrip(req)
	if err != nil {
		a.err = err
		return a
	}
	defer response.Body.Close() //nolint:errcheck // It was only read.
	if a.body, a.err = io.ReadAll(response.Body); a.err == nil {
		a.code, a.header = response.StatusCode, response.Header
		_ = json.Unmarshal(a.body, &a.object.Object)
	}
	return a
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
