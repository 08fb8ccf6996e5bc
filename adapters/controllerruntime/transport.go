package controllerruntime

import (
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// A writeTransport shows the client's writes in the views, before the client gets their answers.
//
// Wrapping client.Client instead would not do. It drops the answer to a delete, which alone tells a terminating object
// from one that is gone, and it keeps of an answer only what the caller's form of the object can hold.
type writeTransport struct {
	next    http.RoundTripper
	prefix  string
	views   *registry
	decoder runtime.Decoder
	live    dynamic.Interface
	doubts  *doubts
}

// copies holds what each view showed of an object before a write. A view that showed nothing is left out.
type copies map[*view]client.Object

func (t *writeTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	to, isResource := parseTarget(req.URL.Path, t.prefix)
	if !isResource || req.Method == http.MethodGet || to.subresource == "token" { // A token leaves its account as it is.
		return t.next.RoundTrip(req)
	}
	w, err := readWrite(req, to, t.decoder)
	switch {
	case err != nil:
		return nil, err
	case w.isDryRun():
		return t.next.RoundTrip(w.newRequest())
	case w.isCreate() && w.key.Name == "" && w.content.GetGenerateName() != "":
		return t.createWithGeneratedName(w).response(req)
	default:
		return t.write(w).response(req)
	}
}

// WrappedRoundTripper lets client-go reach the real transport, to close its idle connections.
func (t *writeTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *writeTransport) write(w write) answer {
	own := ownWritesOf(w.context())
	defer own.begin(w.key)()
	t.views.noteWrite(w.resource.GroupResource())
	before := copies{}
	for _, v := range t.views.covering(w.target) {
		if obj := v.get(w.key); obj != nil {
			before[v] = obj
		}
	}

	a := w.send(t.next)
	if a.lost() && w.nameChosenHere {
		a = t.recoverCreate(w, a)
	}
	if w.isCreate() && a.succeeded() {
		w.key.Name = a.object.GetName() // A webhook may have chosen it, or the body was not readable here.
	}
	// The views are looked up again, since an informer may have started meanwhile.
	views := t.views.covering(w.target)
	var err error
	switch {
	case w.key.Name == "":
		if a.succeeded() && w.isDelete() && !w.mayBeDryRun() {
			err = t.showDeletedCollection(w, a, views, own)
		}
	case a.succeeded() && !w.mayBeDryRun():
		err = t.showAnswer(w, a, views, before)
		own.record(w, a, before)
	case a.succeeded() || a.lost() && !w.nameChosenHere:
		err = t.reread(w.context(), w.key, views)
	}
	// The write stands, so the caller must not be told that it failed. Its event will bring the cache up to date.
	if err != nil && a.succeeded() {
		log.FromContext(w.context()).Error(err, "Reads may lack a write until the informer has it",
			"resource", w.resource.GroupResource(), "object", w.key)
	}
	return a
}

func (t *writeTransport) showAnswer(w write, a answer, views []*view, before copies) (err error) {
	gone := removed(w, a)
	var uninformed []*view
	for _, v := range views {
		switch {
		case gone && !a.isStatus():
			err = errors.Join(err, v.hide(a.object))
		case gone && before[v] != nil && before[v].GetUID() == a.uid(): // A Status has no version, and our copy does.
			err = errors.Join(err, v.hide(before[v]))
		case a.object.GroupVersionKind() == v.kind:
			err = errors.Join(err, v.show(a.object))
		default: // The answer is a Scale, in another version of the API, or a Status that tells too little.
			uninformed = append(uninformed, v)
		}
	}
	return errors.Join(err, t.reread(w.context(), w.key, uninformed))
}
