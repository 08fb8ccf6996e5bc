// Package informers holds what every package needs in order to borrow a host's informer, which may be running
// already and may be shared with other borrowers.
package informers

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/client-go/tools/cache"
)

// Indexed is the part of an informer that EnsureIndex needs.
type Indexed interface {
	AddIndexers(cache.Indexers) error
	GetIndexer() cache.Indexer
}

// Removable is the part of an informer that Detach needs.
type Removable interface {
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// IsNil reports whether v is nil or wraps a nil pointer, map or function, so that a constructor can refuse it by
// name instead of panicking later.
func IsNil[T any](v T) bool {
	switch r := reflect.ValueOf(v); r.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Pointer, reflect.Map, reflect.Func:
		return r.IsNil()
	default:
		return false
	}
}

// EnsureIndex adds an index unless the informer has one of that name. An index cannot be removed again, so index must
// not depend on, or keep alive, the instance that adds it.
func EnsureIndex(informer Indexed, name string, index cache.IndexFunc) error {
	if informer.GetIndexer().GetIndexers() == nil { // AddIndexers would panic.
		return errors.New("the informer was made with nil indexers, and cannot get any: give it cache.Indexers{}")
	}
	// Adding first, instead of looking first, leaves no gap for another borrower to add it in between.
	err := informer.AddIndexers(cache.Indexers{name: index})
	if err == nil {
		return nil
	}
	if _, missing := informer.GetIndexer().IndexKeys(name, ""); missing == nil {
		return nil
	}
	return fmt.Errorf("add index %q: %w", name, err)
}

// Detach removes a handler and waits until its last call has returned. It must not be called from that handler.
func Detach(informer Removable, handle cache.ResourceEventHandlerRegistration) error {
	if err := informer.RemoveEventHandler(handle); err != nil {
		return fmt.Errorf("remove event handler: %w", err)
	}
	// cache.ShutDownEventHandler does the same, but not for controller-runtime's informers.
	if h, ok := handle.(interface{ ShutdownChan() <-chan struct{} }); ok {
		<-h.ShutdownChan()
	}
	return nil
}
