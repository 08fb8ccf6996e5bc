package versioncache

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// AllowCreate reports whether an add event should be delivered. It fits the CreateFunc of controller-runtime's
// predicate.Funcs. Ask once for each event, since a write is skipped only once.
func (c *Cache[T]) AllowCreate(obj T, isInInitialList bool) bool {
	return c.table.allow(nil, present(obj), isInInitialList)
}

// AllowUpdate is [Cache.AllowCreate] for an update event.
func (c *Cache[T]) AllowUpdate(oldObj, newObj T) bool {
	before, after := present(oldObj), present(newObj)
	return c.table.allow(before, after, before == nil || after == nil)
}

// AllowDelete is [Cache.AllowCreate] for a delete event. stateUnknown says that obj comes from a tombstone.
func (c *Cache[T]) AllowDelete(obj T, stateUnknown bool) bool {
	return c.table.allow(present(obj), nil, stateUnknown)
}

// heldEvent is an event that waits for the answer to a write, on behalf of a handler or of a predicate.
type heldEvent struct {
	event        event
	handler      *handler
	notification notification
	verdict      chan bool // For a predicate. It has room for the answer.
}

// allow decides on an event for a predicate. before is nil for an add, and after for a deletion.
func (t *table) allow(before, after metav1.Object, doubtful bool) bool {
	key, accepted, known := t.screen(before, after)
	if !known {
		return accepted
	}
	held := heldEvent{event: describe(before, after, doubtful, accepted)}
	if deliver, decided := t.decide(key, &held); decided {
		return deliver
	}
	return t.await(key, held.verdict)
}

// sweepEvery is how many events of unknown objects share a look at the clock.
const sweepEvery = 64

// screen applies the filters. Unless the object is known, that settles the event, and it is counted.
func (t *table) screen(before, after metav1.Object) (key cache.ObjectName, accepted, known bool) {
	accepted = true
	if obj := cmp.Or(after, before); obj != nil {
		key = cache.ObjectName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
		accepted = !slices.ContainsFunc(t.opts.Filters, func(accepts Filter) bool { return !accepts(before, after) })
	}
	t.mu.Lock()
	if known = t.entries.Items[key] != nil; !known {
		t.count(accepted)
		if (t.stats.Delivered+t.stats.Filtered)%sweepEvery == 0 {
			t.tick()
		}
	}
	t.mu.Unlock()
	return key, accepted, known
}

// await waits for the verdict on a predicate's event, and settles it without the answer if that takes too long.
func (t *table) await(key cache.ObjectName, verdict chan bool) bool {
	timer := t.opts.Clock.NewTimer(t.opts.MaxWait)
	defer timer.Stop()
	select {
	case deliver := <-verdict:
		return deliver
	case <-timer.C():
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(verdict) > 0 {
		return <-verdict
	}
	e := t.entries.Items[key]
	i := slices.IndexFunc(e.held, func(h heldEvent) bool { return h.verdict == verdict })
	ev := e.held[i].event
	e.held = slices.Delete(e.held, i, i+1)
	return t.settle(e, &ev)
}

// decide settles an event now if it can, and otherwise holds it until the write in flight ends.
func (t *table) decide(key cache.ObjectName, h *heldEvent) (deliver, decided bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.tick()
	e := t.entries.Items[key]
	if e == nil {
		return t.count(!h.event.filtered), true
	}
	t.expire(e, now)
	if e.writing && e.mustHold(h) {
		if h.handler == nil {
			h.verdict = make(chan bool, 1)
		}
		e.held = append(e.held, *h)
		return false, false
	}
	deliver = t.settle(e, &h.event)
	t.tidy(e)
	return deliver, true
}

func (e *entry) mustHold(h *heldEvent) bool {
	wouldOvertake := h.handler != nil && slices.ContainsFunc(e.held, func(other heldEvent) bool { return other.handler == h.handler })
	ofEarlierWrite := slices.ContainsFunc(e.records, func(r record) bool { return r.caused(&h.event) })
	return wouldOvertake || !ofEarlierWrite && e.intent.mayCause(&h.event)
}

// settle reports whether to deliver ev, counts it, and forgets the writes that it accounts for.
func (t *table) settle(e *entry, ev *event) bool {
	ours := slices.ContainsFunc(e.records, func(r record) bool { return r.skip && r.caused(ev) })
	e.records = slices.DeleteFunc(e.records, func(r record) bool { return r.overtakenBy(ev) })
	if e.writing {
		e.seen = *ev
	}
	if ours {
		t.stats.Skipped++
		return false
	}
	return t.count(!ev.filtered)
}

// count counts an event that is not ours, and returns accepted. t.mu is held.
func (t *table) count(accepted bool) bool {
	if accepted {
		t.stats.Delivered++
	} else {
		t.stats.Filtered++
	}
	return accepted
}

func describe(before, after metav1.Object, doubtful, accepted bool) event {
	obj := cmp.Or(after, before)
	ev := event{uid: obj.GetUID(), to: obj.GetResourceVersion(), terminating: obj.GetDeletionTimestamp() != nil, doubtful: doubtful, filtered: !accepted}
	switch {
	case before == nil:
		ev.op = opCreate
	case after == nil:
		ev.op, ev.finalizers = opDelete, len(obj.GetFinalizers()) > 0
	default:
		ev.op, ev.from = opUpdate, before.GetResourceVersion()
		ev.doubtful = doubtful || ev.from == ev.to || before.GetUID() != ev.uid
	}
	return ev
}
