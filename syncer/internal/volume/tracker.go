package volume

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/engine"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// track is what the syncer keeps for one upper volume that concerns it.
type track struct {
	plan.Memory
	// claim leads to the upper claim while neither a volume nor a lower claim does.
	claim cache.ObjectName
	// started is when the claim began to wait, for the time to Bound.
	started time.Time
	state   plan.State
	// graceBegan is the next World.OrphanSince.
	graceBegan time.Time
	// counted is set if it counts for the share of orphans: it is one, or has a lower claim that the upper cluster knows
	// of. Any other, such as a projection on its way out, is no sign that the upper cluster is the right one.
	counted bool
	// touched is set if an event has come since the reconcile began, so the track must not be dropped.
	touched bool

	interests []interest
	// warnings are the lower cluster's, on their way up.
	warnings []warning

	// doubted is the objects whose last write may or may not have been applied, and attempted the lower claim that
	// such a write was for.
	doubted   plan.Objects
	attempted *cache.ObjectName
}

// interest is an object that a track waits for, though the object does not name the track's volume.
type interest struct {
	object plan.Objects
	name   cache.ObjectName
}

// The kinds that an interest can have beyond the plan's four.
const (
	theUpperSnapshot = plan.TheLowerVolume << (iota + 1)
	theLowerNamespace
)

// tracker holds the tracks, and connects the event handlers with the workers.
type tracker struct {
	mu sync.Mutex
	// queue is nil until Run has made it.
	queue   *engine.Queue
	tracks  map[string]*track
	waiting map[interest]sets.Set[string]
	orphans map[string][]Orphan

	byState  [plan.StateCount]int
	counted  int
	progress plan.Progress
}

func newTracker() *tracker {
	return &tracker{
		tracks:  map[string]*track{},
		waiting: map[interest]sets.Set[string]{},
		orphans: map[string][]Orphan{},
	}
}

// start queues all that the handlers have noted so far.
func (t *tracker) start(queue *engine.Queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue = queue
	for _, name := range slices.Sorted(maps.Keys(t.tracks)) {
		queue.Add(name)
	}
}

// trackLocked returns the volume's track, which it makes if need be.
func (t *tracker) trackLocked(name string) *track {
	tr := t.tracks[name]
	if tr == nil {
		tr = &track{}
		t.tracks[name] = tr
		t.byState[plan.Unknown]++
	}
	return tr
}

// update changes a track, which it makes if need be.
func (t *tracker) update(name string, change func(*track)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(t.trackLocked(name))
}

// enqueue queues a volume that has a track already, or that concerns us. note may be nil.
func (t *tracker) enqueue(name string, concernsUs bool, note func(*track)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if concernsUs || t.tracks[name] != nil {
		t.enqueueLocked(name, note)
	}
}

func (t *tracker) enqueueLocked(name string, note func(*track)) {
	tr := t.trackLocked(name)
	tr.touched = true
	if note != nil {
		note(tr)
	}
	if t.queue != nil {
		t.queue.Add(name)
	}
}

// await has a volume queued at the next event of an object. Call it before reading that object, so that no event is missed.
func (t *tracker) await(name string, i interest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting[i] == nil {
		t.waiting[i] = sets.New[string]()
	}
	if !t.waiting[i].Has(name) {
		t.waiting[i].Insert(name)
		tr := t.trackLocked(name)
		tr.interests = append(tr.interests, i)
	}
}

// wake queues the volumes that await an object.
func (t *tracker) wake(i interest, note func(*track)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wakeLocked(i, note)
}

func (t *tracker) wakeLocked(i interest, note func(*track)) {
	for name := range t.waiting[i] {
		t.enqueueLocked(name, note)
	}
}

// keepInterestsLocked forgets what the track awaited, but for the given objects.
func (t *tracker) keepInterestsLocked(name string, tr *track, keep []interest) {
	for _, i := range tr.interests {
		if !slices.Contains(keep, i) && t.waiting[i].Delete(name).Len() == 0 {
			delete(t.waiting, i)
		}
	}
	tr.interests = keep
}

// settle notes where a reconcile ended, and drops the track if nothing there is ours.
func (t *tracker) settle(w *plan.World, s plan.State, interests []interest) (dropped bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	tr := t.trackLocked(w.Name)
	if s != tr.state && w.Lower != nil && s.HoldsItsName() {
		// A claim that waits for this one's name can now take its spare name.
		t.wakeLocked(interest{plan.TheLowerClaim, w.Lower.ID().ObjectName()}, nil)
	}
	t.byState[tr.state]--
	t.byState[s]++
	tr.state = s
	if tr.counted {
		t.counted--
	}
	if tr.counted = s == plan.Orphaned || hasLiveLowerClaim(w) && (w.Volume != nil || w.Claim != nil); tr.counted {
		t.counted++
	}
	t.noteOrphansLocked(w, s)
	t.noteGraceLocked(w, tr)

	// A claim that the cache still shows as unbound must not be taken for one that never had a volume.
	forgettable := !tr.touched && len(w.Offers) == 0 && (!tr.SawPublished || w.Claim == nil || w.Claim.Spec.VolumeName != "" || record.VolumeNameOf(w.Claim) != w.Name)
	if s == plan.NotOurs && forgettable {
		t.keepInterestsLocked(w.Name, tr, nil)
		t.byState[s]--
		delete(t.tracks, w.Name)
		return true
	}
	t.keepInterestsLocked(w.Name, tr, interests)
	return false
}

// recall returns a copy of a volume's track, which is zero if there is none.
func (t *tracker) recall(name string) track {
	t.mu.Lock()
	defer t.mu.Unlock()
	if tr := t.tracks[name]; tr != nil {
		return *tr
	}
	return track{}
}

func (t *tracker) recallProgress() plan.Progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.progress
}

// noteProgress is told of each claim that gets its volume.
func (t *tracker) noteProgress(since, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.progress.Last = now; since.After(t.progress.Newest) {
		t.progress.Newest = since
	}
}

func (t *tracker) countByState() [plan.StateCount]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byState
}

func (t *tracker) forgetRefusals(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if tr := t.tracks[name]; tr != nil {
		tr.Refusals = nil
	}
}
