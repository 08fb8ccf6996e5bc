package simulation

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// strangers are the other people in the lower clusters.
func (s *sim) strangers() []action {
	onClaim := func(ours bool, f func(*cluster, *pvc)) func() {
		return func() {
			lower := oneOf(s, s.sites...).lower
			withOne(s, lower.Claims(), func(c *pvc) bool { return alive(c) && (s.lowerClaims[c.UID] != nil) == ours },
				func(c *pvc) { f(lower, c) })
		}
	}
	return []action{
		{2, func() {
			site, namespace := oneOf(s, s.sites...), oneOf(s, namespaces...)
			s.ensureNamespace(site.lower, namespace)
			s.submit(site.lower, newClaim(namespace, oneOf(s, claimNames...), slices.Min(slices.Collect(maps.Keys(site.lower.classes)))))
		}},
		{3, onClaim(false, s.deleteClaim)},
		{3, onClaim(true, s.deleteClaim)},
		{1, onClaim(true, s.replaceLowerClaim)},
		{3, onClaim(true, s.warn)},
		{3, func() {
			lower := oneOf(s, s.sites...).lower
			withOne(s, lower.Volumes(), func(v *pv) bool { return s.mayFlipBelow(lower, v) }, func(v *pv) { s.flipPolicy(lower, v) })
		}},
	}
}

// replaceLowerClaim puts a stranger's claim in the place of ours, by force if need be. It may be another owner's, with
// marks like ours.
func (s *sim) replaceLowerClaim(lower *cluster, ours *pvc) {
	s.deleteClaim(lower, ours)
	if claim := lower.again(ours); claim != nil && s.chance(0.5) {
		s.lowerClaims[ours.UID].forced = true
		s.editClaim(lower, claim, func(c *pvc) {
			c.Finalizers = slices.DeleteFunc(c.Finalizers, func(name string) bool { return name == keyClaimFinalizer })
		})
	}
	s.hurry(lower)
	theirs := newClaim(ours.Namespace, ours.Name, *ours.Spec.StorageClassName)
	if s.chance(0.5) {
		theirs.Labels = map[string]string{keyOwner: "neighbour"}
		theirs.Annotations = maps.Clone(ours.Annotations)
		maps.DeleteFunc(theirs.Annotations, func(key, _ string) bool { return key != keyRecord && key != keyUpperVolume })
	}
	s.submit(lower, theirs)
}

// warn is a lower provisioner that reports a failure.
func (s *sim) warn(lower *cluster, claim *pvc) {
	_, err := lower.api.Events(claim.Namespace).Create(s.ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprint("warning-", s.step)},
		InvolvedObject: corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		Type:           corev1.EventTypeWarning, Reason: "ProvisioningFailed", Message: "out of space",
	}, metav1.CreateOptions{})
	s.must(err)
}

// mayFlipBelow reports whether a lower administrator would change a volume's policy. They set Retain at any time. They
// take back only the lower cluster's own, and only while the disk's claim is in use upstairs: later, that is itself the
// order to destroy it.
func (s *sim) mayFlipBelow(in *cluster, volume *pv) bool {
	d := s.diskOf(in, volume)
	if d == nil || !retained(volume) {
		return d != nil && !d.destroyed
	}
	claim := in.claimOf(volume)
	if d.retainedBy != person || !bound(claim) || s.lowerClaims[claim.UID] == nil {
		return false
	}
	lower := s.lowerClaims[claim.UID]
	return lower.published && !lower.site.retiring && bound(lower.upperClaimIn(lower.site.upper))
}
