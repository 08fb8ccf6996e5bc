package driver

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
)

// Table has what a controller keeps for each name that concerns it. M is the controller's own memory of one. It is safe for
// concurrent use. The functions that it is given run under its lock.
type Table[M any] struct {
	clusters *Clusters
	clock    clock.PassiveClock
	// noteEvent may be nil.
	noteEvent func(name string, memory *M, e Event)
	seed      maphash.Seed

	mu sync.Mutex
	// queue and events are nil until Start.
	queue       *engine.Queue
	events      *engine.Events
	eventPrefix string
	entries     map[string]*entry[M]
	subscribers subscribers[*entry[M]]
	// running has, for each entry that is being reconciled, the hashes of the keys that have changed since its last write.
	running map[*entry[M]][]uint64
	byState [plan.StateCount]int
}

type entry[M any] struct {
	name   string
	memory M
	asked  []uint64
	// loop and lastPatch belong to the reconcile that has the name's lock. Between two, an untroubled loop is kept as its
	// lastPatch alone, which saves each claim a tenth of its memory.
	loop      *loop.Loop
	lastPatch uint32
	state     plan.State
	// queued is set if the entry was queued since its last reconcile began, so it must not be dropped.
	queued bool
}

// NewTable starts nothing. noteEvent hears of each event that wakes a name.
func NewTable[M any](c *Clusters, clock clock.PassiveClock, noteEvent func(name string, memory *M, e Event)) *Table[M] {
	t := &Table[M]{
		clusters: c, clock: clock, noteEvent: noteEvent, seed: maphash.MakeSeed(),
		entries: map[string]*entry[M]{}, running: map[*entry[M]][]uint64{},
		subscribers: subscribers[*entry[M]]{map[uint64]*entry[M]{}, map[uint64]sets.Set[*entry[M]]{}},
	}
	c.Listen(t.wake)
	return t
}

// Start queues all that has been noted so far. A name's Events are kept under eventPrefix and the name.
func (t *Table[M]) Start(queue *engine.Queue, events *engine.Events, eventPrefix string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue, t.events, t.eventPrefix = queue, events, eventPrefix
	for _, name := range slices.Sorted(maps.Keys(t.entries)) {
		queue.Add(name)
	}
}

// Enqueue queues a name that is known already, or that concerns us. note may be nil.
func (t *Table[M]) Enqueue(name string, concernsUs bool, note func(*M)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if concernsUs || t.entries[name] != nil {
		e := t.entryLocked(name)
		if t.enqueueLocked(e); note != nil {
			note(&e.memory)
		}
	}
}

// Update changes the memory of a name, if it is known.
func (t *Table[M]) Update(name string, change func(*M)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[name]; e != nil {
		change(&e.memory)
	}
}

// Recall returns zero values for a name that is not known.
func (t *Table[M]) Recall(name string) (memory M, _ plan.State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[name]; e != nil {
		return e.memory, e.state
	}
	return memory, plan.Unknown
}

// Counts returns the number of names in each state.
func (t *Table[M]) Counts() [plan.StateCount]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byState
}

func (t *Table[M]) entryLocked(name string) *entry[M] {
	if t.entries[name] == nil {
		t.entries[name] = &entry[M]{name: name}
		t.byState[plan.Unknown]++
	}
	return t.entries[name]
}

func (t *Table[M]) enqueueLocked(e *entry[M]) {
	if e.queued = true; t.queue != nil {
		t.queue.Add(e.name)
	}
}

func (t *Table[M]) hashes(keys []loop.Key) []uint64 {
	all := make([]uint64, len(keys))
	for i, key := range keys {
		all[i] = maphash.Comparable(t.seed, key)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (t *Table[M]) wake(event Event) {
	hashes := t.hashes(event.Keys)
	t.mu.Lock()
	defer t.mu.Unlock()
	for e, changed := range t.running {
		if &e.name != event.writer {
			t.running[e] = append(changed, hashes...)
		}
	}
	for _, hash := range hashes {
		t.subscribers.each(hash, func(e *entry[M]) {
			if t.noteEvent != nil && event.Object != nil {
				t.noteEvent(e.name, &e.memory, event)
			}
			if _, running := t.running[e]; !running {
				t.enqueueLocked(e)
			}
		})
	}
}

// begin starts to collect the changes that a reconcile may not have seen.
func (t *Table[M]) begin(name string) *entry[M] {
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.entryLocked(name)
	e.queued, t.running[e] = false, nil
	return e
}

// lookAgain forgets those changes, because the reconcile has dropped its answers, and will look at the caches again.
func (t *Table[M]) lookAgain(e *entry[M]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running[e] = nil
}

// end subscribes an entry to what it has asked for, or drops it.
func (t *Table[M]) end(e *entry[M], asked []loop.Key, state plan.State, keep bool) (dropped bool) {
	hashes := t.hashes(asked)
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.ContainsFunc(t.running[e], func(changed uint64) bool { return slices.Contains(hashes, changed) }) {
		t.enqueueLocked(e)
	}
	delete(t.running, e)
	t.byState[e.state]--
	if dropped = !keep && !e.queued; dropped {
		delete(t.entries, e.name)
		hashes = nil
	} else {
		e.state = state
		t.byState[state]++
	}
	if !slices.Equal(hashes, e.asked) {
		for _, hash := range e.asked {
			t.subscribers.remove(hash, e)
		}
		for _, hash := range hashes {
			t.subscribers.add(hash, e)
		}
		e.asked = slices.Clone(hashes)
	}
	return dropped
}
