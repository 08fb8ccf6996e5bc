package finalizer

import (
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// ledger remembers the terminating objects that have the finalizer.
type ledger struct {
	mu      sync.Mutex
	entries map[cache.ObjectName]*entry
}

type entry struct {
	HeldObject // Its State is empty during the first attempt.
	events     throttle
}

func (l *ledger) open(obj metav1.Object, now time.Time) {
	key := cache.MetaObjectToName(obj)
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[key]; e == nil || e.UID != obj.GetUID() {
		l.entries[key] = &entry{HeldObject: newHeld(obj, now)}
	}
}

// update records an attempt, and decides on its Event as throttle.admit does.
func (l *ledger) update(key cache.ObjectName, outcome Outcome, err error, n notice, now time.Time) (send bool, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[key]
	// A wait for a live read between two attempts at a cleanup must not hide that the cleanup is the trouble.
	if e == nil || undecided(outcome, err) && e.State == CleanupPending {
		return false, 0
	}
	outcome.By = slices.Clone(outcome.By)
	e.Outcome, e.Err = outcome, err
	return e.events.admit(n, now)
}

func (l *ledger) remove(key cache.ObjectName) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, found := l.entries[key]
	delete(l.entries, key)
	return found
}

func (l *ledger) has(key cache.ObjectName) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries[key] != nil
}

func (l *ledger) list() (held []HeldObject) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		h := e.HeldObject
		h.By = slices.Clone(h.By)
		held = append(held, h)
	}
	return held
}
