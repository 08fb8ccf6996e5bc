package versioncache

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// entry is all that is known of one object. It exists while the object is locked or has records.
type entry struct {
	key  key
	next *entry // In the index.

	// The lock. Waiters are served first come, first served, so there are none unless it is held.
	readers int
	writing bool
	waiters []*waiter

	// These have meaning only while writing.
	intent record      // What the writer is about to do.
	held   []heldEvent // Events that wait for the writer's answer, oldest first.
	seen   event       // The last event that did not wait.

	records []record // Writes whose events are still to come, oldest first.
	last    record   // The last write, even if its event has come.

	older, newer *entry // Neighbours in table.byAge. Nil unless there are records.
}

// table is the part of a Cache that does not depend on the object type.
type table struct {
	opts  Options
	epoch time.Time

	delivered, filtered atomic.Uint64

	// mu guards what follows and every entry. It is never held while waiting or calling a write, filter or handler.
	mu sync.Mutex
	index
	byAge            entry  // Head of a ring of the entries with records, in the order of their last writes.
	spare            *entry // The entry removed last, kept to save the next write its allocations.
	skipped, expired uint64
}

func newTable(opts Options) *table {
	t := &table{opts: opts, epoch: opts.Clock.Now()}
	t.seed, t.buckets = maphash.MakeSeed(), make([]*entry, minBuckets)
	t.byAge.older, t.byAge.newer = &t.byAge, &t.byAge
	return t
}

func (t *table) now() time.Duration { return t.opts.Clock.Since(t.epoch) }

// lookUp reports whether obj may have an entry, and if so sets k to its key. It needs no mutex.
func (t *table) lookUp(obj metav1.Object, k *key) bool {
	name := obj.GetName()
	slot := t.slotOf(name)
	if !t.mayHave(slot) {
		return false
	}
	k.set(&t.index, obj.GetNamespace(), name, slot)
	return true
}

func (t *table) findOrAdd(k *key) *entry {
	if e := t.find(k); e != nil {
		return e
	}
	e := t.spare
	if t.spare = nil; e == nil {
		e = &entry{}
	}
	e.key = *k
	t.insert(e)
	return e
}

// tidy removes e if nothing needs it any more. The caller must not use e afterwards.
func (t *table) tidy(e *entry) {
	if len(e.records) > 0 {
		return
	}
	e.unlink()
	if e.writing || e.readers > 0 {
		return
	}
	t.remove(e)
	if cap(e.records) <= 4 {
		e.last = record{}
		t.spare = e
	}
}

// add remembers a write to e, which is locked for writing.
func (t *table) add(e *entry, r *record) {
	if r.op == opNone {
		return
	}
	now := t.now()
	t.sweep(now)
	t.expire(e, now)
	r.deadline = now + min(t.opts.TTL, 1<<62) // The sum must not overflow.
	e.last = *r
	if r.overtakenBy(&e.seen) {
		return
	}
	e.records = append(e.records, *r)
	e.unlink()
	e.older, e.newer = t.byAge.older, &t.byAge
	e.older.newer, e.newer.older = e, e
}

// sweep removes the entries whose writes have all expired. Calls that take the mutex anyway do this in passing, which
// spares the cache a goroutine and the host a Close.
func (t *table) sweep(now time.Duration) {
	for e := t.byAge.newer; e != &t.byAge && e.last.deadline <= now; e = t.byAge.newer {
		t.expired += uint64(len(e.records))
		e.records = nil
		t.tidy(e)
	}
}

// expire drops the old records of an entry that newer ones keep alive.
func (t *table) expire(e *entry, now time.Duration) {
	n := 0
	for n < len(e.records) && e.records[n].deadline <= now {
		n++
	}
	if n > 0 {
		t.expired += uint64(n)
		e.records = slices.Delete(e.records, 0, n)
	}
}

func (e *entry) unlink() {
	if e.older != nil {
		e.older.newer, e.newer.older = e.newer, e.older
		e.older, e.newer = nil, nil
	}
}
