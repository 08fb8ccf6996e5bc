package controllerruntime

import (
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
)

// handlers are the event handlers that were added to a view, kept so that the view can send events of its own.
type handlers struct {
	mu         sync.Mutex
	registered map[toolscache.ResourceEventHandlerRegistration]*serialHandler
	closed     bool
	calls      sync.WaitGroup
}

// each calls send for every handler, and does not wait for a slow one.
func (h *handlers) each(send func(toolscache.ResourceEventHandler)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return
	}
	for registration, handler := range h.registered {
		h.calls.Go(func() {
			handler.mu.Lock()
			defer handler.mu.Unlock()
			if h.has(registration) {
				send(handler.inner)
			}
		})
	}
}

func (h *handlers) has(registration toolscache.ResourceEventHandlerRegistration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.registered[registration] != nil
}

func (h *handlers) close() {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	h.calls.Wait()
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
	if err != nil {
		return nil, err
	}
	v.handlers.mu.Lock()
	defer v.handlers.mu.Unlock()
	if v.handlers.registered == nil {
		v.handlers.registered = map[toolscache.ResourceEventHandlerRegistration]*serialHandler{}
	}
	v.handlers.registered[registration] = serial
	return registration, nil
}

func (v *view) RemoveEventHandler(registration toolscache.ResourceEventHandlerRegistration) error {
	v.handlers.mu.Lock()
	delete(v.handlers.registered, registration)
	v.handlers.mu.Unlock()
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
