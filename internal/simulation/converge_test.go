package simulation

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer"
)

// converge ends the faults, lets everything settle, and checks where it has.
func (s *sim) converge() {
	s.logf("the faults stop")
	s.calm = true
	for _, c := range s.clusters {
		s.crowd(c, false)
	}
	s.drain()
	s.stopPods(func(*pod) bool { return true })
	s.sleep(time.Minute)
	s.drain()
	s.withdrawOffers()
	if s.sites[0].returned && !s.sites[0].retiring {
		s.reinstate()
		s.drain()
	}
	for _, site := range s.sites {
		for _, claim := range site.lower.Claims() {
			if s.lowerClaims[claim.UID] == nil {
				s.deleteClaim(site.lower, claim) // It may have a name that a claim of ours waits for.
			}
		}
		if s.has(migration) {
			s.adopt(site.replicas[0].process)
		}
	}
	s.replaceWaiters()
	for range 3 {
		s.drain()
		s.eachClaim(s.placeWhereItFits)
		s.drain()
		s.sleep(time.Minute)
	}
	s.drain()
	s.useEveryClaim()
	if s.has(volumeSnapshots) {
		s.giveUpOnSnapshots()
		s.useEveryClaim()
	}
	if s.failure != "" {
		return
	}

	s.eachClaim(s.checkClaim)
	for _, site := range s.sites {
		if !site.retiring {
			s.checkLeftovers(site)
		} else if !site.retired {
			s.failf("%s never finishes retiring", site.name)
		}
	}
	s.checkSnapshots()
	s.checkQuiet()
}

func (s *sim) useEveryClaim() {
	// A pod may have to be sent again, and in a chain it goes down one cluster at a time.
	for range 3 {
		s.eachClaim(func(top *cluster, claim *pvc) {
			if s.schedulable(top, claim) {
				s.schedulePod(top, claim)
				s.endStep()
			}
		})
		s.drain()
		s.runPods()
		s.drain()
	}
	s.sleep(time.Minute + orphanGrace) // A new lower claim may have lifted the brake, which the next sweep notices.
	s.drain()
}

func (s *sim) eachClaim(f func(*cluster, *pvc)) {
	for _, top := range s.tops {
		for _, claim := range top.Claims() {
			f(top, claim)
		}
	}
}

// candidates returns the sites that could provision a claim now.
func (s *sim) candidates(top *cluster, claim *pvc) []*site {
	return slices.DeleteFunc(slices.Clone(top.classOf(claim).sites), func(site *site) bool {
		if from := claim.Spec.DataSource; from != nil {
			source := top.Claim(claim.Namespace, from.Name)
			if source == nil || !s.served(top, source) || top.volumes[source.Spec.VolumeName].site != site || !s.usable(source) && s.podOf(source) != nil {
				return true
			}
		}
		return site.retiring
	})
}

func (s *sim) placeWhereItFits(top *cluster, claim *pvc) {
	sites := s.candidates(top, claim)
	if s.placeable(top, claim) && len(sites) > 0 && !slices.ContainsFunc(sites, func(site *site) bool { return site.owner == selectedNode(claim) }) {
		s.selectNode(top, claim, oneOf(s, sites...).owner)
	}
}

func (s *sim) usable(claim *pvc) bool { p := s.podOf(claim); return p != nil && p.ran }

// checkClaim checks that a claim can be used, or that there is a reason why not which no syncer can remove.
func (s *sim) checkClaim(top *cluster, claim *pvc) {
	volume, v := top.Volume(claim.Spec.VolumeName), top.volumes[claim.Spec.VolumeName]
	switch {
	case s.usable(claim):
		if v.site != nil {
			s.checkInStep(top, claim, v)
		}
	case claim.Spec.VolumeName == "":
		if sites := s.candidates(top, claim); len(sites) > 0 && !s.heldUp(top, claim, sites) {
			s.failf("upper %s is not bound", describe(claim))
		}
	case v != nil && v.site == nil:
		if s.has(projection) && bound(claim) && !s.excused("upper storage gone", s.lostAbove(volume)) {
			s.failf("no pod can use upper %s through a projection", describe(claim))
		}
	case v != nil && s.excused("retired", v.site.retiring || volume != nil && volume.Labels[keyOwner] == ""):
	case volume == nil:
		if lower := s.lowerClaimFor(top, claim); lower != nil && !s.excused("unused orphan", s.unusedOrphan(s.lowerClaims[lower.UID])) {
			s.failf("upper %s has no volume, and its data is in %s", describe(claim), describe(lower))
		}
	case top.claimOf(volume) != claim:
		// It names a volume that is another claim's, unless the two were restored and name each other but for the UID.
		ref, lower := volume.Spec.ClaimRef, s.lowerClaimFor(top, claim)
		if ref != nil && ref.Namespace == claim.Namespace && ref.Name == claim.Name && !terminating(volume) && lower != nil && !terminating(lower) {
			s.failf("upper %s is not bound to its volume again, and its data is in %s", describe(claim), describe(lower))
		}
	case !s.lost(v) && !s.blocked(claim, v):
		s.failf("no pod can use upper %s, and no loss is reported", describe(claim))
	}
}

// lostAbove reports whether the upper cluster's own storage has gone.
func (s *sim) lostAbove(volume *pv) bool {
	found, _ := s.storageOf(volume.Spec.CSI.VolumeHandle)
	return found.Destroyed
}

// lowerClaimFor returns the one lower claim that serves a claim's name and volume, or nil.
func (s *sim) lowerClaimFor(top *cluster, claim *pvc) *pvc {
	var found []*pvc
	for _, site := range top.sites {
		for _, c := range site.lower.Claims() {
			if lower := s.lowerClaims[c.UID]; lower != nil && lower.volume == claim.Spec.VolumeName && c.Labels[keyOwner] != "" {
				found = append(found, c)
			}
		}
	}
	if len(found) != 1 || !bound(found[0]) {
		return nil
	}
	if lower := s.lowerClaims[found[0].UID]; lower.upper.Namespace != claim.Namespace || lower.upper.Name != claim.Name || !lower.published {
		return nil
	}
	return found[0]
}

// unusedOrphan reports whether no pod has had a lower claim, and it is reported. Its syncer need not have stored that it
// had a volume, and then cannot tell it from one that lost the race for that volume.
func (s *sim) unusedOrphan(lower *lowerClaim) bool {
	return !lower.given && slices.ContainsFunc(lower.site.replicas[0].process.Orphans(), func(o syncer.Orphan) bool { return o.UpperVolume == lower.volume })
}

// lost reports whether the loss of a volume's disk is reported, at any level of a chain.
func (s *sim) lost(v *volume) bool {
	if volume := v.site.upper.Volume(v.name); volume != nil && volume.Annotations[keyLost] != "" {
		s.count("loss reported")
		return true
	}
	if v.disk == nil {
		return false
	}
	if s.excused("destroyed disk is back", v.disk.destroyed && v.disk.present() != nil && s.has(lowerRestore)) {
		return true
	}
	below := v.site.lower.volumes[v.disk.name]
	return below != nil && s.lost(below)
}

// checkInStep checks that a claim in use and its disk agree.
func (s *sim) checkInStep(top *cluster, claim *pvc, v *volume) {
	lower, volume := v.site.lower.again(s.podOf(claim).lower), top.Volume(v.name)
	disk := v.site.lower.Volume(lower.Spec.VolumeName)
	s.count(fmt.Sprintf("bound: %s on %s", top.classOf(claim).mode, v.site.lower.classOf(lower).mode))
	switch size := disk.Spec.Capacity.Storage(); {
	case claim.Status.Phase != corev1.ClaimBound || volume.Annotations[keyLost] != "":
		s.failf("a pod uses upper %s of %s", describe(claim), describe(volume))
	case retained(volume) && !retained(disk):
		s.failf("upper %s has not passed Retain down to %s", describe(volume), describe(disk))
	case s.heldByTwo(v.site, v.name):
	case size.Cmp(*claim.Spec.Resources.Requests.Storage()) < 0 || !size.Equal(*claim.Status.Capacity.Storage()) || !size.Equal(*volume.Spec.Capacity.Storage()):
		s.failf("upper %s shows %s and its volume %s, and its disk has %s", describe(claim), claim.Status.Capacity.Storage(), volume.Spec.Capacity.Storage(), size)
	case lower.Labels["edited"] != claim.Labels["edited"]:
		s.failf("upper %s has labels %v, and its lower claim %v", describe(claim), claim.Labels, lower.Labels)
	case retained(volume) != retained(disk):
		s.failf("upper %s and lower %s differ in policy", describe(volume), describe(disk))
	}
}

// checkQuiet checks that resyncs cost no request, and a restart only the informers' lists.
func (s *sim) checkQuiet() {
	expect := func(r *replica, requests int, when string) {
		if s.drain(); r.requests != requests {
			s.failf("%s made %d requests too many %s", r.name, r.requests-requests, when)
		}
	}
	// A write can have a timed sequel: the retry after a conflict, the end of a pause in capacity, or an orphan's deletion
	// once a new claim has lifted the brake.
	for i := 0; i < 3 && s.wrote; i++ {
		s.wrote = false
		for range 4 {
			s.sleep(45 * time.Second) // No request is served during a sleep, so a longer one would time requests out.
			s.drain()
		}
	}
	var before []int
	for _, r := range s.replicas {
		before = append(before, r.requests)
	}
	s.sleep(3 * time.Minute)
	for i, r := range s.replicas {
		expect(r, before[i], "while idle")
	}
	if r := oneOf(s, s.replicas...); r.process != nil && len(r.process.Orphans()) == 0 {
		s.count("quiet restart")
		s.stop(r)
		lists := 4
		if s.has(volumeSnapshots) {
			lists += 4
		}
		expect(r, r.requests+lists, "after a restart")
	}
}
