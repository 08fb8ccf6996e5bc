package search

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tandem/tandem/syncer/internal/loop"
	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// The syncer's part is the real loop, with each request as one atomic step.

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
	mind mindID
	// request has been decided on, and has not reached the server.
	request requestID
}

// mind is all that a process remembers of a job.
type mind struct {
	loop.Loop
	plan.Memory
	// atRest is the same once the pass has ended.
	atRest mindID
}

// request is a write. One that carries a version is kept only while that version is the stored one.
type request struct {
	step  plan.Step
	key   loop.Key
	patch string
	at    slot
	// base is what a patch or a delete was planned on. object is what to create, or what a patch gives.
	base, object ref
	// sibling is set for the hand-back of another claim of the pod, of which the job's own loop hears nothing.
	sibling bool
}

func (r request) sent() loop.Request {
	return loop.Request{Key: r.key, Decision: plan.Decision{Step: r.step, Patch: r.patch}}
}

type (
	mindID    uint32
	requestID uint32
)

type syncers struct {
	processes []process
	jobs      []job
	minds     table[mindID, string, mind]
	requests  table[requestID, request, request]
	notes     map[note]mindID
	plans     map[sight]*outcome
	wakes     map[[2]*outcome]bool
	// resting has the plan of each job that has nothing to do in the state that is being expanded.
	resting [maxWorkers]*outcome
}

// note identifies a change to a mind, which may depend on nothing but these fields.
type note struct {
	mind    mindID
	request requestID
	with    ref
	job     uint8
	what    string
}

func newSyncers(sc scenario) syncers {
	all := syncers{
		minds: newTable[mindID, string, mind](), requests: newTable[requestID, request, request](),
		notes: map[note]mindID{}, plans: map[sight]*outcome{}, wakes: map[[2]*outcome]bool{},
	}
	all.minds.numbers[fmt.Sprint(loop.Loop{}, plan.Memory{})] = 0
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

// mindID relies on objects being interned: the text of a loop has their addresses.
func (m *model) mindID(of mind) mindID {
	text := func(of mind) string {
		return fmt.Sprintf("%v %v %d", of.Loop, of.Memory, slices.Sorted(maps.Keys(of.Refusals))) // Several steps have the same text.
	}
	if id, found := m.minds.numbers[text(of)]; found {
		return id
	}
	ended := of
	ended.End(plan.Decision{})
	if !m.repeats {
		ended.LastPatch = 0
	}
	if of.atRest = mindID(len(m.minds.values)); text(ended) != text(of) {
		of.atRest = m.mindID(ended)
	}
	return m.minds.number(text(of), of)
}

func (m *model) note(w *worker, key note, change func(*mind)) {
	key.mind = w.mind
	id, found := m.notes[key]
	if !found {
		changed := m.minds.values[w.mind]
		change(&changed)
		id = m.mindID(changed)
		m.notes[key] = id
	}
	w.mind = id
}

func (m *model) endPass(w *worker) { *w = worker{mind: m.minds.values[w.mind].atRest} }

func (m *model) syncerMoves(s *state) {
	for i := range m.jobs {
		if j := &m.jobs[i]; s.workers[i].request != 0 {
			m.write(s, j)
		} else {
			m.decideNext(s, j)
			m.endBackoff(s, j)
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

// noteResting finds the jobs that only an event would wake.
func (m *model) noteResting(s *state) {
	for i := range m.jobs {
		if m.resting[i] = nil; s.workers[i].request == 0 {
			if o := m.planFor(s, &m.jobs[i], s.workers[i].mind); o.rests() && m.minds.values[o.next].atRest == s.workers[i].mind {
				m.resting[i] = o
			}
		}
	}
}

// decideNext may happen at any time, since a resync can. A live read is made at once: it could be decided on no later.
func (m *model) decideNext(s *state, j *job) {
	if o := m.resting[j.index]; o != nil && o.onePhase {
		return
	}
	next, o := *s, m.planFor(s, j, s.workers[j.index].mind)
	w, r, what := &next.workers[j.index], m.requests.values[o.request], o.text
	switch w.mind = o.next; {
	case !o.onePhase:
		next.ledger.broken = exactlyOnePhase
	case o.rests():
		m.endPass(w)
	case o.request == 0:
		m.read(&next, j, o)
	case r.base != 0 && r.base != s.objects[r.at]:
		// The write can only fail. Its retry waits for the event, or reads live.
		what = "has a conflict"
		m.endPass(w)
		m.catchUp(&next, next.lagOf(j.process, r.at))
	default:
		w.request = o.request
	}
	m.emit(move{j.name, what, true}, &next)
}

func (m *model) read(s *state, j *job, o *outcome) {
	var answer contents
	slots := m.slotsFor(j, o.read)
	for at := range slots.all {
		if answer[at] = s.objects[at]; m.skipsReads {
			answer[at] = o.objects[at]
		}
	}
	id, found := o.afterRead[answer]
	if !found {
		next := m.minds.values[o.next]
		next.Read(o.read, cacheOf{m, j, answer}.Find(o.read))
		id = m.mindID(next)
		o.afterRead[answer] = id
	}
	s.workers[j.index].mind = id
	for at := range slots.all {
		if !m.skipsReads && o.read.Topic == "" && (s.objects[at] != 0 || o.objects[at] != 0) { // The assume cache is told of the answer.
			m.catchUp(s, s.lagOf(j.process, at))
		}
	}
}

func (m *model) write(s *state, j *job) {
	next := *s
	w := &next.workers[j.index]
	r := m.requests.values[w.request]
	if !m.apply(&next, r) {
		m.doubt(w)
		m.emit(move{j.name, "is told that the object exists", true}, &next)
		return
	}
	m.audit(&next)
	var answer ref
	switch verb := r.step.Rule().Verb; {
	case verb == record.Create:
		answer = next.objects[r.at]
	case verb != record.Delete && r.step != plan.HandBack:
		answer = r.object // Removing the last finalizer answers with the object too.
	}
	m.note(w, note{what: "wrote", request: w.request, with: answer}, func(of *mind) {
		if r.sibling {
			return
		}
		if of.Wrote(r.sent(), m.get(answer).api()); r.step == plan.HandBack && m.budget[refusal] > 0 {
			of.HandBacks = 1
		}
	})
	w.request = 0
	m.announce(move{j.name, r.step.String(), true}, &next, 1<<r.at, j)
}

// apply reports whether the server accepts a request.
func (m *model) apply(s *state, r request) bool {
	switch r.step.Rule().Verb {
	case record.Create:
		if s.objects[r.at] != 0 {
			return false
		}
		m.auditCreate(s, r.at, r.object)
		m.create(s, r.at, r.object)
	case record.Delete:
		m.delete(s, r.at)
	default:
		m.auditPatch(s, r.at, r.object)
		m.update(s, r.at, r.object)
	}
	return true
}

// doubt ends a pass whose request has failed.
func (m *model) doubt(w *worker) {
	r := m.requests.values[w.request]
	m.note(w, note{what: "failed", request: w.request}, func(of *mind) { of.Doubt(r.sent()) })
	m.endPass(w)
}

// endBackoff lets the wait after a refusal end.
func (m *model) endBackoff(s *state, j *job) {
	if m.budget[refusal] == 0 {
		return
	}
	next := *s
	m.note(&next.workers[j.index], note{what: "waited"}, func(of *mind) {
		of.Refusals = maps.Clone(of.Refusals)
		for step, r := range of.Refusals {
			if r.RetryAt.After(now) {
				r.RetryAt = now
				of.Refusals[step] = r
			}
		}
	})
	if next.workers != s.workers {
		m.emit(move{j.name, "has waited after a refusal", true}, &next)
	}
}

// overtake stands for the new resource version of a slot's object: requests that carry the old one fail.
func (m *model) overtake(s *state, at slot) {
	fails := func(id requestID) bool { return m.requests.values[id].base != 0 && m.requests.values[id].at == at }
	for i := range m.jobs {
		if w := &s.workers[i]; fails(w.request) {
			m.endPass(w)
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
			m.doubt(&next.workers[i])
			m.emit(move{m.jobs[i].name, "times out", false}, &next)
		}
		if id := s.workers[i].request; id != 0 && s.left[refusal] > 0 {
			next, r := s.spend(refusal), m.requests.values[id]
			m.note(&next.workers[i], note{what: "refused", request: id}, func(of *mind) { of.Refused(r.sent(), "denied", now) })
			next.workers[i].request = 0
			m.emit(move{m.jobs[i].name, "is refused", false}, &next)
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
