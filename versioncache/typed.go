package versioncache

import (
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/informers"
)

// TypedHandler is [Cache.Handler] for an informer's AddTypedEventHandler.
func (c *Cache[T]) TypedHandler(inner cache.TypedResourceEventHandler[T]) cache.TypedResourceEventHandler[T] {
	if informers.IsNil(inner) {
		inner = cache.TypedResourceEventHandlerFuncs[T]{}
	}
	untyped := c.Handler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, isInInitialList bool) { inner.OnAdd(as[T](obj), isInInitialList) },
		UpdateFunc: func(oldObj, newObj any) { inner.OnUpdate(as[T](oldObj), as[T](newObj)) },
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				inner.OnDelete(cache.DeletedObject[T]{OptionalObj: as[T](tombstone.Obj), FinalStateUnknown: new(tombstone)})
			} else {
				inner.OnDelete(cache.DeletedObject[T]{OptionalObj: as[T](obj)})
			}
		},
	})
	return cache.TypedResourceEventHandlerDetailedFuncs[T]{
		AddFunc:    func(obj T, isInInitialList bool) { untyped.OnAdd(obj, isInInitialList) },
		UpdateFunc: func(oldObj, newObj T) { untyped.OnUpdate(oldObj, newObj) },
		DeleteFunc: func(obj cache.DeletedObject[T]) {
			if obj.FinalStateUnknown == nil {
				untyped.OnDelete(obj.OptionalObj)
				return
			}
			tombstone := *obj.FinalStateUnknown
			if present(obj.OptionalObj) != nil {
				tombstone.Obj = obj.OptionalObj
			}
			untyped.OnDelete(tombstone)
		},
	}
}

func as[T Object](obj any) T {
	typed, _ := obj.(T)
	return typed
}
