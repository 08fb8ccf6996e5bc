package search

import (
	"fmt"

	"k8s.io/client-go/tools/cache"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// The syncer's part is volume/reconcile.go cut into atomic steps: making a plan, each live read, and each write.

const (
	owner, rival = "edge", "rival"
	maxWorkers   = 4
)

// process is a running syncer.
type process struct {
	upper, lower cluster
	owner        string
}

// job is one upper volume in one process.
type job struct {
	index, process uint8
	upper, lower   cluster
	claim, volume  string
	name           string
	owner, node    string
}

// worker is where a job stands.
type worker struct {
	track trackID
	// request has been decided on, and has not reached the server.
	request requestID
	reading reading
	// answers are what the servers have said in this pass. overtaken are those that have been written to since.
	answers             contents
	answered, overtaken slotSet
	// searched is 1 after a live list of the lower volumes.
	searched uint16
}

// reading is what is left of a ReadLive step.
type reading struct {
	slots slotSet
	// volume is the upper volume that the plan saw. search is 1 while the lower volumes are to be listed.
	volume ref
	search uint16
}

// track is what a process remembers of a job.
type track struct {
	plan.Memory
	doubted   plan.Objects
	attempted cache.ObjectName
	// stays is set if the last pass ended in a state that holds the lower claim's name.
	stays bool
}

// request is a write. One that carries a version is kept only while that version is the stored one.
type request struct {
	step plan.Step
	at   slot
	// object is what to create, or what a patch gives.
	object ref
}

type (
	trackID   uint16
	requestID uint16
)

type syncers struct {
	processes []process
	jobs      []job
	tracks    table[trackID, string, track]
	requests  table[requestID, request, request]
	notes     map[note]trackID
	plans     map[sight]*outcome
}

// note identifies a change to a track, which may depend on nothing but these fields.
type note struct {
	track trackID
	with  ref
	what  string
}

func newSyncers(sc scenario) syncers {
	all := syncers{
		tracks: newTable[trackID, string, track](), requests: newTable[requestID, request, request](),
		notes: map[note]trackID{}, plans: map[sight]*outcome{},
	}
	all.tracks.numbers[fmt.Sprint(track{})] = 0
	run := func(p process, claims ...string) {
		n := uint8(len(all.processes))
		all.processes = append(all.processes, p)
		for i, claim := range claims {
			volume := "pvc-" + string(claimUID(p.upper, uint8(i+1)))
			if p.upper == second {
				volume = all.jobs[0].volume
			}
			name := fmt.Sprint("syncer ", n+1)
			if len(claims) > 1 {
				name += ", for " + volume
			}
			all.jobs = append(all.jobs, job{uint8(len(all.jobs)), n, p.upper, p.lower, claim, volume, name, p.owner, nodeOf(p.owner)})
		}
	}
	for range max(sc.replicas, 1) {
		run(process{upper, lower, owner}, sc.claimNames()...)
	}
	if sc.copied || sc.budget[copyObject] > 0 {
		run(process{second, lower, owner}, "db")
	}
	if sc.chain {
		run(process{lower, bottom, owner}, "db")
	}
	if sc.pod != noPod {
		run(process{upper, bottom, rival}, sc.claimNames()...)
	}
	return all
}

func (m *model) trackID(tr track) trackID { return m.tracks.number(fmt.Sprint(tr), tr) }

func (m *model) note(w *worker, what string, with ref, change func(*track)) {
	key := note{w.track, with, what}
	id, found := m.notes[key]
	if !found {
		tr := m.tracks.values[w.track]
		change(&tr)
		id = m.trackID(tr)
		m.notes[key] = id
	}
	w.track = id
}

func (w *worker) endPass() { *w = worker{track: w.track} }

func (w *worker) remember(at slot, answer ref) {
	w.answers[at] = answer
	w.answered |= 1 << at
	w.overtaken &^= 1 << at
}

func (m *model) syncerMoves(s *state) {
	for i := range m.jobs {
		switch j, w := &m.jobs[i], &s.workers[i]; {
		case w.request != 0:
			m.write(s, j)
		case w.reading != reading{}:
			m.read(s, j)
		default:
			m.decide(s, j)
		}
	}
	for i := range s.lags {
		if s.lags[i].count > 0 {
			next := *s
			m.advance(&next, &next.lags[i])
			m.emit(move{"informer", "delivers an event", true}, &next)
		}
	}
	if s.late != 0 {
		dropped := *s
		dropped.late = 0
		applied := dropped
		m.emit(move{"late request", "is dropped", true}, &dropped)
		if r := m.requests.values[s.late]; m.apply(&applied, r) {
			m.emit(move{"late request", r.step.String(), true}, &applied)
		}
	}
}

// decide may happen at any time, since a resync can.
func (m *model) decide(s *state, j *job) {
	o := m.planFor(s, j, &s.workers[j.index])
	if o.rests() && s.workers[j.index] == (worker{track: o.track}) {
		return
	}
	next := *s
	w, r := &next.workers[j.index], m.requests.values[o.request]
	w.track, w.reading = o.track, o.reading
	outdated := w.overtaken.has(r.at) || !w.answered.has(r.at) && s.lagOf(j.process, r.at) != nil
	switch {
	case o.rests():
		w.endPass()
	case o.request == 0:
		m.read(&next, j) // Which objects to read could be decided no later than this.
		return
	case outdated && r.step.Rule().Verb != plan.Create:
		// The write can only fail. Its retry waits for the event, or reads live.
		w.endPass()
		m.catchUp(&next, next.lagOf(j.process, r.at))
		m.emit(move{j.name, "has a conflict", true}, &next)
		return
	default:
		*w = worker{track: o.track, request: o.request}
	}
	m.emit(move{j.name, o.text, true}, &next)
}

// read makes the next request of a ReadLive step, in the order of pass.views.
func (m *model) read(s *state, j *job) {
	next := *s
	w := &next.workers[j.index]
	var at slot
	for _, kind := range [...]slotSet{m.volumes[j.upper], m.claims[j.upper], m.volumes[j.lower], m.claims[j.lower]} {
		if due := w.reading.slots & kind; due != 0 {
			at = due.first()
		}
	}
	what := m.readNames[at]
	if w.reading.search != 0 && w.reading.slots&m.claims[j.lower] == 0 {
		sought := must(m.records.UpperVolume(m.volume(w.reading.volume))).LowerClaim
		for disk := range m.volumes[j.lower].all {
			if r := s.objects[disk]; r != 0 && sought.Is(m.volume(r).Spec.ClaimRef) {
				w.remember(disk, r)
			}
		}
		w.reading.search, w.searched, what = 0, 1, "lists the lower volumes"
	} else {
		for disk := range m.volumes[j.lower].all {
			if m.claims[j.lower].has(at) && w.answers[disk] == 0 {
				w.answered &^= 1 << disk
			}
		}
		w.remember(at, s.objects[at])
		w.reading.slots &^= 1 << at
		if s.objects[at] != 0 || s.cached(j.process, at) != 0 { // The assume cache is told of the answer.
			m.catchUp(&next, next.lagOf(j.process, at))
		}
	}
	if w.reading.slots == 0 && w.reading.search == 0 {
		if volume := m.sightOf(&next, j, w).objects[m.slotOf(volumeAt(j.upper, j.volume))]; volume != 0 && volume != w.reading.volume {
			for claim := range m.claims[j.upper].all {
				w.remember(claim, 0)
				w.answered &^= 1 << claim
			}
		}
		w.reading = reading{}
	}
	m.emit(move{j.name, what, true}, &next)
}

func (m *model) write(s *state, j *job) {
	next := *s
	w := &next.workers[j.index]
	r := m.requests.values[w.request]
	if !m.apply(&next, r) {
		m.doubt(w, r)
		m.emit(move{j.name, "is told that the object exists", true}, &next)
		return
	}
	m.audit(&next)
	w.request = 0
	m.announce(move{j.name, r.step.String(), true}, &next, 1<<r.at, j)
}

// apply reports whether the server accepts a request.
func (m *model) apply(s *state, r request) bool {
	switch r.step.Rule().Verb {
	case plan.Create:
		if s.objects[r.at] != 0 {
			return false
		}
		m.create(s, r.at, r.object)
	case plan.Delete:
		m.delete(s, r.at)
	default:
		m.auditPatch(s, r.at, r.object)
		m.update(s, r.at, r.object)
	}
	return true
}

// takeAnswer is pass.succeeded. What that notes in the track only spaces out the hand-backs, and here no time passes.
func (m *model) takeAnswer(s *state, j *job) {
	w, r := &s.workers[j.index], m.requests.values[m.from.workers[j.index].request]
	switch r.step.Rule().Verb {
	case plan.Create:
		w.remember(r.at, s.objects[r.at])
	case plan.Delete:
	default:
		if w.remember(r.at, r.object); s.objects[r.at] == 0 {
			w.overtaken |= 1 << r.at // Removing the last finalizer answers with the object.
		}
	}
}

// stepKeys name the notes that a failed step leaves.
var stepKeys = func() (keys [256]string) {
	for step := range keys {
		keys[step] = fmt.Sprint("failed ", step)
	}
	return keys
}()

// doubt is pass.failed.
func (m *model) doubt(w *worker, r request) {
	m.note(w, stepKeys[r.step], ref(r.at), func(tr *track) {
		if tr.doubted |= r.step.Rule().Object; r.step.Rule().Object == plan.TheLowerClaim {
			tr.attempted = m.places[r.at].ObjectName
		}
	})
	w.endPass()
}

// overtake stands for the new resource version of a slot's object: requests that carry the old one fail.
func (m *model) overtake(s *state, at slot) {
	fails := func(id requestID) bool {
		r := m.requests.values[id]
		return id != 0 && r.at == at && r.step.Rule().Verb != plan.Create
	}
	for i := range m.jobs {
		w := &s.workers[i]
		if w.overtaken |= w.answered & (1 << at); fails(w.request) {
			w.endPass()
		}
	}
	if fails(s.late) {
		s.late = 0
	}
}

func (m *model) faultMoves(s *state) {
	for i := range m.jobs {
		if id := s.workers[i].request; id != 0 && s.late == 0 && s.left[timeout] > 0 {
			next := s.spend(timeout)
			next.late = id
			m.doubt(&next.workers[i], m.requests.values[id])
			m.emit(move{m.jobs[i].name, "times out", false}, &next)
		}
	}
	if s.left[crash] == 0 {
		return
	}
	for process := range m.processes {
		next, name := s.spend(crash), ""
		for i, j := range m.jobs {
			if j.process == uint8(process) {
				if next.late == 0 {
					next.late = s.workers[i].request
				}
				next.workers[i], name = worker{}, j.name
			}
		}
		if next.workers != s.workers {
			m.emit(move{name, "crashes and restarts", false}, &next)
		}
	}
}
