package controllerruntime

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tandem/tandem/versioncache"
)

const (
	// maxSteps is how many writes an informer may lag by. The events of earlier ones are delivered.
	maxSteps = 10000
	// answerPatience is for how long after a write began its events wait for its answer.
	answerPatience = 3 * time.Second
)

// OwnWrites keeps one controller from being woken by its own writes. The zero value is ready to use. Give each
// controller its own, since one's writes are news to another.
//
// A write is the controller's if it goes through the client of [NewManager] or [NewCluster] with the context of a
// tracked reconcile. No reconcile follows it, so finish the work in the same call, or ask for a requeue.
type OwnWrites struct {
	mu sync.Mutex
	// steps is a set. A versioncache would not do: it skips a write once, and here any number of watches may ask.
	steps    *lru.Cache
	inFlight []*flight

	skipped, delivered atomic.Uint64
}

// A step is the change that one write made to an object, as an event shows it.
type step struct {
	uid      types.UID
	from, to string // Versions. A create has no from, and a removal has neither.
	// comparedAs is nil if the answer was compared with the request. Otherwise it is the Go type in which the copies were
	// compared: another may have fields that this one lacks, and a stranger's change in them.
	comparedAs reflect.Type
	// atOnce limits a removal to that of an object which was never terminating.
	atOnce bool
}

func removal(uid types.UID) step { return step{uid: uid} }

// A flight is a write whose answer is still to come.
type flight struct {
	region       region
	generateName string
	done         <-chan struct{} // Closed with the answer, or after answerPatience.
}

func (f *flight) mayChange(obj client.Object) bool {
	if f.region.Name == "" && f.generateName != "" && f.generateName != obj.GetGenerateName() {
		return false
	}
	return f.region.covers(region(toolscache.MetaObjectToName(obj)))
}

type ownWritesKey struct{}

// Track returns a reconciler that calls r, and whose writes are this controller's.
func (o *OwnWrites) Track(r reconcile.Reconciler) reconcile.Reconciler {
	if r == nil {
		return nil // The builder refuses it.
	}
	return reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		return r.Reconcile(o.Context(ctx), req)
	})
}

// Context returns a context whose writes are this controller's. It is Track for reconcilers of other request types.
func (o *OwnWrites) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, ownWritesKey{}, o)
}

// ownWritesOf returns nil for a write that is not tracked. begin and record do nothing then.
func ownWritesOf(ctx context.Context) *OwnWrites {
	o, _ := ctx.Value(ownWritesKey{}).(*OwnWrites)
	return o
}

// Skip returns a predicate, for any number of watches, that drops an event if it is certain to show one of the
// controller's writes and nothing else. In doubt it delivers. Resyncs, tombstones, the initial list and
// changes of finalizers always pass.
func (o *OwnWrites) Skip() predicate.Predicate {
	return predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool {
			return o.count(e.Object != nil && !e.IsInInitialList &&
				o.made(e.Object, step{uid: e.Object.GetUID(), to: e.Object.GetResourceVersion()}))
		},
		UpdateFunc: func(e event.UpdateEvent) bool {
			return o.count(e.ObjectOld != nil && e.ObjectNew != nil && o.updated(e.ObjectOld, e.ObjectNew))
		},
		DeleteFunc: func(e event.DeleteEvent) bool {
			return o.count(e.Object != nil && !e.DeleteStateUnknown && o.removed(e.Object))
		},
	}
}

// Stats returns the counts of the predicates. Only Skipped and Delivered are set.
func (o *OwnWrites) Stats() versioncache.Stats {
	return versioncache.Stats{Skipped: o.skipped.Load(), Delivered: o.delivered.Load()}
}

func (o *OwnWrites) count(ours bool) (deliver bool) {
	if ours {
		o.skipped.Add(1)
	} else {
		o.delivered.Add(1)
	}
	return !ours
}

func (o *OwnWrites) updated(old, now client.Object) bool {
	s := step{uid: now.GetUID(), from: old.GetResourceVersion(), to: now.GetResourceVersion()}
	if s.from == s.to || old.GetUID() != s.uid {
		return false
	}
	// Many reconcilers add their finalizer and return, and count on its event for the rest of their work.
	if !slices.Equal(old.GetFinalizers(), now.GetFinalizers()) {
		return false
	}
	// The server marks a pod before it removes it, even if there is no grace period to wait for.
	return o.made(now, s) || dueByMetadata(now) && o.made(now, removal(s.uid))
}

func (o *OwnWrites) removed(obj client.Object) bool {
	return o.made(obj, removal(obj.GetUID())) || obj.GetDeletionTimestamp() == nil && o.made(obj, step{uid: obj.GetUID(), atOnce: true})
}

// made reports whether s was our write, and waits for the writes in flight that may turn out to be it.
func (o *OwnWrites) made(obj client.Object, s step) bool {
	known, flights := o.lookUp(obj, s)
	if known || len(flights) == 0 {
		return known
	}
	for _, f := range flights {
		<-f.done
	}
	known, _ = o.lookUp(obj, s)
	return known
}

func (o *OwnWrites) lookUp(obj client.Object, s step) (known bool, flights []*flight) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.steps != nil {
		_, vouchedFor := o.steps.Get(s)
		s.comparedAs = reflect.TypeOf(obj)
		_, compared := o.steps.Get(s)
		known = vouchedFor || compared
	}
	for _, f := range o.inFlight {
		if f.mayChange(obj) {
			flights = append(flights, f)
		}
	}
	return known, flights
}

// begin notes a write that is about to be sent. Call end once it is recorded.
func (o *OwnWrites) begin(w write) (end func()) {
	if o == nil {
		return func() {}
	}
	patience, stop := context.WithTimeout(context.Background(), answerPatience)
	f := &flight{region: w.touched(), generateName: w.sent().GetGenerateName(), done: patience.Done()}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.inFlight = append(o.inFlight, f)
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.inFlight = slices.DeleteFunc(o.inFlight, func(other *flight) bool { return other == f })
		stop()
	}
}

// record notes the step that a write made, if it is certain that the step is all ours.
func (o *OwnWrites) record(w write, before copies) {
	if o == nil || w.inDoubt() || !w.succeeded() {
		return
	}
	s := step{uid: w.uid(), to: w.answer().GetResourceVersion()}
	switch {
	case w.isDeleteAll():
		_ = w.answer().EachListItem(func(item runtime.Object) error { // An answer that is no list names nothing.
			o.add(step{uid: item.(client.Object).GetUID(), atOnce: true})
			return nil
		})
	case w.removed():
		o.add(removal(s.uid))
	case w.isDelete(), s.to == "":
		// An object that has begun to terminate is news, above all to whoever holds its finalizer.
	case w.code == http.StatusCreated && w.subresource == "":
		if storedAsSent(w) {
			o.add(s)
		}
	case w.request.Method == http.MethodPut:
		if s.from = w.sent().GetResourceVersion(); s.from != "" && storedAsSent(w) {
			o.add(s)
		}
	default:
		for v, base := range before {
			if s.from = base.GetResourceVersion(); base.GetUID() == s.uid && s.from != s.to && v.explains(w, base) {
				for _, s.comparedAs = range []reflect.Type{v.objectType, metadataType} { // Every form has all the metadata.
					o.add(s)
				}
			}
		}
	}
}

var metadataType = reflect.TypeFor[*metav1.PartialObjectMetadata]()

func (o *OwnWrites) add(s step) {
	if s.uid == "" {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.steps == nil {
		o.steps = lru.New(maxSteps)
	}
	o.steps.Add(s, nil)
}
