package controllerruntime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tandem/tandem/finalizer"
)

var errNilManager = errors.New("controllerruntime: the manager is nil")

// AddGuard has mgr keep the finalizer name on the objects of kind's type, once it leads. The guard uses the manager's
// informer and client. Unless options has a Recorder, it records Events through the manager too. For other workers or
// another rate limiter, give finalizer.NewController the manager's informer, and add its Run to the manager.
//
// An object that left the cache's selector would never be released, so a cache with a selector for the kind is refused.
// mgr must come from [NewManager], or that cannot be seen.
func AddGuard[T client.Object](ctx context.Context, mgr manager.Manager, kind T, name string, options finalizer.Options[T]) (*finalizer.Guard[T], error) {
	if mgr == nil {
		return nil, errNilManager
	}
	informer, err := informerFor(ctx, mgr.GetCache(), kind)
	if err != nil {
		return nil, fmt.Errorf("controllerruntime: %w", err)
	}
	if err := checkKeepsSight(mgr, kind); err != nil {
		return nil, fmt.Errorf("controllerruntime: the guard of %s: %w", name, err)
	}
	if options.Recorder == nil {
		options.Recorder = finalizer.EventsV1(mgr.GetEventRecorder(name))
	}
	guard, err := finalizer.New(name, finalizer.PatchWith[T](mgr.GetClient().Patch, client.RawPatch), options)
	if err != nil {
		return nil, err
	}
	controller, err := finalizer.NewController(guard, informer, finalizer.ControllerOptions{QueueName: name})
	if err != nil {
		return nil, err
	}
	if err := mgr.Add(manager.RunnableFunc(controller.Run)); err != nil {
		return nil, fmt.Errorf("controllerruntime: add the guard of %s: %w", name, err)
	}
	return guard, nil
}

// checkKeepsSight returns an error unless an object of the kind stays in the manager's cache for as long as it exists.
func checkKeepsSight(mgr manager.Manager, kind client.Object) error {
	adapted, ok := mgr.GetCache().(*adaptedCache)
	if !ok {
		return errors.New("what the manager's cache selects cannot be checked: make it with this package's NewManager")
	}
	if slices.ContainsFunc(adapted.viewsOf(kind), func(v *view) bool { return v.scope.canBeLeft() }) {
		return fmt.Errorf("the cache has a selector for %T, and an object that left it would never be released: "+
			"give the kind labels.Everything() and fields.Everything() in ByObject, and choose with Options.Selector", kind)
	}
	return nil
}

// NewReferences is finalizer.NewReferences on the informer and the API reader of a manager or cluster. It holds objects
// of type T while objects of referrer's type refer to them. Only T needs to be spelled out.
func NewReferences[T, R client.Object](ctx context.Context, c cluster.Cluster, referrer R, targets func(R) []toolscache.ObjectName,
	options finalizer.ReferencesOptions,
) (*finalizer.References[T], error) {
	if c == nil {
		return nil, errNilManager
	}
	informer, err := informerFor(ctx, c.GetCache(), referrer)
	if err != nil {
		return nil, fmt.Errorf("controllerruntime: %w", err)
	}
	empty, kind, err := newList(c.GetScheme(), referrer)
	if err != nil {
		return nil, fmt.Errorf("controllerruntime: a list of %T: %w", referrer, err)
	}
	options.Kind = cmp.Or(options.Kind, kind)
	// Not the manager's client: that reads the cache, and a cache may not call an object free.
	list := func(ctx context.Context, namespace string, o metav1.ListOptions) (runtime.Object, error) {
		page := empty.DeepCopyObject().(client.ObjectList)
		return page, c.GetAPIReader().List(ctx, page, &client.ListOptions{Namespace: namespace, Limit: o.Limit, Continue: o.Continue, Raw: &o})
	}
	return finalizer.NewReferences[T](informer, list, targets, options)
}

// newList returns an empty list for objects of item's kind and form, and the name of that kind.
func newList(scheme *runtime.Scheme, item client.Object) (list runtime.Object, kind string, err error) {
	itemKind, err := apiutil.GVKForObject(item, scheme)
	if err != nil {
		return nil, "", err
	}
	listKind := itemKind.GroupVersion().WithKind(itemKind.Kind + "List")
	switch formOf(item) {
	case unstructuredForm:
		list = &unstructured.UnstructuredList{}
	case metadataForm:
		list = &metav1.PartialObjectMetadataList{}
	default:
		if list, err = scheme.New(listKind); err != nil {
			return nil, "", err
		}
	}
	list.GetObjectKind().SetGroupVersionKind(listKind)
	return list, itemKind.Kind, nil
}

func informerFor(ctx context.Context, c cache.Cache, kind client.Object) (cache.Informer, error) {
	if value := reflect.ValueOf(kind); !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil, errors.New("the object that names the kind is nil: pass an empty one")
	}
	informer, err := c.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("get the informer for %T: %w", kind, err)
	}
	return informer, nil
}
