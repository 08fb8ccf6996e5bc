package controllerruntime

import (
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
)

// eachHandler calls send for every handler that has not been removed, and does not wait for a slow one.
func (v *view) eachHandler(send func(toolscache.ResourceEventHandler)) {
	for registration, item := range v.handlers.Range {
		v.chores.Go(func() {
			handler := item.(*serialHandler)
			handler.mu.Lock()
			defer handler.mu.Unlock()
			if _, registered := v.handlers.Load(registration); registered {
				send(handler.inner)
			}
		})
	}
}

func (v *view) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	return v.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{})
}

func (v *view) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, period time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return v.AddEventHandlerWithOptions(handler, toolscache.HandlerOptions{ResyncPeriod: &period})
}

func (v *view) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, options toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	serial := &serialHandler{inner: handler}
	registration, err := v.SharedIndexInformer.AddEventHandlerWithOptions(serial, options)
	if err == nil {
		v.handlers.Store(registration, serial)
	}
	return registration, err
}

func (v *view) RemoveEventHandler(registration toolscache.ResourceEventHandlerRegistration) error {
	v.handlers.Delete(registration)
	return v.SharedIndexInformer.RemoveEventHandler(registration)
}

// A serialHandler keeps an informer's promise that a handler is never called concurrently.
type serialHandler struct {
	mu    sync.Mutex
	inner toolscache.ResourceEventHandler
}

func (h *serialHandler) OnAdd(obj any, isInInitialList bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.inner.OnAdd(obj, isInInitialList)
}

func (h *serialHandler) OnUpdate(oldObj, newObj any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.inner.OnUpdate(oldObj, newObj)
}

func (h *serialHandler) OnDelete(obj any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.inner.OnDelete(obj)
}
