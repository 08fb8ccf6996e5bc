package controllerruntime

import (
	"bytes"
	"context"
	"io"
	"net/http"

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
