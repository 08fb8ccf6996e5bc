package versioncache

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxSpare is how many removed entries are kept for good.
const maxSpare = 128

// entry is all that is known of one object. It exists while the object is locked or has records.
type entry struct {
	key  key
	next *entry // In the index, or among the spare ones.

	// The lock. Waiters are served first come, first served, so there are none unless it is held.
	readers int
	writing bool
	waiters []*waiter

	// These have meaning only while writing.
	intent record      // What the writer is about to do.
	held   []heldEvent // Events that wait for the writer's answer, oldest first.
	seen   event       // The last event that did not wait.

	records []record  // Writes whose events are still to come, oldest first.
	last    record    // The last write, even if its event has come.
	single  [1]record // Backs records in the usual case, to save an allocation.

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
	byAge            entry // Head of a ring of the entries with records, in the order of their last writes.
	skipped, expired uint64

	// Removed entries save later writes their allocation. The pool is slower than the list, but the collector empties it.
	spare   *entry
	spares  int
	surplus sync.Pool
}

func newTable(opts Options) *table {
	t := &table{opts: opts, epoch: opts.Clock.Now()}
	t.seed, t.buckets = maphash.MakeSeed(), make([]*entry, minBuckets)
	t.byAge.older, t.byAge.newer = &t.byAge, &t.byAge
	t.surplus.New = func() any {
		e := new(entry)
		e.records = e.single[:0]
		return e
	}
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
	if e != nil {
		t.spare = e.next
		t.spares--
	} else {
		e = t.surplus.Get().(*entry)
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
	e.last = record{}
	if cap(e.records) > len(e.single) {
		e.records = e.single[:0]
	}
	if t.spares == maxSpare {
		t.surplus.Put(e)
		return
	}
	e.next, t.spare = t.spare, e
	t.spares++
}

// add remembers a write to e.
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
	if n := len(e.records); n > 0 && e.records[n-1].unsure {
		e.records = e.records[:n-1] // It skips nothing, and r tells as well what is stale.
	}
	e.records = append(e.records, *r)
	e.unlink()
	e.older, e.newer = t.byAge.older, &t.byAge
	e.older.newer, e.newer.older = e, e
}

// addUnlocked remembers a write to an object whose key was known only from the answer.
func (t *table) addUnlocked(answer metav1.Object, r *record) {
	k := t.key(answer.GetNamespace(), answer.GetName())
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.findOrAdd(k)
	// Without the lock, the event may have come, and may even have led to another write.
	if e.last.op == opNone || r.op == opRelease || older(cmp.Or(e.last.to, e.last.from), r.to) {
		t.add(e, r)
	}
	t.tidy(e)
}

// sweep removes the entries whose writes have all expired. Calls that take the mutex anyway do this in passing, which
// spares the cache a goroutine and the host a Close.
func (t *table) sweep(now time.Duration) {
	for e := t.byAge.newer; e != &t.byAge && e.last.deadline <= now; e = t.byAge.newer {
		t.countExpired(e.records)
		e.records = e.single[:0]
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
		t.countExpired(e.records[:n])
		e.records = slices.Delete(e.records, 0, n)
	}
}

func (t *table) countExpired(records []record) {
	for i := range records {
		if !records[i].unsure {
			t.expired++
		}
	}
}

func (e *entry) unlink() {
	if e.older != nil {
		e.older.newer, e.newer.older = e.newer, e.older
		e.older, e.newer = nil, nil
	}
}
