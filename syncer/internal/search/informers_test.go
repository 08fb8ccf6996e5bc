package search

import (
	"slices"

	"github.com/tandem/tandem/syncer/internal/plan"
)

// A process's caches are up to date, but for the objects that it has a lag for.

const maxLags = 2

// lag is an object whose watch events have yet to reach a process.
type lag struct {
	process uint8
	at      slot
	// versions[0] is what the cache shows, and the others come next. Those that there is no room for are skipped, as
	// in a broken watch. A lag with no versions is unused.
	count    uint16
	versions [3]ref
}

func (s *state) lagOf(process uint8, at slot) *lag {
	for i := range s.lags {
		if l := &s.lags[i]; l.count > 0 && l.process == process && l.at == at {
			return l
		}
	}
	return nil
}

func (s *state) cached(process uint8, at slot) ref {
	if l := s.lagOf(process, at); l != nil {
		return l.versions[0]
	}
	return s.objects[at]
}

// delivery is a change that a process may see at once, or late.
type delivery struct {
	process uint8
	at      slot
}

// announce spreads the news of a move's writes. It visits one state for each set of lags that they may begin. The
// worker that wrote, if it has had its answer, is not behind.
func (m *model) announce(mv move, next *state, changed slotSet, writer *job) {
	var room [maxWorkers * maxSlots]delivery
	due := room[:0]
	for at := range changed.all {
		m.overtake(next, at)
		for process, p := range m.processes {
			switch l := next.lagOf(uint8(process), at); {
			case m.places[at].cluster != p.upper && m.places[at].cluster != p.lower:
			case writer != nil && writer.process == uint8(process) && l != nil:
				m.catchUp(next, l)
			case writer != nil && writer.process == uint8(process):
				m.handle(next, uint8(process), at, m.from.objects[at], next.objects[at])
			case l == nil:
				due = append(due, delivery{uint8(process), at})
			case int(l.count) < len(l.versions):
				l.versions[l.count] = m.from.objects[at]
				l.count++
			}
		}
	}
	m.deliver(mv, next, due)
}

func (m *model) deliver(mv move, next *state, due []delivery) {
	for i, d := range due {
		if free := slices.Index(next.lags[:], lag{}); free >= 0 && next.left[staleCache] > 0 {
			behind := next.spend(staleCache)
			behind.lags[free] = lag{process: d.process, at: d.at, count: 1, versions: [3]ref{m.from.objects[d.at]}}
			m.deliver(move{mv.who, mv.what, false}, &behind, due[i+1:])
		}
		m.handle(next, d.process, d.at, m.from.objects[d.at], next.objects[d.at])
	}
	m.scratch = *next
	if lags := &m.scratch.lags; lags[0].count == 0 {
		lags[0], lags[1] = lags[1], lags[0]
	}
	if m.scratch.ledger.broken == 0 && m.missedWake(&m.scratch) {
		m.scratch.ledger.broken = eventsWake
	}
	if mv.forced {
		m.forcedMoves++
	}
	m.visit(mv, &m.scratch)
}

// advance delivers the next event of a lag.
func (m *model) advance(s *state, l *lag) {
	old := *l
	if l.count--; l.count == 0 {
		*l = lag{}
	} else {
		l.versions = [3]ref{old.versions[1], old.versions[2]}
	}
	m.handle(s, old.process, old.at, old.versions[0], s.cached(old.process, old.at))
}

// catchUp ends a lag, if there is one.
func (m *model) catchUp(s *state, l *lag) {
	for l != nil && l.count > 0 {
		m.advance(s, l)
	}
}

// handle has a process note what only an event can tell.
func (m *model) handle(s *state, process uint8, at slot, before, after ref) {
	tell := func(j *job, what string, r ref) {
		m.note(&s.workers[j.index], note{what: what, with: r, job: j.index}, func(of *mind) {
			m.gatherer(j).NoteEvent(&of.Memory, j.volume, j.kindAt(m.places[at]), m.get(r).api(), what == "deleted")
		})
	}
	for i := range m.jobs {
		if j := &m.jobs[i]; j.process == process {
			if before != 0 && (after == 0 || m.get(after).UID != m.get(before).UID) {
				tell(j, "deleted", before)
			}
			if after != 0 && j.kindAt(m.places[at]) == plan.TheUpperVolume {
				tell(j, "changed", after)
			}
		}
	}
}
