package controllerruntime

import (
	"bytes"
	"io"
	"net/http"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A transport carries the requests of a cluster's client and cache. It tells the views of each write, before the client
// gets its answer, and passes on both request and answer unchanged.
//
// Wrapping client.Client instead would not do. It drops the answer to a delete, which alone tells a terminating object
// from one that is gone, and it keeps of an answer only what the caller's form of the object can hold.
type transport struct {
	next    http.RoundTripper
	views   *registry
	decoder runtime.Decoder
}

// copies holds what each view showed of an object before a write. A view that showed nothing is left out.
type copies map[*view]client.Object

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.views.probed(req.Context(), req.URL) {
		// An error would show in client-go's metrics.
		return &http.Response{Request: req, StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
	}
	if r, ok := req.Context().Value(narrowKey{}).(region); ok {
		req = narrow(req, r)
	}
	to, isResource := parseTarget(req.URL.Path, t.views.prefix)
	if !isResource || req.Method == http.MethodGet || to.subresource == "token" { // A token leaves its account as it is.
		return t.next.RoundTrip(req)
	}
	w := write{target: to, request: req, sent: sync.OnceValue(func() document { return t.sent(req) })}
	if w.isDryRun() {
		return t.next.RoundTrip(req)
	}

	own := ownWritesOf(req.Context())
	defer own.begin(w)()
	t.views.written.Store(w.resource.GroupResource(), true)
	before := copies{}
	for _, v := range t.views.covering(to) {
		if obj, ok := v.overlay.get(to.key).(client.Object); ok {
			before[v] = obj
		}
	}

	response, err := t.next.RoundTrip(req)
	if err == nil {
		w.code, w.answer = t.answer(response)
	}
	// The views are looked up again, since an informer may have started meanwhile.
	for _, v := range t.views.covering(to) {
		v.noteWrite(w, before[v])
	}
	own.record(w, before)
	return response, err
}

// WrappedRoundTripper lets client-go reach the real transport, to close its idle connections.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) sent(req *http.Request) document {
	var body []byte
	if req.GetBody != nil {
		if reader, err := req.GetBody(); err == nil {
			body, _ = io.ReadAll(reader)
		}
	}
	return decode(t.decoder, req.Header.Get("Content-Type"), body)
}

// answer reads a response's body, and leaves one in its place that gives the same bytes and the same error.
func (t *transport) answer(response *http.Response) (code int, answer func() document) {
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	if err != nil {
		rest, broken := io.Pipe()
		broken.CloseWithError(err)
		response.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), rest))
		return 0, nil
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response.StatusCode, sync.OnceValue(func() document { return decode(t.decoder, response.Header.Get("Content-Type"), body) })
}
