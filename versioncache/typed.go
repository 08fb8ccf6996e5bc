package versioncache

import (
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/informers"
)

// TypedHandler is [Cache.Handler] for an informer's AddTypedEventHandler.
func (c *Cache[T]) TypedHandler(inner cache.TypedResourceEventHandler[T]) cache.TypedResourceEventHandler[T] {
	if informers.IsNil(inner) {
		return typedFront[T]{c.Handler(nil)}
	}
	return typedFront[T]{c.Handler(typedBack[T]{inner})}
}

// typedFront hands a typed informer's events to an untyped handler.
type typedFront[T Object] struct{ next cache.ResourceEventHandler }

func (f typedFront[T]) OnAdd(obj T, isInInitialList bool) { f.next.OnAdd(obj, isInInitialList) }
func (f typedFront[T]) OnUpdate(oldObj, newObj T)         { f.next.OnUpdate(oldObj, newObj) }

func (f typedFront[T]) OnDelete(obj cache.DeletedObject[T]) {
	if obj.FinalStateUnknown == nil {
		f.next.OnDelete(obj.OptionalObj)
		return
	}
	tombstone := *obj.FinalStateUnknown
	if present(obj.OptionalObj) != nil {
		tombstone.Obj = obj.OptionalObj
	}
	f.next.OnDelete(tombstone)
}

// typedBack undoes typedFront.
type typedBack[T Object] struct {
	next cache.TypedResourceEventHandler[T]
}

func (b typedBack[T]) OnAdd(obj any, isInInitialList bool) { b.next.OnAdd(as[T](obj), isInInitialList) }
func (b typedBack[T]) OnUpdate(oldObj, newObj any)         { b.next.OnUpdate(as[T](oldObj), as[T](newObj)) }

func (b typedBack[T]) OnDelete(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		b.next.OnDelete(cache.DeletedObject[T]{OptionalObj: as[T](tombstone.Obj), FinalStateUnknown: new(tombstone)})
		return
	}
	b.next.OnDelete(cache.DeletedObject[T]{OptionalObj: as[T](obj)})
}

func as[T Object](obj any) T {
	typed, _ := obj.(T)
	return typed
}
