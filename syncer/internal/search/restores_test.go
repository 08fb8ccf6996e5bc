package search

import (
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Backups, losses and restores. A cluster is backed up once, at any moment.

func (m *model) restoreMoves(s *state) {
	left := &s.left
	if left[restoreObject]+left[copyObject]+left[restoreEtcd] > 0 {
		m.backUp(s, upper)
	}
	if left[restoreLowerEtcd]+left[restoreLowerObjects] > 0 {
		m.backUp(s, lower)
	}
	if left[loseObjects] > 0 {
		m.lose(s, "the volume is removed by force", m.volumes[upper])
		m.lose(s, "the claim and the volume are lost", m.slotsIn(upper))
	}
	if s.backedUp&(1<<upper) != 0 {
		m.restoreObjects(s, restoreObject, upper, upper)
		m.restoreObjects(s, copyObject, upper, second)
		m.restoreEtcd(s, restoreEtcd, upper)
	}
	if s.backedUp&(1<<lower) != 0 {
		m.restoreObjects(s, restoreLowerObjects, lower, lower)
		m.restoreEtcd(s, restoreLowerEtcd, lower)
	}
}

func (m *model) backUp(s *state, c cluster) {
	if s.backedUp&(1<<c) != 0 {
		return
	}
	next := *s
	m.takeBackup(&next, c)
	m.emit(move{"user", "backs up the " + c.String() + " cluster", false}, &next)
}

func (m *model) takeBackup(s *state, c cluster) {
	s.backedUp |= 1 << c
	if c == upper && m.budget[restoreEtcd] > 0 {
		s.ledger.dataAtBackup = s.ledger.users[firstUser].expects != 0
	}
	for at := range m.slotsIn(c).all {
		s.backups[at] = s.objects[at]
	}
}

func (m *model) lose(s *state, what string, slots slotSet) {
	next := s.spend(loseObjects)
	next.ledger.lost = true
	for at := range slots.all {
		next.objects[at] = 0
	}
	if next.objects != s.objects {
		m.emit(move{"disaster", what, false}, &next)
	}
}

// restoreObjects creates one object of a backup again, under a new UID. It comes back as it was saved, or as Velero
// leaves it: without the UID in its claimRef, and the binder's annotation.
func (m *model) restoreObjects(s *state, e event, from, into cluster) {
	if s.left[e] == 0 {
		return
	}
	for saved := range m.slotsIn(from).all {
		r := s.backups[saved]
		if r == 0 || m.get(r).terminating() || m.claim(r) != nil && m.claim(r).Spec.VolumeName == "" {
			continue // A claim that names no volume comes back as a new claim.
		}
		at := m.slotOf(place{into, m.places[saved].ObjectName})
		if s.objects[at] != 0 {
			continue
		}
		stripped := m.edited(edit{of: r, what: "strip"}, func(o object) {
			if delete(o.Annotations, volumehelper.AnnBindCompleted); o.volume != nil {
				o.volume.Spec.ClaimRef.UID = ""
			}
		})
		for _, version := range [...]ref{r, stripped} {
			next := s.spend(e)
			m.create(&next, at, version)
			if m.volume(r) != nil {
				m.noteRestore(&next, into, false)
			}
			m.emit(move{"user", "restores an object", false}, &next)
		}
	}
}

// restoreEtcd takes a whole cluster back, UIDs included. The syncer goes on running, unless it also crashes.
func (m *model) restoreEtcd(s *state, e event, c cluster) {
	if s.left[e] == 0 {
		return
	}
	next := s.spend(e)
	for at := range m.slotsIn(c).all {
		next.objects[at] = s.backups[at]
	}
	if next.objects == s.objects {
		return
	}
	m.noteRestore(&next, c, true)
	next.ledger.lost = next.ledger.lost || c == upper
	m.interrupt(&next, c)
	if next.left[e]+next.left[restoreObject]+next.left[copyObject]+next.left[restoreLowerObjects] == 0 {
		for at := range m.slotsIn(c).all {
			next.backups[at] = 0 // States that differ only in a backup that is of no more use are one.
		}
	}
	m.emit(move{"user", "restores the etcd of the " + c.String() + " cluster", false}, &next)
}

// interrupt ends every pass: a restore takes far longer than one. Only a request to another cluster outlasts it.
func (m *model) interrupt(s *state, restored cluster) {
	outlasts := func(id requestID) bool { return id != 0 && m.places[m.requests.values[id].at].cluster != restored }
	if !outlasts(s.late) {
		s.late = 0
	}
	for i := range m.jobs {
		switch w := &s.workers[i]; {
		case w.request == 0:
			m.endPass(w)
		case !outlasts(w.request):
			m.doubt(w)
		}
	}
}

// noteRestore takes back the wishes that a restore takes back.
func (m *model) noteRestore(s *state, c cluster, whole bool) {
	for i := range m.jobs {
		j := &m.jobs[i]
		who, found := j.user()
		if !found || j.upper != c {
			continue
		}
		u, claim := &s.ledger.users[who], m.claimOf(s, j)
		u.asked = u.asked && (claim == nil && whole || claim != nil && record.Terminating(claim))
		if whole && u.needs == 0 && !s.ledger.dataAtBackup {
			u.expects = 0 // Its user has given the data up, and the claim is back to before it had any.
		}
	}
	if c == m.last() {
		for at := range m.volumes[c].all {
			if volume := m.volume(s.objects[at]); volume != nil && !record.Keeps(volume) {
				s.ledger.disks[diskOf(volume)].retained = false
			}
		}
	}
}
