package controllerruntime

import (
	"context"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/tandem/tandem/assumecache"
)

// A view is one informer of the cache, with the client's writes laid over its store.
type view struct {
	toolscache.SharedIndexInformer
	views      *registry
	scope      scope
	kind       schema.GroupVersionKind
	objectType reflect.Type // A pointer: to the kind's struct, to Unstructured or to PartialObjectMetadata.
	transform  toolscache.TransformFunc
	writes     *assumecache.Cache[client.Object]

	handlers handlers
	unseen   unseen
}

// newView returns a view that has its informer even if there is an error. It shows no write until it is in views.
func newView(views *registry, scheme *runtime.Scheme, prefix string, source toolscache.ListerWatcherWithContext, example runtime.Object,
	newInformer func(toolscache.ListerWatcher) toolscache.SharedIndexInformer,
) (v *view, err error) {
	v = &view{views: views, objectType: reflect.TypeOf(example)}
	v.SharedIndexInformer = newInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// A first list at version 0 may be stale, and lack a write that was made before there was a view to show it.
			if options.ResourceVersion == "0" && views.hasWritten(v.scope.resource.GroupResource()) {
				options.ResourceVersion = ""
			}
			return source.ListWithContext(ctx, options)
		},
		WatchFuncWithContext: source.WatchWithContext,
	})
	if v.scope, err = scopeOf(source, prefix); err != nil {
		return v, err
	}
	if v.kind, err = apiutil.GVKForObject(example, scheme); err != nil {
		return v, err
	}
	if v.writes, err = assumecache.New[client.Object](v.SharedIndexInformer, assumecache.Options{OnChange: v.writeEnded}); err != nil {
		return v, err
	}
	return v, v.watchForUnseen()
}

// RunWithContext runs the informer, and leaves nothing of the view behind.
func (v *view) RunWithContext(ctx context.Context) {
	v.SharedIndexInformer.RunWithContext(ctx)
	v.views.remove(v)
	v.writes.Close()
	v.handlers.close()
}

// get returns what readers see, or nil.
func (v *view) get(key toolscache.ObjectName) client.Object {
	obj, err := v.writes.Get(key)
	if err != nil {
		return nil
	}
	return unmarked(obj)
}

func (v *view) newObject() client.Object {
	return reflect.New(v.objectType.Elem()).Interface().(client.Object)
}

// decode returns an object as the informer would receive it.
func (v *view) decode(data []byte) (client.Object, error) {
	obj := v.newObject()
	if err := json.Unmarshal(data, obj); err != nil {
		return nil, fmt.Errorf("decode a %s: %w", v.kind.Kind, err)
	}
	if _, isUnstructured := obj.(runtime.Unstructured); !isUnstructured && !v.metadataOnly() {
		obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	}
	return obj, nil
}

var metadataForm = reflect.TypeFor[*metav1.PartialObjectMetadata]()

func (v *view) metadataOnly() bool { return v.objectType == metadataForm }

// convert returns an object as the informer would store it.
func (v *view) convert(answer *unstructured.Unstructured) (client.Object, error) {
	data, err := answer.MarshalJSON()
	if err != nil {
		return nil, err
	}
	obj, err := v.decode(data)
	if err != nil || v.transform == nil {
		return obj, err
	}
	transformed, err := v.transform(obj)
	if err != nil {
		return nil, fmt.Errorf("the cache's transform: %w", err)
	}
	if obj, ok := transformed.(client.Object); ok {
		return obj, nil
	}
	return nil, fmt.Errorf("the cache's transform returned %T, which is not an object", transformed)
}

// show lays the server's copy of an object, which exists, over the store.
func (v *view) show(answer *unstructured.Unstructured) error {
	obj, err := v.convert(answer)
	if err != nil {
		return err
	}
	selected := v.scope.selects(answer)
	if err := v.writes.RecordUpdate(marked(obj, selected)); err != nil {
		return err
	}
	if selected {
		v.expect(obj)
	}
	return nil
}

// hide takes an object that is certainly gone from readers. It does not affect a later one of the same name.
func (v *view) hide(last metav1.Object) error {
	gone := v.newObject()
	gone.SetNamespace(last.GetNamespace())
	gone.SetName(last.GetName())
	gone.SetUID(last.GetUID())
	gone.SetResourceVersion(last.GetResourceVersion())
	gone.SetDeletionTimestamp(new(metav1.Now()))
	return v.writes.RecordDelete(gone)
}

// hideUpTo takes from readers every object that had a name up to a version, at which the server had none of that name.
func (v *view) hideUpTo(key toolscache.ObjectName, version string) error {
	return v.hide(&metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, ResourceVersion: version, UID: types.UID("none-at-" + version)})
}
