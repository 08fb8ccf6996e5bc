package versioncache

import (
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/informers"
)

// Handler returns a handler that passes to inner every event but those skipped or filtered. A nil inner ignores them.
//
// inner is never called concurrently, but it may be called from the goroutine of a write that is about to return,
// so it must not need a mutex that the caller of the write holds. Once all writes have returned and the informer has
// made its last call, inner is not called again.
func (c *Cache[T]) Handler(inner cache.ResourceEventHandler) cache.ResourceEventHandler {
	if informers.IsNil(inner) {
		inner = cache.ResourceEventHandlerFuncs{}
	}
	return &handler{table: c.table, inner: inner, turn: make(chan struct{}, 1)}
}

// notification holds the arguments of one call to a handler.
type notification struct {
	op            op
	before, after any
	initial       bool
}

type handler struct {
	table *table
	inner cache.ResourceEventHandler

	// turn is full while some goroutine is calling inner. That one will empty ready before it stops.
	turn  chan struct{}
	mu    sync.Mutex // Guards ready. Taken after table.mu, and not held while inner runs.
	ready []notification
}

func (h *handler) OnAdd(obj any, isInInitialList bool) {
	h.handle(notification{op: opCreate, after: obj, initial: isInInitialList}, nil, asObject(obj), isInInitialList)
}

func (h *handler) OnUpdate(oldObj, newObj any) {
	before, after := asObject(oldObj), asObject(newObj)
	if before == nil || after == nil {
		before, after = nil, nil
	}
	h.handle(notification{op: opUpdate, before: oldObj, after: newObj}, before, after, false)
}

func (h *handler) OnDelete(obj any) {
	n := notification{op: opDelete, before: obj}
	tombstone, isTombstone := obj.(cache.DeletedFinalStateUnknown)
	if !isTombstone {
		h.handle(n, asObject(obj), nil, false)
		return
	}
	if last := asObject(tombstone.Obj); last != nil {
		h.handle(n, last, nil, true)
		return
	}
	// With only a key, there is nothing to show the filters. A key that does not parse has no entry.
	name, _ := cache.ParseObjectName(tombstone.Key)
	h.route(name, &heldEvent{event: event{op: opDelete, doubtful: true}, handler: h, notification: n})
}

func asObject(obj any) metav1.Object {
	o, _ := obj.(metav1.Object)
	return present(o)
}

func (h *handler) handle(n notification, before, after metav1.Object, doubtful bool) {
	switch key, accepted, known := h.table.screen(before, after); {
	case known:
		h.route(key, &heldEvent{event: describe(before, after, doubtful, accepted), handler: h, notification: n})
	case accepted:
		h.deliver(n)
	}
}

func (h *handler) route(key cache.ObjectName, held *heldEvent) {
	if deliver, _ := h.table.decide(key, held); deliver {
		h.deliver(held.notification)
	}
}

// deliver calls inner for the informer, after any events released before. It waits for a writer that is calling inner
// instead of leaving n to it, or a stream of events could keep that writer for ever.
func (h *handler) deliver(n notification) {
	h.turn <- struct{}{}
	h.enqueue(n)
	h.drain()
}

func (h *handler) enqueue(n notification) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ready = append(h.ready, n)
}

// drainIfIdle never waits, since the write that released the events may have been made by inner itself.
func (h *handler) drainIfIdle() {
	select {
	case h.turn <- struct{}{}:
		h.drain()
	default:
	}
}

// drain empties ready, even if inner panics, and then ends the turn that the caller has taken.
func (h *handler) drain() {
	n, more := h.next()
	defer func() {
		if more {
			h.drain()
		}
	}()
	for ; more; n, more = h.next() {
		h.call(n)
	}
}

func (h *handler) next() (n notification, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.ready) == 0 {
		<-h.turn // Under mu, so that whoever enqueues next finds the turn free, or taken by one who will see that.
		return n, false
	}
	n = h.ready[0]
	h.ready = slices.Delete(h.ready, 0, 1) // Keeps the array, so that an event costs no allocation.
	return n, true
}

func (h *handler) call(n notification) {
	switch n.op {
	case opCreate:
		h.inner.OnAdd(n.after, n.initial)
	case opUpdate:
		h.inner.OnUpdate(n.before, n.after)
	default:
		h.inner.OnDelete(n.before)
	}
}
