package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer"
)

// converge ends the faults, lets everything settle, and checks where it has.
func (s *sim) converge() {
	s.logf("the faults stop")
	s.calm = true
	s.drain()
	for len(s.pods) > 0 {
		s.stopPod(s.pods[0])
	}
	for _, site := range s.sites {
		for _, claim := range site.lower.Claims() {
			if s.lowerClaims[claim.UID] == nil {
				s.deleteClaim(site.lower, claim) // It may have a name that a claim of ours waits for.
			}
		}
	}
	for range 4 {
		s.drain()
		for _, claim := range s.upper.Claims() {
			if s.placeable(claim) && selectedNode(claim) == "" {
				s.place(claim)
			}
		}
		s.drain()
		s.sleep(time.Minute)
	}
	s.drain()
	for _, claim := range s.upper.Claims() {
		if s.schedulable(claim) {
			s.schedulePod(claim)
			s.endStep()
		}
	}
	s.drain()
	s.runPods()
	s.sleep(time.Minute)
	s.drain()
	if s.failure != "" {
		return
	}

	for _, claim := range s.upper.Claims() {
		s.checkClaim(claim)
	}
	for _, volume := range s.upper.Volumes() {
		s.checkVolume(volume)
	}
	for _, site := range s.sites {
		s.checkLeftovers(site)
	}
	s.checkQuiet()
}

func (s *sim) checkClaim(claim *pvc) {
	class, volume := s.classOf(claim), s.upper.Volume(claim.Spec.VolumeName)
	switch owner := s.upper.claimOf(volume); {
	case len(class.sites) == 0:
		return
	case claim.Spec.VolumeName != "" && claim.Status.Phase == corev1.ClaimPending && (owner == nil || owner.UID != claim.UID):
		return // It names a volume that had gone, or that another claim got first.
	case volume == nil && s.volumes[claim.Spec.VolumeName] != nil && s.volumes[claim.Spec.VolumeName].deletedEarly:
		return // The binder bound it to a volume that its user had deleted.
	case !bound(claim):
		s.failf("upper %s is not bound", describe(claim))
		return
	}
	v := s.volumes[volume.Name]
	if v == nil || v.site == nil {
		return // The binder gave it a free volume of the upper cluster's own.
	}
	if volume.Annotations[keyLost] != "" {
		s.count("loss reported")
		return
	}
	i := slices.IndexFunc(s.pods, func(p *pod) bool { return p.claim.UID == claim.UID && p.lower != nil })
	if i < 0 || v.disk == nil || v.disk.destroyed || v.writer != claim.UID {
		s.failf("no pod can use upper %s, and no loss is reported", describe(claim))
		return
	}
	lower, disk := s.lowerClaims[s.pods[i].lower.UID].present(), v.site.lower.Volume(v.disk.name)
	s.count(fmt.Sprintf("bound: %s on %s", class.mode, v.site.lower.modes[*lower.Spec.StorageClassName]))
	size := disk.Spec.Capacity.Storage()
	switch {
	case size.Cmp(*claim.Spec.Resources.Requests.Storage()) < 0 || !size.Equal(*claim.Status.Capacity.Storage()) || !size.Equal(*volume.Spec.Capacity.Storage()):
		s.failf("upper %s shows %s and its volume %s, and its disk has %s", describe(claim), claim.Status.Capacity.Storage(), volume.Spec.Capacity.Storage(), size)
	case lower.Labels["edited"] != claim.Labels["edited"]:
		s.failf("upper %s has labels %v, and its lower claim %v", describe(claim), claim.Labels, lower.Labels)
	case retained(volume) != retained(disk):
		s.failf("upper %s and lower %s differ in policy", describe(volume), describe(disk))
	}
}

func (s *sim) checkVolume(volume *pv) {
	v := s.volumes[volume.Name]
	if v.site == nil {
		return
	}
	lower, lost := s.lowerClaims[recordOf(volume).LowerClaim.UID], volume.Annotations[keyLost] != ""
	hasDisk := v.disk != nil && !v.disk.destroyed
	switch {
	case lost && v.stale && v.disk == nil && lower.deletedUnbound:
		// It was made again, from old lists, for a lower claim that had gone.
	case lost && (hasDisk || v.disk == nil && !lower.sabotaged && lower.givenUp == ""):
		s.failf("upper %s is not lost", describe(volume))
	case s.upper.claimOf(volume) != nil, s.takenForRestored(volume):
	case terminating(volume) || s.show(volume).abandoned:
		s.failf("upper %s is still there", describe(volume))
	case released(volume) && lower.present() != nil:
		s.failf("upper %s still has its lower claim", describe(volume))
	case v.disk != nil && !hasDisk && !lost:
		s.failf("upper %s has no disk, and no loss is reported", describe(volume))
	case hasDisk:
		s.count("retained disk left")
	}
}

// takenForRestored reports whether a syncer that began in the past has taken a volume that appeared without its claim
// for a restored one, which it keeps and reports.
func (s *sim) takenForRestored(volume *pv) bool {
	p := s.volumes[volume.Name].site.process
	return p.stale && released(volume) && slices.ContainsFunc(p.Orphans(), func(o syncer.Orphan) bool { return o.UpperVolume == volume.Name })
}

// checkLeftovers checks that a syncer reports what nothing upstairs leads to, and nothing else.
func (s *sim) checkLeftovers(site *site) {
	orphans := site.process.Orphans()
	reported := func(is func(syncer.Orphan) bool) bool {
		before := len(orphans)
		orphans = slices.DeleteFunc(orphans, is)
		return len(orphans) < before
	}
	recordFor := func(name string) storedRecord {
		if volume := s.upper.Volume(name); volume != nil && s.volumes[name].site == site {
			return recordOf(volume)
		}
		return storedRecord{}
	}
	for _, claim := range site.lower.Claims() {
		lower := s.lowerClaims[claim.UID]
		if record := recordFor(lower.volume); record.LowerClaim.UID == claim.UID || claim.Spec.VolumeName != "" && claim.Spec.VolumeName == record.LowerVolume.Name {
			continue
		}
		v := s.volumes[lower.volume]
		switch {
		case !reported(func(o syncer.Orphan) bool {
			return o.LowerClaim.Namespace == claim.Namespace && o.LowerClaim.Name == claim.Name
		}):
			s.failf("%s does not report the leftover %s", site.owner, describe(claim))
		case v != nil && (v.deletedEarly || lower.stale):
		case s.upperClaimOf(lower) != nil || lower.start == site.starts:
			s.failf("%s has left %s behind, though it could see that it was not needed", site.owner, describe(claim))
		case site.options.MaxOrphanShare == 1 && s.upper.Volume(lower.volume) == nil:
			s.failf("%s has not deleted the orphan %s", site.owner, describe(claim))
		}
		s.count("orphaned claim reported")
	}
	for _, name := range slices.Sorted(maps.Keys(s.disks)) {
		d := s.disks[name]
		if d.destroyed || d.madeFor.site != site || site.lower.claimOf(site.lower.Volume(name)) != nil || recordFor(d.madeFor.volume).LowerVolume.Name == name {
			continue
		}
		switch last := s.lowerClaims[site.lower.Volume(name).Spec.ClaimRef.UID]; {
		case reported(func(o syncer.Orphan) bool { return o.LowerVolume == name }):
			s.count("orphaned disk reported")
		case (d.madeFor.sabotaged || d.madeFor.diskWasLate) && !d.named:
			// Its claim went before anything had named or marked it, so it cannot be told from a stranger's.
		case d.retainedBy == person && (last.givenUp != "" || last.sabotaged):
			// It was to go with its claim, and a lower administrator kept it.
		default:
			s.failf("%s does not report the leftover %s", site.owner, describe(site.lower.Volume(name)))
		}
	}
	reported(func(o syncer.Orphan) bool {
		return recordFor(o.UpperVolume).LowerClaim.UID != "" && s.takenForRestored(s.upper.Volume(o.UpperVolume))
	})
	if len(orphans) > 0 {
		s.failf("%s reports %+v, which is no orphan", site.owner, orphans[0])
	}
}

// checkQuiet checks that resyncs cost no request, and a restart only the informers' four lists.
func (s *sim) checkQuiet() {
	expect := func(site *site, requests int, when string) {
		if s.drain(); site.requests != requests {
			s.failf("%s made %d requests too many %s", site.owner, site.requests-requests, when)
		}
	}
	east, west := s.sites[0].requests, s.sites[1].requests
	s.sleep(3 * time.Minute)
	expect(s.sites[0], east, "while idle")
	expect(s.sites[1], west, "while idle")

	if site := oneOf(s, s.sites...); len(site.process.Orphans()) == 0 {
		s.count("quiet restart")
		s.stop(site)
		expect(site, site.requests+4, "after a restart")
	}
}
