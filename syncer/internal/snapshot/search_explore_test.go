package snapshot

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
)

// state is everything that the future depends on. Equal values behind its pointers have one address, so it is hashed as it is.
type state struct {
	at      *scene
	workers [len(workerNames)]worker
	// late has a write that its sender has given up on, and that may still be applied.
	late worker
	// stalled has the kinds whose watches have fallen behind, and shown what the caches have of those.
	stalled plan.Objects
	shown   objects
	// watched has the upper contents of shown, without what live reads and answers have added.
	watched [len(workerNames)]uint16
	left    budget
	ledger
}

func (s *state) spend(e event) state {
	to := *s
	if e != forced {
		to.left[e]--
	}
	return to
}

// move is one atomic step from a state.
type move struct {
	event event
	what  string
}

// model gives the moves of one scenario. Its maps only save work.
type model struct {
	scenario
	store
	*gatherer
	fixed   map[loop.Key]loop.Object
	newLoop *loop.Loop
	// onWatch is what the watch has shown of the upper content that is being planned for.
	onWatch *content

	scenes   map[servers]*scene
	loops    map[string]*loop.Loop
	outcomes memo[*outcome]
	requests map[string]*outcome
	applied  map[application]*scene
	sources  memo[plan.Source]
	plans    int

	// visit takes each state that follows the one being expanded. It must not keep the pointer.
	visit   func(move, *state)
	tracing bool
}

var kindNames = map[plan.Objects]string{
	plan.TheUpperSnapshot: "upper snapshots", plan.TheUpperContent: "upper contents", plan.TheUpperClaim: "upper PVCs",
	plan.TheLowerSnapshot: "lower snapshots", plan.TheLowerContent: "lower contents", plan.TheLowerClaim: "lower PVCs",
}

func newModel(sc scenario) *model {
	m := &model{
		scenario: sc, gatherer: newGatherer(), fixed: servedClaim(),
		store:  store{slotOf: map[loop.Key]int{}, versions: []loop.Object{nil}, numbers: map[string]uint16{}},
		scenes: map[servers]*scene{}, loops: map[string]*loop.Loop{}, requests: map[string]*outcome{},
		applied: map[application]*scene{},
	}
	m.watched = func(cache.ObjectName) *content { return m.onWatch }
	m.newLoop = m.loopLike(loop.Loop{})
	return m
}

func (m *model) sceneOf(at servers) *scene {
	if m.scenes[at] == nil {
		sc := &scene{servers: at, m: m}
		if sc.noteHandle(); sc.servers != at {
			return m.sceneOf(sc.servers)
		}
		m.scenes[at], sc.met = sc, sc.conditionsMet()
	}
	return m.scenes[at]
}

// start creates the snapshot, and goes on without faults for as far as the scenario says.
func (m *model) start() state {
	snapshot := &volumeSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "nightly"}}
	snapshot.Spec.Source.Claim, snapshot.Spec.Class = "db", "up"
	idle := worker{loop: m.newLoop}
	s := state{at: m.sceneOf(m.create(servers{}, plan.TheUpperSnapshot, snapshot)), workers: [...]worker{idle, idle}}
	if m.from >= readySnapshot {
		s = m.settled(s)
	}
	if m.from == broughtBackUnseen {
		s.stalled = plan.TheUpperContent | plan.TheUpperSnapshot
		m.show(&s, s.stalled, &s.at.objects)
	}
	if m.from >= broughtBack {
		s.left[bringBack] = 2
		s = m.settled(s)
	}
	s.left = m.budget
	return s
}

// settled takes the first move until there is none. A watch that has stalled stays so.
func (m *model) settled(s state) state {
	for moved := true; moved; {
		from := s
		moved = false
		m.expand(&from, func(mv move, to *state) {
			if !moved && mv.event != stalledWatch && to.stalled == from.stalled {
				s, moved = *to, true
			}
		})
	}
	return s
}

// expand calls visit, always in the same order, with each state that follows s.
func (m *model) expand(s *state, visit func(move, *state)) {
	m.visit = visit
	for _, c := range s.at.following() {
		if c.event == forced || s.left[c.event] > 0 {
			to := s.spend(c.event)
			m.auditChange(&to, c)
			m.commit(c.move, to, c.to)
		}
	}
	m.syncerMoves(s)
	for kind := plan.Objects(1); kind <= s.stalled; kind <<= 1 {
		if s.stalled&kind != 0 {
			to := *s
			to.stalled &^= kind
			m.show(&to, kind, &objects{})
			visit(move{forced, "the watch of " + kindNames[kind] + " catches up"}, &to)
		}
	}
}

// cached returns what the syncer's caches have.
func (m *model) cached(s *state) objects {
	seen := s.at.objects
	for slot, key := range m.slots {
		if s.stalled&key.Kind != 0 {
			seen[slot] = s.shown[slot]
		}
	}
	return seen
}

func (m *model) show(s *state, kinds plan.Objects, versions *objects) {
	for slot, key := range m.slots {
		if key.Kind&kinds != 0 {
			s.shown[slot] = versions[slot]
			if key.Kind == plan.TheUpperContent {
				s.watched[slices.Index(workerNames[:], key.Name.Name)] = versions[slot]
			}
		}
	}
}

// advance has the servers change under the requests that are on their way. It returns the kind that was written, if any.
func (m *model) advance(s *state, at *scene) (written plan.Objects) {
	for slot, key := range m.slots {
		if s.at.objects[slot] == at.objects[slot] {
			continue
		}
		written = key.Kind
		for _, w := range []*worker{&s.workers[0], &s.workers[1], &s.late} {
			w.overtaken = w.overtaken || w.sent != nil && w.sent.Key == key
		}
	}
	if s.late.overtaken {
		s.late = worker{} // It can no longer be applied.
	}
	m.audit(s, at)
	s.at = at
	return written
}

// commit completes a move that the syncer learns of only by a watch. That may stall just before it, or get no further than that.
func (m *model) commit(mv move, s state, at *scene) {
	before := s.at
	kind := m.advance(&s, at)
	m.visit(mv, &s)
	if s.stalled&kind == 0 {
		if kind == 0 || s.left[stalledWatch] == 0 || m.stalls != 0 && m.stalls&kind == 0 {
			return
		}
		s = s.spend(stalledWatch)
		s.stalled |= kind
	}
	if m.show(&s, kind, &before.objects); m.tracing {
		mv.what += ", and the watch of " + kindNames[kind] + " stalls just before that"
	}
	m.visit(move{stalledWatch, mv.what}, &s)
}

// result is what a search found.
type result struct {
	states, plans int
	// broken is the first promise that was found broken, and trace a shortest run that breaks it.
	broken promise
	trace  []string
}

func (r result) counterexample() string {
	return fmt.Sprintf("%d steps break the promise that %s:\n%s", len(r.trace), r.broken, strings.Join(r.trace, "\n"))
}

// explore visits every state of a scenario, breadth first, until one breaks a promise.
func explore(sc scenario) result {
	m, seed := newModel(sc), maphash.MakeSeed()
	states, parents := []state{m.start()}, []int32{0}
	numbers := map[uint64]int32{maphash.Comparable(seed, states[0]): 0}
	// undisturbed has the forced moves from each state whose caches are current.
	var undisturbed [][]int32
	finish := func(broken promise, n int32) result {
		r := result{states: len(states), plans: m.plans, broken: broken}
		for m.tracing = true; n > 0; n = parents[n] {
			r.trace = append(r.trace, m.describe(states[parents[n]], states[n]))
		}
		slices.Reverse(r.trace)
		return r
	}
	for n := int32(0); int(n) < len(states); n++ {
		s, atRest := states[n], true
		if s.broken != "" {
			return finish(s.broken, n)
		}
		undisturbed = append(undisturbed, nil)
		m.expand(&s, func(mv move, to *state) {
			hash := maphash.Comparable(seed, *to)
			number, known := numbers[hash]
			if !known {
				number = int32(len(states))
				numbers[hash], states, parents = number, append(states, *to), append(parents, n)
			}
			if atRest = atRest && mv.event != forced; mv.event == forced && s.stalled == 0 {
				undisturbed[n] = append(undisturbed[n], number)
			}
		})
		if atRest {
			if broken := m.checkAtRest(&s); broken != "" {
				return finish(broken, n)
			}
		}
	}
	if n, found := onCycle(undisturbed); found {
		return finish(comesToRest, n)
	}
	return finish("", 0)
}

func (m *model) describe(from, to state) (what string) {
	m.expand(&from, func(mv move, s *state) {
		if *s == to && what == "" {
			what = mv.what
		}
	})
	return what
}

// onCycle returns a node of a graph that leads back to itself.
func onCycle(edges [][]int32) (node int32, found bool) {
	onPath, done := make([]bool, len(edges)), make([]bool, len(edges))
	var visit func(n int32) bool
	visit = func(n int32) bool {
		if node = n; onPath[n] || done[n] {
			return !done[n]
		}
		onPath[n] = true
		done[n] = !slices.ContainsFunc(edges[n], visit)
		return !done[n]
	}
	for n := range edges {
		if visit(int32(n)) {
			return node, true
		}
	}
	return 0, false
}
