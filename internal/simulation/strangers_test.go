package simulation

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// strangers are the other people in the lower clusters.
func (s *sim) strangers() []action {
	onClaim := func(ours bool, f func(*site, *pvc)) func() {
		return func() {
			site := oneOf(s, s.sites...)
			withOne(s, site.lower.Claims(), func(c *pvc) bool { return alive(c) && (s.lowerClaims[c.UID] != nil) == ours },
				func(c *pvc) { f(site, c) })
		}
	}
	remove := func(site *site, claim *pvc) { s.deleteClaim(site.lower, claim) }
	return []action{
		{2, func() {
			lower, namespace := oneOf(s, s.sites...).lower, oneOf(s, namespaces...)
			s.ensureNamespace(lower, namespace)
			s.submit(lower, newClaim(namespace, oneOf(s, claimNames...), "for-shared"))
		}},
		{3, onClaim(false, remove)},
		{2, onClaim(true, remove)},
		{1, onClaim(true, s.replaceLowerClaim)},
		{3, onClaim(true, s.warn)},
		{3, func() {
			site := oneOf(s, s.sites...)
			withOne(s, site.lower.Volumes(), func(v *pv) bool { return s.mayFlipBelow(site, v) }, func(v *pv) { s.flipPolicy(site.lower, v) })
		}},
	}
}

// replaceLowerClaim puts a stranger's claim in the place of ours. It may be another owner's, with marks like ours.
func (s *sim) replaceLowerClaim(site *site, ours *pvc) {
	s.deleteClaim(site.lower, ours)
	s.hurry(site.lower)
	theirs := newClaim(ours.Namespace, ours.Name, *ours.Spec.StorageClassName)
	if s.chance(0.5) {
		theirs.Labels = map[string]string{keyOwner: "neighbour"}
		theirs.Annotations = maps.Clone(ours.Annotations)
		maps.DeleteFunc(theirs.Annotations, func(key, _ string) bool { return key != keyRecord && key != keyUpperVolume })
	}
	s.submit(site.lower, theirs)
}

// warn is a lower provisioner that reports a failure.
func (s *sim) warn(site *site, claim *pvc) {
	_, err := site.lower.api.Events(claim.Namespace).Create(s.ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprint("warning-", s.step)},
		InvolvedObject: corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		Type:           corev1.EventTypeWarning, Reason: "ProvisioningFailed", Message: "out of space",
	}, metav1.CreateOptions{})
	s.must(err)
}

// mayFlipBelow reports whether a lower administrator would change a volume's policy. They set Retain at any time. They
// take back only the lower cluster's own, and only while the disk's claim is in use upstairs: later, that is itself the
// order to destroy it.
func (s *sim) mayFlipBelow(site *site, volume *pv) bool {
	d := s.disks[volume.Name]
	if d == nil || !retained(volume) {
		return d != nil && !d.destroyed
	}
	claim := site.lower.claimOf(volume)
	if d.retainedBy == site.owner || !bound(claim) || s.lowerClaims[claim.UID] == nil {
		return false
	}
	lower := s.lowerClaims[claim.UID]
	return lower.published && bound(s.upperClaimOf(lower))
}
