package search

import (
	"slices"

	"github.com/tandem/tandem/syncer/internal/gather"
	"github.com/tandem/tandem/syncer/internal/loop"
)

// The model lets a job look at any time, as a resync does. This file checks that no job has to wait for one.

// missedWake reports whether a move changes what a resting job would do, and no event of it wakes that job.
func (m *model) missedWake(next *state) bool {
	if next.objects == m.from.objects && next.lags == m.from.lags {
		return false
	}
	for i, before := range m.resting[:len(m.jobs)] {
		if before == nil || next.workers[i].request != 0 {
			continue
		}
		after := m.planFor(next, &m.jobs[i], next.workers[i].mind)
		unchanged := after.rests() && after.state == before.state && after.notice == before.notice
		if unchanged || after.unschedulable != before.unschedulable {
			continue // Package placement wakes a job for its placeholder.
		}
		woken, known := m.wakes[[2]*outcome{before, after}]
		if !known {
			woken = m.woken(&m.jobs[i], before, after)
			m.wakes[[2]*outcome{before, after}] = woken
		}
		if !woken {
			return true
		}
	}
	return false
}

// woken reports whether an object that has changed was asked for, or leads to the job's volume.
func (m *model) woken(j *job, before, after *outcome) bool {
	if m.deaf {
		before = &outcome{sight: before.sight}
	}
	asked := func(key loop.Key) bool { return slices.Contains(before.asked, key) }
	leadsHere := func(lead gather.Lead) bool { return lead.Volume == j.volume && (lead.Ours || before.asked != nil) }
	for at, p := range m.places {
		for _, r := range []ref{before.objects[at], after.objects[at]} {
			if r == 0 || before.objects[at] == after.objects[at] {
				continue
			}
			leads := m.gatherer(j).Leads(loop.Look(cacheOf{m, j, after.objects}, now), j.kindAt(p), m.get(r).api())
			if slices.ContainsFunc(m.keysOf(j.kindAt(p), r), asked) || slices.ContainsFunc(leads, leadsHere) {
				return true
			}
		}
	}
	return false
}
