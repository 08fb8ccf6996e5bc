package finalizer

import (
	"reflect"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Informer is what this package needs of an informer. Those of client-go and controller-runtime satisfy it, the
// multi-namespace one included.
type Informer interface {
	AddEventHandlerWithOptions(cache.ResourceEventHandler, cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// subscribe reduces an informer's events to the newest state under each key, which is nil for none. So an object replaced
// by a namesake during a watch gap needs no special case. It asks for no resyncs, which bring no news.
func subscribe[T Object](informer Informer, set func(cache.ObjectName, *T), logger klog.Logger) (cache.ResourceEventHandlerRegistration, error) {
	store := func(item any) {
		obj, ok := item.(T)
		if !ok {
			logger.Error(nil, "Ignoring an object of the wrong type: check the informer given to the finalizer package",
				"got", reflect.TypeOf(item), "want", reflect.TypeFor[T]())
			return
		}
		set(cache.MetaObjectToName(obj), &obj)
	}
	return informer.AddEventHandlerWithOptions(cache.ResourceEventHandlerFuncs{
		AddFunc: store,
		UpdateFunc: func(old, item any) {
			if !sameObject(old, item) { // A resync repeats the pointer.
				store(item)
			}
		},
		DeleteFunc: func(item any) {
			key, err := cache.DeletionHandlingObjectToName(item)
			if err != nil {
				logger.Error(err, "Ignoring a deleted object without a name")
				return
			}
			set(key, nil)
		},
	}, cache.HandlerOptions{Logger: &logger, ResyncPeriod: new(time.Duration(0))})
}

func sameObject(a, b any) bool {
	return reflect.ValueOf(a).Kind() == reflect.Pointer && a == b
}
