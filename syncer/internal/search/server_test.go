package search

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer/internal/record"
)

// The API server's part: UIDs, defaults, finalizers and deletion.

const (
	claimProtection  = "kubernetes.io/pvc-protection"
	volumeProtection = "kubernetes.io/pv-protection"

	// maxMade is more objects of one kind than any run has a reason to make in one cluster.
	maxMade = 9
)

// Objects are made in the seconds after epoch, and the plan is always told that it is now.
var (
	epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	now   = epoch.Add(time.Hour)
)

func claimUID(c cluster, n uint8) types.UID { return types.UID(fmt.Sprintf("%s-c%d", c, n)) }

// create stores an object under a new UID, in a slot that must be empty.
func (m *model) create(s *state, at slot, r ref) {
	p := m.places[at]
	made := &s.volumesMade[p.cluster]
	if p.holdsClaims() {
		made = &s.claimsMade[p.cluster]
	}
	if *made++; *made > maxMade {
		s.ledger.broken = goesQuiet
	}
	n := *made
	s.objects[at] = m.edited(edit{of: r, what: p.cluster.String(), n: n}, func(o object) {
		o.CreationTimestamp = metav1.NewTime(epoch.Add(time.Duration(n) * time.Second))
		if o.claim != nil {
			o.UID, o.claim.Status = claimUID(p.cluster, n), corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
			record.SetFinalizer(o.ObjectMeta, claimProtection, true)
		} else {
			o.CreationTimestamp = metav1.NewTime(o.CreationTimestamp.Add(time.Minute)) // It is younger than its claim.
			o.UID, o.volume.Status = types.UID(fmt.Sprintf("%s-v%d", p.cluster, n)), corev1.PersistentVolumeStatus{Phase: corev1.VolumePending}
			record.SetFinalizer(o.ObjectMeta, volumeProtection, true)
		}
	})
}

// update removes a terminating object that has no finalizer left.
func (m *model) update(s *state, at slot, r ref) {
	if o := m.get(r); o.terminating() && len(o.Finalizers) == 0 {
		r = 0
	}
	s.objects[at] = r
}

// change edits a stored object. what names the change, which may depend on the object with.
func (m *model) change(s *state, at slot, what string, with ref, change func(object)) {
	m.update(s, at, m.edited(edit{of: s.objects[at], what: what, with: with}, change))
}

func (m *model) delete(s *state, at slot) {
	m.change(s, at, "delete", 0, func(o object) { o.DeletionTimestamp = new(metav1.NewTime(epoch)) })
}

// deletable reports whether a slot has an object that has not been deleted yet.
func (m *model) deletable(s *state, at slot) bool {
	return s.objects[at] != 0 && !m.get(s.objects[at]).terminating()
}

func (o object) hasFinalizer(name string) bool { return slices.Contains(o.Finalizers, name) }
