package controllerruntime

import (
	"context"
	"reflect"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

const (
	// sweepEvery is a poll because a bookmark, or a relist that changes nothing, moves the store on without an event.
	sweepEvery = time.Second
	dateEvery  = time.Minute
)

// A form is a way to hold objects in Go. controller-runtime has an informer for each form that is read.
type form int

const (
	typedForm form = iota
	unstructuredForm
	metadataForm
)

// formOf takes an object or a list.
func formOf(obj runtime.Object) form {
	switch obj.(type) {
	case runtime.Unstructured:
		return unstructuredForm
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return metadataForm
	default:
		return typedForm
	}
}

// A view is one informer of the cache, with the client's writes laid over its store.
type view struct {
	toolscache.SharedIndexInformer
	views      *registry
	source     toolscache.ListerWatcherWithContext
	scope      scope
	kind       schema.GroupVersionKind
	form       form
	objectType reflect.Type // A pointer: to the kind's struct, to Unstructured or to PartialObjectMetadata.

	transform transform
	overlay   *overlay
	listing   chan struct{} // Full while a reader asks the server.
	// unseen holds, by UID, the objects that readers were shown and the informer has not received.
	unseen sync.Map
	// handlers holds the *serialHandler of each registration, so that the view can send events of its own.
	handlers sync.Map
	chores   sync.WaitGroup
}

// newView returns a view that has its informer even if there is an error. It shows no write until it is in views.
func newView(views *registry, scheme *runtime.Scheme, source toolscache.ListerWatcherWithContext, example runtime.Object,
	newInformer func(toolscache.ListerWatcher) toolscache.SharedIndexInformer,
) (v *view, err error) {
	v = &view{views: views, source: source, form: formOf(example), objectType: reflect.TypeOf(example), listing: make(chan struct{}, 1)}
	v.SharedIndexInformer = newInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// A first list at version 0 may be stale, and lack a write that was made before there was a view to show it.
			if options.ResourceVersion == "0" && views.mustStartFresh(v.scope.resource.GroupResource()) {
				options.ResourceVersion = ""
			}
			return source.ListWithContext(ctx, options)
		},
		WatchFuncWithContext: source.WatchWithContext,
	})
	v.overlay = newOverlay(v.GetIndexer())
	if v.scope, err = scopeOf(views, source); err != nil {
		return v, err
	}
	v.kind, err = apiutil.GVKForObject(example, scheme)
	return v, err
}

func (v *view) AddIndexers(indexers toolscache.Indexers) error {
	if err := v.SharedIndexInformer.AddIndexers(indexers); err != nil {
		return err
	}
	return v.overlay.objects.AddIndexers(indexers)
}

// RunWithContext runs the informer, and leaves nothing of the view behind.
func (v *view) RunWithContext(ctx context.Context) {
	var last string
	v.chores.Go(func() { wait.UntilWithContext(ctx, func(context.Context) { last = v.sweep(last) }, sweepEvery) })
	v.chores.Go(func() { wait.UntilWithContext(ctx, v.dateLeftovers, dateEvery) })
	v.SharedIndexInformer.RunWithContext(ctx)
	v.views.remove(v)
	v.chores.Wait()
}

// sweep drops what the informer has caught up with. It takes the store's version at the last sweep, and returns this one's.
func (v *view) sweep(last string) string {
	at := v.overlay.storeVersion()
	if !reached(at, last) { // The server was restored. Versions from before cannot be compared with those from now.
		v.overlay.sweep(unknownVersion, false)
		v.overlay.doubt(region{}, unknownVersion)
		v.announceUnseen(unknownVersion)
	}
	v.overlay.sweep(at, v.scope.hasSelector())
	v.announceUnseen(at)
	return at
}

// show lays an object that the informer's selectors match over the store, and takes it over.
func (v *view) show(obj client.Object) {
	key, uid, version := toolscache.MetaObjectToName(obj), obj.GetUID(), obj.GetResourceVersion()
	if reached(v.overlay.storeVersion(), version) {
		return
	}
	// The informer never stores an object that its transform fails on, and logs that itself.
	transformed, err := v.transform.apply(obj)
	if obj, ok := transformed.(client.Object); ok && err == nil && v.overlay.set(key, version, obj) && !v.overlay.stores(key, uid) {
		v.unseen.Store(uid, obj)
	}
}
