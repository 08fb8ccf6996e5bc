package versioncache

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/informers"
)

// Handler returns a handler that passes to inner every event but those skipped or filtered. A nil inner ignores them.
//
// An event that a write in flight may have caused is held back until that write returns, and the object's later
// events wait behind it. The informer and other objects do not wait, and neither does the initial list.
//
// inner is never called concurrently, but it may be called from the goroutine of a write that is about to return,
// so it must not need a mutex that the caller of the write holds. Once all writes have returned and the informer has
// made its last call, inner is not called again.
func (c *Cache[T]) Handler(inner cache.ResourceEventHandler) cache.ResourceEventHandler {
	if informers.IsNil(inner) {
		inner = cache.ResourceEventHandlerFuncs{}
	}
	h := &handler{table: c.table, inner: inner}
	h.idle.L = &h.mu
	return h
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

	mu    sync.Mutex // Taken after table.mu. Not held while inner runs.
	idle  sync.Cond
	busy  bool           // Some goroutine is calling inner, and will empty ready before it stops.
	ready []notification // Released by writes, oldest first.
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
		held := heldEvent{handler: h, notification: n}
		held.event.describe(before, after, doubtful, accepted)
		h.route(key, &held)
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
	h.mu.Lock()
	for h.busy {
		h.idle.Wait()
	}
	h.busy = true
	if len(h.ready) > 0 {
		n, h.ready = h.ready[0], append(h.ready[1:], n)
	}
	h.mu.Unlock()
	defer h.drain()
	h.call(n)
}

func (h *handler) enqueue(n notification) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ready = append(h.ready, n)
}

// flush has the handlers of released events deliver them.
func flush(released []heldEvent) {
	for i := range released {
		if h := released[i].handler; h != nil {
			defer h.drainIfIdle() // Deferred, so that one handler's panic costs the others nothing.
		}
	}
}

// drainIfIdle never waits, since the write that released the events may have been made by inner itself.
func (h *handler) drainIfIdle() {
	h.mu.Lock()
	wasBusy := h.busy
	h.busy = true
	h.mu.Unlock()
	if !wasBusy {
		h.drain()
	}
}

// drain empties ready, even if inner panics, and then clears busy, which the caller has set.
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
		h.busy, h.ready = false, nil
		h.idle.Broadcast()
		return n, false
	}
	n, h.ready = h.ready[0], h.ready[1:]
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
