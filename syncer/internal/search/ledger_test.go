package search

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// promise is something that the search checks.
type promise uint8

const (
	diskOutlivesItsUser promise = iota + 1
	diskOutlivesItsClaim
	boundMeansFilled
	podComesToRest
	retainWins
	rightDisk
	goesQuiet
	servedOrTold
	freedOrTold
	exactlyOnePhase
	eventsWake
)

func (p promise) String() string {
	return [...]string{
		diskOutlivesItsUser:  "a disk is destroyed only if everybody who has data on it asked for that",
		diskOutlivesItsClaim: "no disk is destroyed while the claim that it was made for exists",
		boundMeansFilled:     "a claim with a data source is Bound only once it is filled",
		podComesToRest:       "at rest, a pod has its claims in one lower cluster",
		retainWins:           "the syncer undoes only a Retain that it set",
		rightDisk:            "a pod finds the data that its claim had",
		goesQuiet:            "left alone, the syncer stops making requests",
		servedOrTold:         "at rest, a claim is served, or an Event says why not",
		freedOrTold:          "at rest, what nobody needs has gone, or is reported",
		exactlyOnePhase:      "exactly one phase holds",
		eventsWake:           "each event wakes the reconcile that needs it",
	}[p]
}

// data says who wrote what a disk holds. Zero is an empty disk.
type data uint8

// diskID numbers the disks in the storage system, from one.
type diskID uint8

func (d diskID) handle() string { return string(rune('0' + d)) }
func diskOf(volume *pv) diskID  { return diskID(volume.Spec.CSI.VolumeHandle[0] - '0') }

// user is whoever has a claim in an upper cluster. A restored claim has the same user as before.
type user uint8

const (
	firstUser  user = iota // Of the claim db.
	secondUser             // Of its copy in the second cluster.
	cloneUser
	laterUser // Of a new claim db, made after the first was deleted.
	lender    // Of the lower claim that is offered to db.
	userCount
)

// ledger is the truth that the promises are checked against. It never reads the syncer's records, and the syncer
// never reads it.
type ledger struct {
	disks [5]struct {
		madeFor   slot
		content   data
		made      bool
		destroyed bool
		// retained is set while a Retain that a person set below stands.
		retained bool
	}
	users [userCount]struct {
		// needs is the disk that the user's pod has run on, until the user gives it up.
		needs diskID
		// expects is what the user's pod must find.
		expects data
		// asked is set once the user has deleted the claim, or set its volume to Delete since. Restoring the
		// volume, or running a pod again, clears it.
		asked bool
	}
	// deletedBelow is set once a person has deleted the lower claim of db.
	deletedBelow bool
	// dataAtBackup is set if a pod had run when the upper cluster was backed up.
	dataAtBackup bool
	// lost is set once an upper cluster has lost objects.
	lost bool
	// cloneFilled is set once a disk has been made from a source.
	cloneFilled bool
	broken      promise
}

func (l *ledger) diskFor(volume slot, content data) diskID {
	for id := diskID(1); int(id) < len(l.disks); id++ {
		switch d := &l.disks[id]; {
		case !d.made:
			d.made, d.madeFor, d.content = true, volume, content
			return id
		case d.madeFor == volume && !d.destroyed:
			return id
		}
	}
	l.broken = goesQuiet
	return 0
}

// user is false for a job that serves another syncer, and for those that only a pod with two claims has.
func (j *job) user() (_ user, found bool) {
	switch {
	case j.claim == "log" || j.owner == rival:
		return 0, false
	case j.upper == second:
		return secondUser, true
	case j.claim == "clone":
		return cloneUser, true
	case j.volume == firstVolume:
		return firstUser, true
	}
	return laterUser, j.upper == upper
}

// claimOf returns the stored claim that has, or is to get, a job's volume.
func (m *model) claimOf(s *state, j *job) *pvc {
	claim := m.claim(m.find(&s.objects, claimAt(j.upper, j.claim)))
	if claim == nil || claim.Spec.VolumeName != j.volume && (claim.Spec.VolumeName != "" || string(claim.UID) != j.volume[len("pvc-"):]) {
		return nil
	}
	return claim
}

func (m *model) volumeOf(s *state, j *job) *pv {
	return m.volume(m.find(&s.objects, volumeAt(j.upper, j.volume)))
}

// audit ends a user's need at the moment when a single cluster would destroy the disk: the user has asked, and the
// volume is Released with policy Delete. A person who deletes a lower claim whose upper objects were lost ends it too.
func (m *model) audit(s *state) {
	if clone := m.claim(m.find(&s.objects, claimAt(upper, "clone"))); clone != nil && clone.Spec.VolumeName != "" && !s.ledger.cloneFilled {
		s.ledger.broken = boundMeansFilled
	}
	for i := range m.jobs {
		j := &m.jobs[i]
		who, found := j.user()
		u := &s.ledger.users[who]
		if !found || u.needs == 0 {
			continue
		}
		switch claim, volume := m.claimOf(s, j), m.volumeOf(s, j); {
		case volume == nil:
			if m.excused(orphanDeletedByHand, claim == nil && s.ledger.deletedBelow && s.ledger.lost) {
				u.needs = 0
			}
		case claim != nil && claim.UID == volume.Spec.ClaimRef.UID:
		case u.asked && volume.Status.Phase == corev1.VolumeReleased && !record.Keeps(volume):
			u.needs = 0
		}
	}
}

// auditCreate is told of each object that the syncer creates.
func (m *model) auditCreate(s *state, at slot, r ref) {
	if volume := m.volume(r); volume != nil && m.places[at].cluster == upper && m.retains != [clusterCount]bool{} && !record.Keeps(volume) {
		s.ledger.broken = retainWins
	}
}

// auditPatch is told of each patch of the syncer's before it is applied.
func (m *model) auditPatch(s *state, at slot, after ref) {
	old := m.volume(s.objects[at])
	if old == nil || !record.Keeps(old) || record.Keeps(m.volume(after)) {
		return
	}
	if c := m.places[at].cluster; c == upper || c == second || c == m.last() && s.ledger.disks[diskOf(old)].retained {
		s.ledger.broken = retainWins
	}
}

func (m *model) noteDestroyed(s *state, id diskID) {
	l := &s.ledger
	if l.disks[id].destroyed {
		return
	}
	l.disks[id].destroyed = true
	for _, u := range l.users {
		if u.needs == id {
			l.broken = diskOutlivesItsUser
		}
	}
	if m.pod != noPod { // Nobody deletes its claims.
		l.broken = diskOutlivesItsClaim
	}
}

// podClaim follows a pod down as far as the syncers pass it, and returns its claim in the last cluster, or "". Like
// PreparePod, a syncer reads the upper claim live, and all else from its caches.
func (m *model) podClaim(s *state, j *job) string {
	claim := m.claimOf(s, j)
	if claim == nil || claim.Status.Phase != corev1.ClaimBound || record.Terminating(claim) {
		return ""
	}
	o := m.look(s, j)
	switch {
	case o.podOf.UID != claim.UID:
		return ""
	case j.lower != m.last():
		return m.podClaim(s, &m.jobs[len(m.jobs)-1])
	}
	return o.podGets
}

// runPod runs a pod the moment that it can, and reports whether that was news. Running it later would only leave less
// data to lose.
func (m *model) runPod(s *state) bool {
	if m.pod != noPod {
		return false
	}
	for i := range m.jobs {
		j := &m.jobs[i]
		who, found := j.user()
		if !found {
			continue
		}
		name := m.podClaim(s, j)
		if name == "" {
			continue
		}
		id := m.diskUnder(s, m.last(), name)
		if u := s.ledger.users[who]; id == 0 || u.needs == id && !u.asked {
			continue
		}
		next := *s
		u, disk := &next.ledger.users[who], &next.ledger.disks[id]
		if who == secondUser {
			u.expects = s.ledger.users[firstUser].expects
		}
		switch {
		case u.expects == 0 && who == cloneUser && disk.content != 0: // It may be a clone of either claim db.
		case disk.content != u.expects && (u.expects != 0 || who == laterUser):
			next.ledger.broken = rightDisk
		case disk.content == 0:
			disk.content = firstData
			if who == laterUser {
				disk.content = laterData
			}
		}
		u.needs, u.expects, u.asked = id, disk.content, false
		m.emit(move{"pod", "runs on disk " + id.handle() + " for " + j.name, true}, &next)
		return true
	}
	return false
}

const (
	firstData data = iota + 1
	laterData
	lentData
)

// checkAtRest is for a state in which neither the syncer nor Kubernetes has anything to do.
func (m *model) checkAtRest(s *state) promise {
	if m.pod != noPod {
		return m.checkPodAtRest(s)
	}
	var told, reported bool
	excused := m.excused(toldAfterALoss, !m.mustServe() || s.ledger.disks[1].destroyed) ||
		m.excused(toldOfAnEarlyDeletion, s.ledger.deletedBelow && s.ledger.users[firstUser].expects == 0)
	for i := range m.jobs {
		j := &m.jobs[i]
		o, claim, volume := m.look(s, j), m.claimOf(s, j), m.volumeOf(s, j)
		told = told || o.told
		reported = reported || o.told || o.state == plan.Retained || o.strays
		namesAVolume := claim != nil && claim.Spec.VolumeName != "" && claim.Status.Phase != corev1.ClaimBound
		switch {
		case m.excused(binderSaysSo, excused && namesAVolume && m.find(&s.objects, claimAt(j.lower, j.claim)) == 0):
		case claim != nil && plan.SelectedNode(claim) != otherNode && !record.Terminating(claim):
			if m.podClaim(s, j) == "" && (!o.told || !excused) {
				return servedOrTold
			}
		case volume != nil && record.Terminating(volume) && !o.told:
			return freedOrTold
		}
	}
	for at := range m.claims[m.last()].all {
		if r := s.objects[at]; r != 0 && m.get(r).terminating() && !told {
			return freedOrTold
		}
	}
	claimed := slices.ContainsFunc(m.jobs, func(j job) bool { return m.claimOf(s, &j) != nil })
	for at := range m.volumes[m.last()].all {
		volume := m.volume(s.objects[at])
		if volume == nil || diskOf(volume) == s.ledger.users[lender].needs {
			continue
		}
		if !record.Keeps(volume) && !s.ledger.disks[diskOf(volume)].destroyed && !reported && !claimed {
			return freedOrTold
		}
	}
	return 0
}
