package search

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// What people do, at any moment, as far as the budget goes.

const (
	className = "standard"
	otherNode = "elsewhere"
)

func (m *model) userMoves(s *state) {
	for i := range m.jobs {
		j := &m.jobs[i]
		if who, found := j.user(); found && (j.process == 0 || j.upper == second) {
			m.upperMoves(s, j, who)
		}
	}
	m.lowerMoves(s)
	if s.left[offer] > 0 {
		m.offerMoves(s)
	}
}

// lend gives the lower cluster a bound claim with somebody's data.
func (m *model) lend(s *state) {
	m.create(s, m.slotOf(claimAt(lower, "lent")), m.intern(claimObject(newClaim("lent", ""))))
	m.settle(s)
	s.ledger.disks[1].content, s.ledger.users[lender].needs = lentData, 1
}

// offerMoves offer that claim to db, or withdraw the offer.
func (m *model) offerMoves(s *state) {
	at, next := m.slotOf(claimAt(lower, "lent")), s.spend(offer)
	switch lent := m.claim(s.objects[at]); {
	case lent == nil:
	case lent.Annotations[record.AnnOffer] == "":
		m.act(&next, at, "offers the lower claim", makeOffer)
	default:
		m.act(&next, at, "withdraws the offer", func(o object) { delete(o.Annotations, record.AnnOffer) })
	}
}

func makeOffer(o object) {
	metav1.SetMetaDataAnnotation(o.ObjectMeta, record.AnnOffer, owner+"/"+namespace+"/db")
}

// act is a move in which a person changes one object.
func (m *model) act(next *state, at slot, what string, change func(object)) {
	m.change(next, at, what, 0, change)
	m.emit(move{"user", what, false}, next)
}

func (m *model) upperMoves(s *state, j *job, who user) {
	claimSlot, volumeSlot := m.slotOf(claimAt(j.upper, j.claim)), m.slotOf(volumeAt(j.upper, j.volume))
	claim, volume := m.claimOf(s, j), m.volumeOf(s, j)
	if s.left[deleteClaim] > 0 && claim != nil && !record.Terminating(claim) {
		next := s.spend(deleteClaim)
		next.ledger.users[who].asked = true
		m.delete(&next, claimSlot)
		m.emit(move{"user", "deletes the claim", false}, &next)
	}
	if s.left[moveClaim] > 0 && claim != nil && claim.Spec.VolumeName == "" && plan.SelectedNode(claim) != otherNode {
		next := s.spend(moveClaim)
		m.act(&next, claimSlot, "moves the claim to another node", selectNode(otherNode))
	}
	if s.left[createClaim] > 0 && s.objects[claimSlot] == 0 && s.claimsMade[upper] == j.index && j.upper == upper {
		next := s.spend(createClaim)
		m.createClaim(&next, j.claim, "")
		m.emit(move{"user", "creates a claim", false}, &next)
	}
	if m.lowerWaits && m.pod == noPod {
		m.schedulePod(s, j)
	}
	if volume == nil {
		return
	}
	if s.left[deleteVolume] > 0 && !record.Terminating(volume) {
		next := s.spend(deleteVolume)
		m.delete(&next, volumeSlot)
		m.emit(move{"user", "deletes the volume", false}, &next)
	}
	switch {
	case s.left[setPolicy] == 0:
	case record.Keeps(volume):
		next := s.spend(setPolicy)
		next.ledger.users[who].asked = next.ledger.users[who].asked || claim == nil
		m.act(&next, volumeSlot, "sets Delete", setDelete)
	default:
		next := s.spend(setPolicy)
		if u := &next.ledger.users[who]; m.lateRetain && u.needs == 0 && u.expects != 0 {
			u.needs = m.diskUnder(s, lower, j.claim)
		}
		m.act(&next, volumeSlot, "sets Retain", setRetain)
	}
	if s.left[reuseVolume] > 0 && s.objects[claimSlot] == 0 && volume.Status.Phase == corev1.VolumeReleased && record.Keeps(volume) && !record.Terminating(volume) {
		next := s.spend(reuseVolume)
		m.createClaim(&next, j.claim, j.volume)
		m.act(&next, volumeSlot, "reserves the volume for a new claim", func(o object) { o.volume.Spec.ClaimRef.UID = "" })
	}
}

func setRetain(o object) {
	o.volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
}

func setDelete(o object) {
	o.volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
}

func newClaim(name, volume string) *pvc {
	claim := &pvc{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        plan.Requesting(resource.MustParse("1Gi")),
			StorageClassName: new(className),
			VolumeName:       volume,
		},
	}
	if name == "clone" {
		plan.SetDataSource(&claim.Spec, corev1.TypedObjectReference{Kind: "PersistentVolumeClaim", Name: "db"})
	}
	return claim
}

func (m *model) createClaim(s *state, name, volume string) {
	m.create(s, m.slotOf(claimAt(upper, name)), m.memoized(edit{what: name + volume}, func() object { return claimObject(newClaim(name, volume)) }))
	switch clone := &s.ledger.users[cloneUser]; {
	case name == "clone":
		clone.expects = s.ledger.users[firstUser].expects
	case m.excused(cloneOfEitherClaim, volume == "" && m.boundVolume(s, upper, "clone") == nil):
		clone.expects = 0
	}
}

// schedulePod lets the lower scheduler choose a node for a claim that waits for its first pod.
func (m *model) schedulePod(s *state, j *job) {
	name := m.podClaim(s, j)
	if claim := m.claim(m.find(&s.objects, claimAt(m.last(), name))); claim != nil && claim.Spec.VolumeName == "" && plan.SelectedNode(claim) == "" {
		next := *s
		m.act(&next, m.slotOf(claimAt(m.last(), name)), "starts a pod", selectNode("worker"))
	}
}

func (m *model) lowerMoves(s *state) {
	for at := range (m.slotsIn(lower) | m.slotsIn(bottom)).all {
		if s.objects[at] == 0 {
			continue
		}
		volume, deletion := m.volume(s.objects[at]), deleteLowerClaim
		if volume != nil {
			deletion = deleteLowerVolume
		}
		if s.left[deletion] > 0 && m.deletable(s, at) {
			next := s.spend(deletion)
			if m.places[at].Name != "clone" && volume == nil {
				next.ledger.deletedBelow = true
			}
			m.delete(&next, at)
			m.emit(move{"user", "deletes below", false}, &next)
		}
		if s.left[retainBelow] > 0 && volume != nil && m.places[at].cluster == m.last() && !record.Keeps(volume) {
			next := s.spend(retainBelow)
			next.ledger.disks[diskOf(volume)].retained = true
			m.act(&next, at, "sets Retain", setRetain)
		}
	}
}
