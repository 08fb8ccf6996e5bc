package versioncache

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const (
	slots       = 1024 // Of table.occupied. With 50 entries, 95% of other objects' events take no lock.
	shrinkAbove = 256  // A map that never held more entries is not worth rebuilding.
)

// key is an object's name with its hash, which is worked out once and outside the mutex.
type key struct {
	cache.ObjectName
	hash uint64
}

// entry is all that is known of one object. It exists while the object is locked or has records.
type entry struct {
	key key

	// The lock. Waiters are served first come, first served, so there are none unless it is held.
	readers int
	writing bool
	waiters []*waiter

	// These are set only while writing.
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
	seed  maphash.Seed

	// occupied counts the entries by hash, so that most events learn without the mutex that they have none.
	occupied            [slots]atomic.Int32
	delivered, filtered atomic.Uint64

	// mu guards what follows and every entry. It is never held while waiting or calling a write, filter or handler.
	mu               sync.Mutex
	entries          map[cache.ObjectName]*entry
	peak             int    // The most entries that this map has held.
	byAge            entry  // Head of a ring of the entries with records, in the order of their last writes.
	spare            *entry // The entry removed last, kept to save the next write its allocations.
	skipped, expired uint64
}

func newTable(opts Options) *table {
	t := &table{opts: opts, epoch: opts.Clock.Now(), seed: maphash.MakeSeed(), entries: map[cache.ObjectName]*entry{}}
	t.byAge.older, t.byAge.newer = &t.byAge, &t.byAge
	return t
}

func (t *table) now() time.Duration { return t.opts.Clock.Since(t.epoch) }

func (t *table) key(name cache.ObjectName) key {
	return key{name, maphash.String(t.seed, name.Name)*31 + maphash.String(t.seed, name.Namespace)}
}

func (t *table) keyOf(obj metav1.Object) key { return t.key(cache.MetaObjectToName(obj)) }

// mayHave reports false only if k has no entry. It needs no mutex.
func (t *table) mayHave(k key) bool { return t.occupied[k.hash%slots].Load() != 0 }

func (t *table) find(k key) *entry { return t.entries[k.ObjectName] }

func (t *table) findOrAdd(k key) *entry {
	if t.mayHave(k) {
		if e := t.find(k); e != nil {
			return e
		}
	}
	e := t.spare
	if t.spare = nil; e == nil {
		e = &entry{}
	}
	e.key = k
	t.entries[k.ObjectName] = e
	t.peak = max(t.peak, len(t.entries))
	t.occupied[k.hash%slots].Add(1)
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
	delete(t.entries, e.key.ObjectName)
	t.occupied[e.key.hash%slots].Add(-1)
	if cap(e.records) <= 4 {
		e.last = record{}
		t.spare = e
	}
	// A Go map keeps the memory of its largest size.
	if t.peak > shrinkAbove && len(t.entries) < t.peak/4 {
		smaller := make(map[cache.ObjectName]*entry, len(t.entries))
		maps.Copy(smaller, t.entries)
		t.entries, t.peak = smaller, len(smaller)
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
	t.expired += uint64(n)
	e.records = slices.Delete(e.records, 0, n)
}

func (e *entry) unlink() {
	if e.older != nil {
		e.older.newer, e.newer.older = e.newer, e.older
		e.older, e.newer = nil, nil
	}
}
