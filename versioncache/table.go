package versioncache

import (
	"cmp"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/internal/keylock"
	"github.com/tandem/tandem/internal/shrinking"
)

// entry is all that is known of one object. It exists while the object has users or records.
type entry struct {
	key cache.ObjectName
	// users counts those who hold the object's lock or wait for it.
	users   int
	writing bool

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

	locks keylock.Map[cache.ObjectName]

	// mu guards what follows and every entry. It is never held while waiting or calling a write, filter or handler.
	mu      sync.Mutex
	entries shrinking.Map[cache.ObjectName, *entry]
	byAge   entry // Head of a ring of the entries with records, in the order of their last writes.
	stats   Stats // Without Entries.
}

func newTable(opts Options) *table {
	t := &table{opts: opts, epoch: opts.Clock.Now()}
	t.byAge.older, t.byAge.newer = &t.byAge, &t.byAge
	return t
}

func (t *table) now() time.Duration { return t.opts.Clock.Since(t.epoch) }

func (t *table) findOrAdd(key cache.ObjectName) *entry {
	e := t.entries.Items[key]
	if e == nil {
		e = &entry{key: key}
		e.records = e.single[:0]
		t.entries.Put(key, e)
	}
	return e
}

// tidy removes e if nothing needs it any more.
func (t *table) tidy(e *entry) {
	if len(e.records) > 0 {
		return
	}
	if e.unlink(); e.users == 0 {
		t.entries.Remove(e.key)
	}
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
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.findOrAdd(cache.MetaObjectToName(answer))
	// Without the lock, the event may have come, and may even have led to another write.
	if e.last.op == opNone || r.op == opRelease || older(cmp.Or(e.last.to, e.last.from), r.to) {
		t.add(e, r)
	}
	t.tidy(e)
}

// sweep removes the entries whose writes have all expired. Writes and events do this in passing, which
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
			t.stats.Expired++
		}
	}
}

func (e *entry) unlink() {
	if e.older != nil {
		e.older.newer, e.newer.older = e.newer, e.older
		e.older, e.newer = nil, nil
	}
}
