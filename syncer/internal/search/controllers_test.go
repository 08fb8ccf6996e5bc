package search

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Kubernetes' part: the binder and the protection controllers of each cluster, and the provisioner of the last. Each
// may be any number of steps late, and acts on what is stored when it does.

const driver = "disk.example.com"

func (m *model) controllerMoves(s *state) {
	for at, p := range m.places {
		switch r := s.objects[at]; {
		case r == 0:
		case p.holdsClaims():
			m.syncClaim(s, slot(at), p.cluster, m.claim(r))
		default:
			m.syncVolume(s, slot(at), p.cluster, m.volume(r))
		}
	}
}

func (m *model) control(s *state, who string, at slot, what string, with ref, change func(object)) {
	next := *s
	m.change(&next, at, what, with, change)
	m.emit(move{who, what, true}, &next)
}

func (m *model) setVolumePhase(s *state, at slot, phase corev1.PersistentVolumePhase) {
	if m.volume(s.objects[at]).Status.Phase != phase {
		m.control(s, "binder", at, string(phase), 0, func(o object) { o.volume.Status.Phase = phase })
	}
}

func (m *model) syncClaim(s *state, at slot, c cluster, claim *pvc) {
	if record.Terminating(claim) && claimObject(claim).hasFinalizer(claimProtection) {
		m.control(s, "protection", at, "no pod uses the claim", 0, func(o object) { record.SetFinalizer(o.ObjectMeta, claimProtection, false) })
	}
	completed := claim.Annotations[volumehelper.AnnBindCompleted] != ""
	for v := range m.volumes[c].all {
		volume := m.volume(s.objects[v])
		if volume == nil {
			continue
		}
		ref := volume.Spec.ClaimRef
		chosen := claim.Spec.VolumeName == volume.Name || claim.Spec.VolumeName == "" && (!record.Terminating(volume) || volume.Status.Phase == corev1.VolumeBound)
		if chosen && ref.Name == claim.Name && (ref.UID == claim.UID || ref.UID == "" && !completed) {
			m.bind(s, at, v)
			return
		}
	}
	switch {
	case completed && claim.Status.Phase != corev1.ClaimLost:
		m.control(s, "binder", at, "Lost", 0, func(o object) { o.claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimLost} })
	case claim.Spec.VolumeName == "" && m.hasDisks(c) && (!m.lowerWaits || plan.SelectedNode(claim) != "") && !m.fails(c, claim):
		m.provision(s, at, c, claim)
	}
}

// bind writes the volume and then the claim. The real binder writes the spec and the status of each apart.
func (m *model) bind(s *state, claimSlot, volumeSlot slot) {
	claim, volume := m.claim(s.objects[claimSlot]), m.volume(s.objects[volumeSlot])
	switch {
	case volume.Spec.ClaimRef.UID == "" || volume.Status.Phase != corev1.VolumeBound:
		m.control(s, "binder", volumeSlot, "binds the volume", s.objects[claimSlot], func(o object) {
			o.volume.Spec.ClaimRef.UID, o.volume.Status.Phase = claim.UID, corev1.VolumeBound
		})
	case claim.Status.Phase != corev1.ClaimBound:
		m.control(s, "binder", claimSlot, "binds the claim", s.objects[volumeSlot], func(o object) {
			o.claim.Spec.VolumeName = volume.Name
			metav1.SetMetaDataAnnotation(o.ObjectMeta, volumehelper.AnnBindCompleted, "yes")
			o.claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: volume.Spec.Capacity}
		})
	}
}

func (m *model) syncVolume(s *state, at slot, c cluster, volume *pv) {
	ref := volume.Spec.ClaimRef
	switch claim := m.claim(m.find(&s.objects, claimAt(c, ref.Name))); {
	case ref.UID == "":
		m.setVolumePhase(s, at, corev1.VolumeAvailable)
	case claim == nil || claim.UID != ref.UID:
		m.setVolumePhase(s, at, corev1.VolumeReleased)
	}
	// The provisioner's finalizer holds a volume with policy Delete until its disk has gone.
	switch reclaims := m.hasDisks(c) && !record.Keeps(volume); {
	case reclaims && volume.Status.Phase == corev1.VolumeReleased:
		next := *s
		next.objects[at] = 0
		m.noteDestroyed(&next, diskOf(volume))
		m.emit(move{"provisioner", "destroys the disk", true}, &next)
	case !reclaims && record.Terminating(volume) && volume.Status.Phase != corev1.VolumeBound && volumeObject(volume).hasFinalizer(volumeProtection):
		m.control(s, "protection", at, "the volume is not bound", 0, func(o object) { record.SetFinalizer(o.ObjectMeta, volumeProtection, false) })
	}
}

// provision looks a clone's source up by name. Like a CSI driver, it gives one claim the same disk when asked again.
func (m *model) provision(s *state, claimSlot slot, c cluster, claim *pvc) {
	name := "pvc-" + string(claim.UID)
	at := m.slotOf(volumeAt(c, name))
	if s.objects[at] != 0 {
		return
	}
	var content data
	if name := plan.CloneSourceOf(claim); name != "" {
		source := m.diskUnder(s, c, name)
		if source == 0 {
			return
		}
		content = s.ledger.disks[source].content
	}
	next := *s
	disk := next.ledger.diskFor(at, content)
	next.ledger.disks[disk].retained = m.retains[c]
	next.ledger.cloneFilled = next.ledger.cloneFilled || plan.CloneSourceOf(claim) != ""
	m.create(&next, at, m.memoized(edit{what: "provision", with: s.objects[claimSlot], n: uint8(disk)}, func() object {
		return volumeObject(&pv{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{volumehelper.AnnDynamicallyProvisioned: driver}},
			Spec: corev1.PersistentVolumeSpec{
				PersistentVolumeSource:        corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: disk.handle()}},
				Capacity:                      claim.Spec.Resources.Requests,
				AccessModes:                   claim.Spec.AccessModes,
				StorageClassName:              className,
				ClaimRef:                      record.IDOf(claim).Ref(),
				PersistentVolumeReclaimPolicy: *m.class(c).ReclaimPolicy,
			},
		})
	}))
	m.emit(move{"provisioner", "makes a volume", true}, &next)
}

// boundVolume returns the volume of a claim that a new pod could mount, or nil.
func (m *model) boundVolume(s *state, c cluster, name string) *pv {
	claim := m.claim(m.find(&s.objects, claimAt(c, name)))
	if claim == nil || claim.Status.Phase != corev1.ClaimBound || record.Terminating(claim) {
		return nil
	}
	if volume := m.volume(m.find(&s.objects, volumeAt(c, claim.Spec.VolumeName))); volume != nil && volume.Spec.ClaimRef.UID == claim.UID {
		return volume
	}
	return nil
}

// diskUnder returns the disk that a pod would get from a claim of the last cluster, or zero.
func (m *model) diskUnder(s *state, c cluster, name string) diskID {
	if volume := m.boundVolume(s, c, name); volume != nil && !s.ledger.disks[diskOf(volume)].destroyed {
		return diskOf(volume)
	}
	return 0
}
