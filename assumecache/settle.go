package assumecache

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// This file decides when entries end. Handlers run late, so no reader waits for one: an operation that meets an entry
// settles what the clock and the store's version have ended, and reviews the keys it touches. The handler and the worker
// do that for keys that nobody reads. All methods but those two need the cache's lock.

// pollInterval is how often the store's version is looked at while there are entries. A bookmark causes no event.
const pollInterval = time.Second

// settle ends the entries that have expired, or that the store's version has passed.
func (c *Cache[T]) settle() {
	if c.overlay.oldest == nil {
		return
	}
	c.endPassed()
	now := c.now()
	for e := c.overlay.oldest; e != nil && e.deadline <= now; e = c.overlay.oldest {
		if c.resolve(e.key); !e.live {
			continue
		}
		if e.kind != buried {
			c.stats.Expired++
		}
		c.end(e, e.kind != buried)
		c.resolve(e.key)
	}
}

// endPassed ends the writes that the store's version has passed.
func (c *Cache[T]) endPassed() {
	if len(c.overlay.writes.Items) == 0 {
		return
	}
	c.readVersion()
	for e, ok := c.overlay.awaited.Min(); ok && atLeast(c.version, e.version); e, ok = c.overlay.awaited.Min() {
		// A delete can outlast this, while the store still has the object. Its removal then causes an event.
		c.overlay.awaited.Delete(e)
		c.resolve(e.key)
	}
}

func (c *Cache[T]) now() time.Duration { return c.options.Clock.Since(c.epoch) }

// readVersion notes the store's version. If that went backwards, the server was restored and our writes are void.
func (c *Cache[T]) readVersion() {
	before := c.version
	current := c.store.LastStoreSyncResourceVersion()
	if current == before {
		return
	}
	if c.version = numeric(current); !newer(before, c.version) {
		return
	}
	for _, e := range c.overlay.writes.Items {
		if e.live && e.version != "" {
			c.end(e, true)
			c.resolve(e.key)
		}
	}
}

// resolve reviews key against the store, and returns the store's copy.
func (c *Cache[T]) resolve(key cache.ObjectName) metav1.Object {
	stored := c.store.object(key)
	c.review(key, stored)
	return stored
}

// review ends the entries of key that stored, the store's copy, has overtaken.
func (c *Cache[T]) review(key cache.ObjectName, stored metav1.Object) {
	if e := c.overlay.writes.Items[key]; e != nil {
		switch result := e.against(stored, c.version); {
		case result != pending:
			c.end(e, result == passed)
		case e.kind == terminating && sameUID(stored, e.obj) && newer(stored.GetResourceVersion(), e.version):
			if obj, ok := stored.(T); ok {
				e = c.deletion(key, obj) // The informer has a change that came before our delete.
				e.base = stored
				c.add(e)
			}
		}
	}
	beneath := shown(c.overlay.writes.Items[key], stored)
	for e := c.overlay.assumptions.Items[key]; e != nil && !same(e.base, beneath); e = c.overlay.assumptions.Items[key] {
		c.end(e, false)
	}
}

// shown returns what readers see when e, which may be nil, lies over stored.
func shown[T metav1.Object](e *entry[T], stored metav1.Object) metav1.Object {
	switch {
	case e == nil:
		return stored
	case e.visible():
		return e.obj
	default:
		return nil
	}
}

func (c *Cache[T]) add(e *entry[T]) {
	if e.kind != assumed {
		if old := c.overlay.writes.Items[e.key]; old != nil {
			c.end(old, false)
		}
	}
	e.deadline = c.now() + min(c.options.TTL, 1<<62) // The sum must not overflow.
	c.overlay.add(e)
	c.keepWorking()
}

func (c *Cache[T]) keepWorking() {
	if c.busy = true; !c.working {
		c.working = true
		c.worker.Go(c.work)
	}
}

// end leaves the call of OnChange to the worker, which runs whenever an entry has just ended. A call from a read would
// run under whatever locks the reader holds.
func (c *Cache[T]) end(e *entry[T], notify bool) {
	c.overlay.remove(e)
	c.mirror.entryEnded(e)
	if !notify || c.options.OnChange == nil {
		return
	}
	c.changed.Insert(e.key)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Cache[T]) onEvent(item any, gone bool) {
	if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
		item = tombstone.Obj
	}
	obj, ok := item.(T)
	if !ok {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	if c.traits.goType == nil {
		c.traits = traitsOf(obj)
	}
	if key := cache.MetaObjectToName(obj); gone || c.overlay.top(key) != nil {
		c.readVersion()
		if stored := c.resolve(key); stored == nil {
			c.cameAndWent(key, obj, gone)
		}
	}
	c.endPassed()
	if c.mirror != nil {
		c.keepWorking() // Queries refresh it for themselves. The worker keeps their share small, and lets go of old copies.
	}
}

// cameAndWent handles an event for an object that has left the store since. Where the store has no version, nothing
// but its events tells such an object from one that is still to come.
func (c *Cache[T]) cameAndWent(key cache.ObjectName, obj T, gone bool) {
	e := c.overlay.writes.Items[key]
	if c.version != "" && numeric(obj.GetResourceVersion()) != "" {
		return
	}
	if e != nil && e.kind != buried {
		over := gone && sameUID(obj, e.obj) || newer(obj.GetResourceVersion(), e.version)
		if e.kind == written {
			over = over || !gone && same(obj, e.obj)
		} else {
			over = over || gone && e.version == "" && e.obj.GetUID() == ""
		}
		if !over {
			return
		}
		c.end(e, false)
		c.resolve(key)
	}
	if gone && obj.GetUID() != "" {
		c.add(&entry[T]{key: key, obj: obj, kind: buried, version: numeric(obj.GetResourceVersion())})
	}
}

// work enforces the time limit, calls OnChange and refreshes the mirror. It returns after a whole interval with nothing
// to do, so that an idle cache has no goroutine.
func (c *Cache[T]) work() {
	for {
		changed, next, more := c.tend()
		if !more {
			return
		}
		for key := range changed {
			if c.isClosed() {
				return
			}
			c.options.OnChange(key)
		}
		timer := c.options.Clock.NewTimer(next - c.now())
		// A fake clock that was stepped just now would leave the timer waiting for a second step.
		if c.now() < next {
			select {
			case <-timer.C():
			case <-c.wake:
			}
		}
		timer.Stop()
	}
}

// tend returns the keys owed to OnChange and the time to come back, or false if the worker is done.
func (c *Cache[T]) tend() (changed keySet, next time.Duration, more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next = c.now() + min(pollInterval, c.options.TTL)
	c.settle()
	_ = c.refreshMirror() // An index that fails is reported by the next query.
	changed, c.changed = c.changed, keySet{}
	if e := c.overlay.oldest; e != nil && e.deadline < next {
		next = e.deadline
	}
	c.working = c.overlay.oldest != nil || len(changed) > 0 || c.busy
	c.busy = false
	return changed, next, c.working && !c.closed
}
