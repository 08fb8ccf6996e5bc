package versioncache

import (
	"cmp"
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
}

// table is the part of a Cache that does not depend on the object type.
type table struct {
	opts  Options
	epoch time.Time

	locks keylock.Map[cache.ObjectName]

	// mu guards what follows and every entry. It is never held while waiting or calling a write, filter or handler.
	mu      sync.Mutex
	entries shrinking.Map[cache.ObjectName, *entry]
	swept   time.Duration // When sweep last ran.
	stats   Stats         // Without Entries.
}

func (t *table) now() time.Duration { return t.opts.Clock.Since(t.epoch) }

// use returns the entry of key, and keeps it until leave.
func (t *table) use(key cache.ObjectName) *entry {
	e := t.entries.Items[key]
	if e == nil {
		e = &entry{key: key}
		e.records = e.single[:0]
		t.entries.Put(key, e)
	}
	e.users++
	return e
}

func (t *table) tidy(e *entry) {
	if len(e.records) == 0 && e.users == 0 {
		t.entries.Remove(e.key)
	}
}

func (t *table) add(e *entry, r *record) {
	if r.op == opNone {
		return
	}
	now := t.tick()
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
}

// addUnlocked remembers a write to an object whose key was known only from the answer.
func (t *table) addUnlocked(answer metav1.Object, r *record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.use(cache.MetaObjectToName(answer))
	// Without the lock, the event may have come, and may even have led to another write.
	if e.last.op == opNone || r.op == opRelease || older(cmp.Or(e.last.to, e.last.from), r.to) {
		t.add(e, r)
	}
	t.leave(e)
}

// tick returns the time, and sweeps once in each TTL. Writes and events do this in passing, which spares the cache a
// goroutine and the host a Close.
func (t *table) tick() time.Duration {
	now := t.now()
	if now-t.swept >= t.opts.TTL {
		t.sweep(now)
	}
	return now
}

// sweep only frees memory: whatever uses a record looks at its deadline.
func (t *table) sweep(now time.Duration) {
	t.swept = now
	for _, e := range t.entries.Items {
		t.expire(e, now)
		t.tidy(e)
	}
}

func (t *table) expire(e *entry, now time.Duration) {
	for len(e.records) > 0 && e.records[0].deadline <= now {
		if !e.records[0].unsure {
			t.stats.Expired++
		}
		e.records = e.records[1:]
	}
}
