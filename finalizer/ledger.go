package finalizer

import (
	"cmp"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// Held describes a terminating object that a guard has not released.
type Held struct {
	Key cache.ObjectName
	UID types.UID
	// Since is when the object was deleted, so it lasts over a restart.
	Since time.Time
	// Outcome and Err are those of the last attempt.
	Outcome
	Err error
}

// Stats are a guard's counts, for the host's metrics.
type Stats struct {
	// Blocked and CleanupPending are the objects now in those states.
	Blocked, CleanupPending int
	// Protections and Releases count writes that added and removed the finalizer.
	Protections, Releases uint64
	// Conflicts counts writes refused for an outdated copy, and Errors all other failed reconciles.
	Conflicts, Errors uint64
}

// Held lists the objects that the guard holds, the longest held first.
func (g *Guard[T]) Held() []Held {
	var held []Held
	g.ledger.each(func(h Held) {
		if h.State != "" {
			h.By = slices.Clone(h.By)
			held = append(held, h)
		}
	})
	slices.SortFunc(held, func(a, b Held) int { return cmp.Or(a.Since.Compare(b.Since), compareKeys(a.Key, b.Key)) })
	return held
}

// Stats returns the guard's counts.
func (g *Guard[T]) Stats() Stats {
	stats := Stats{
		Protections: g.protections.Load(),
		Releases:    g.releases.Load(),
		Conflicts:   g.conflicts.Load(),
		Errors:      g.failures.Load(),
	}
	g.ledger.each(func(h Held) {
		switch h.State {
		case Blocked:
			stats.Blocked++
		case CleanupPending:
			stats.CleanupPending++
		}
	})
	return stats
}

// Forget drops what the guard remembers of an object. A host that calls [Guard.Reconcile] itself calls Forget when it
// finds an object gone, since someone else may remove the finalizer from an object that the guard holds.
func (g *Guard[T]) Forget(key cache.ObjectName) {
	if g.ledger.remove(key) {
		g.forgetAnswers(key)
	}
}

func (g *Guard[T]) forgetAnswers(key cache.ObjectName) {
	for _, blocker := range g.options.Blockers {
		if blocker.forget != nil {
			blocker.forget(key)
		}
	}
}

// ledger remembers the terminating objects that have the finalizer.
type ledger struct {
	mu      sync.Mutex
	entries map[cache.ObjectName]*entry
}

type entry struct {
	Held         // Its State is empty during the first attempt.
	event string // The message last recorded.
}

func (l *ledger) open(obj metav1.Object, now time.Time) {
	key := cache.MetaObjectToName(obj)
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.entries[key]; e != nil && e.UID == obj.GetUID() {
		return
	}
	if l.entries == nil {
		l.entries = map[cache.ObjectName]*entry{}
	}
	l.entries[key] = &entry{Held: newHeld(obj, now)}
}

func newHeld(obj metav1.Object, now time.Time) Held {
	// The timestamp is the end of the grace period, for kinds that have one.
	since := obj.GetDeletionTimestamp().Time
	if grace := obj.GetDeletionGracePeriodSeconds(); grace != nil {
		since = since.Add(-time.Duration(*grace) * time.Second)
	}
	if since.IsZero() || since.After(now) {
		since = now
	}
	return Held{Key: cache.MetaObjectToName(obj), UID: obj.GetUID(), Since: since}
}

// update records an attempt and reports whether its Event is news.
func (l *ledger) update(key cache.ObjectName, outcome Outcome, err error, event string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[key]
	if e == nil {
		return false
	}
	// A wait for a live read between two attempts at a cleanup must not hide that the cleanup is the trouble.
	if undecided(outcome, err) && e.State == CleanupPending {
		return false
	}
	outcome.By = slices.Clone(outcome.By)
	e.Outcome, e.Err = outcome, err
	if event == "" || event == e.event {
		return false
	}
	e.event = event
	return true
}

// undecided reports whether a blocker asked for time without naming anything.
func undecided(outcome Outcome, err error) bool {
	return err == nil && outcome.State == Blocked && !outcome.named()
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

func (l *ledger) each(visit func(Held)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		visit(e.Held)
	}
}

func compareKeys(a, b cache.ObjectName) int {
	if a.Namespace != b.Namespace {
		return cmp.Compare(a.Namespace, b.Namespace)
	}
	return cmp.Compare(a.Name, b.Name)
}
