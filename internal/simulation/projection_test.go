package simulation

import (
	"cmp"

	"github.com/tandem/tandem/internal/fakecluster"
)

// projectionChanged checks a change to a lower volume that borrows the upper cluster's storage.
func (s *sim) projectionChanged(by *process, client string, old, now *pv) {
	switch volume := cmp.Or(now, old); {
	case client == fakecluster.Provisioner.String():
		s.failf("the lower driver has taken projected %s for its own", describe(volume))
	case by != nil && now != nil && !retained(now) && (old == nil || retained(old)):
		s.failf("%s gave projected %s policy Delete", by.name, describe(volume))
	}
}

// endangerProjection is a lower administrator who cleans up, and does not know that the storage is borrowed.
func (s *sim) endangerProjection() {
	lower := oneOf(s, s.sites...).lower
	withOne(s, lower.Volumes(), func(v *pv) bool { return v.Spec.CSI.Driver == sharedDriver && retained(v) }, func(volume *pv) {
		s.count("projection set to Delete")
		s.flipPolicy(lower, volume)
		if claim := lower.claimOf(volume); alive(claim) && s.chance(0.5) {
			s.deleteClaim(lower, claim)
		}
	})
}

// checkOneCluster checks that a claim for one node is projected into one lower cluster.
func (s *sim) checkOneCluster(p *pod) {
	s.count("data read through a projection")
	if first := cmp.Or(s.projectedTo[p.claim.UID], p.site); first != p.site {
		s.failf("%s is projected into the lower clusters of both %s and %s", describe(p.claim), first.name, p.site.name)
	}
	s.projectedTo[p.claim.UID] = p.site
}
