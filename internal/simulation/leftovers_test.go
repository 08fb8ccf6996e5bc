package simulation

import (
	"maps"
	"slices"

	"github.com/tandem/tandem/syncer"
)

// checkLeftovers checks that a syncer has removed what it had the proof to remove, and reports all else that no claim
// leads to.
func (s *sim) checkLeftovers(site *site) {
	s.checkPlaceholders(site)
	orphans := site.replicas[0].process.Orphans()
	for _, volume := range site.upper.Volumes() {
		if v := site.upper.volumes[volume.Name]; v.site == site && volume.Labels[keyOwner] != "" {
			s.checkVolume(v, volume, slices.ContainsFunc(orphans, func(o syncer.Orphan) bool { return o.UpperVolume == v.name }))
		}
	}
	for _, claim := range site.lower.Claims() {
		if lower := s.lowerClaims[claim.UID]; lower != nil && claim.Labels[keyOwner] != "" {
			s.checkLowerClaim(site, lower, slices.ContainsFunc(orphans, func(o syncer.Orphan) bool {
				return o.LowerClaim.Namespace == claim.Namespace && o.LowerClaim.Name == claim.Name
			}))
		}
	}
	for _, handle := range slices.Sorted(maps.Keys(s.disks)) {
		if d := s.disks[handle]; d.last.site == site && !d.destroyed && d.present() != nil && site.lower.claimOf(d.present()) == nil {
			s.checkLooseDisk(site, d, slices.ContainsFunc(orphans, func(o syncer.Orphan) bool { return o.LowerVolume == d.name }))
		}
	}
	for _, volume := range site.lower.Volumes() {
		if volume.Spec.CSI.Driver == sharedDriver && (site.lower.claimOf(volume) == nil || !retained(volume)) {
			s.failf("%s has left projected %s", site.name, describe(volume))
		}
	}
}

func (s *sim) checkVolume(v *volume, volume *pv, reported bool) {
	upper, lower := v.site.upper, s.lowerClaims[recordOf(volume).LowerClaim.UID]
	lost, claim := volume.Annotations[keyLost] != "", lower.present()
	if lower.volume != v.name || claim != nil && claim.Labels[keyOwner] == "" {
		claim = nil // It went to another volume, or the syncer never marked it, and so may not delete it.
	}
	switch {
	case lost && (v.disk.safe() || v.disk == nil) && !s.mayBeReportedLost(v, lower, claim):
		s.failf("upper %s is not lost", describe(volume))
	case upper.claimOf(volume) != nil, claim != nil && s.awaitsDisk(lower):
	case terminating(volume):
		s.failf("upper %s is still there", describe(volume))
	case reported && s.excused("proof never stored", v.served != claimUID(volume)),
		reported && s.excused("proof removed", lower.forced || claim == nil && lower.givenUp != ""):
		s.count("released volume held")
	case claim == nil && s.heldByTwo(v.site, v.name) && s.disks[recordOf(volume).LowerVolume.Handle].safe():
		// The other upper cluster has left the disk retained, and this copy of the volume stands for it.
	case upper.abandoned(volume):
		s.failf("upper %s is still there", describe(volume))
	case s.heldByTwo(v.site, v.name):
	case leftBehind(upper, volume) && claim != nil && claim.Spec.VolumeName != "": // One without a disk stays until it is bound.
		s.failf("upper %s still has its lower claim", describe(volume))
	case v.disk.safe(), v.disk != nil && !v.disk.destroyed && claim != nil:
		s.count("retained disk left")
	case v.disk != nil && !s.lost(v):
		s.failf("upper %s has no disk, and no loss is reported", describe(volume))
	}
}

// mayBeReportedLost is for a volume whose disk is safe, or that never had one. claim is its lower claim as it is now, or nil.
func (s *sim) mayBeReportedLost(v *volume, lower *lowerClaim, claim *pvc) bool {
	if s.excused("lost after a restore", s.disturbed[v.name]) {
		return true
	}
	return v.disk == nil && (s.excused("pod may have had a disk", s.podSent[v.name] && claim == nil) ||
		s.excused("deleted before its disk", lower.sabotaged) || s.excused("given up before its disk", lower.givenUp != ""))
}

func (s *sim) heldByTwo(site *site, volume string) bool {
	return s.excused("held by two clusters", s.shared(site, volume))
}

// recordFor returns the record of a site's upper volume, if there is one.
func recordFor(site *site, name string) storedRecord {
	if volume := site.upper.Volume(name); volume != nil && site.upper.volumes[name].site == site && volume.Labels[keyOwner] != "" {
		return recordOf(volume)
	}
	return storedRecord{}
}

func (s *sim) checkLowerClaim(site *site, lower *lowerClaim, reported bool) {
	claim, record, volume := lower.present(), recordFor(site, lower.volume), site.upper.Volume(lower.volume)
	recorded := record.LowerClaim.UID == claim.UID
	if name := claim.Spec.VolumeName; name != "" && name == record.LowerVolume.Name {
		// Two replicas or upper clusters may each make a claim for a kept disk. The one that does not get it is a leftover.
		user := site.lower.claimOf(site.lower.Volume(name))
		recorded = recorded && !s.shared(site, lower.volume) || user == nil || user.UID == claim.UID
	}
	upperClaim, other := lower.upperClaimIn(site.upper), lower.site != site || s.shared(site, lower.volume)
	switch {
	case s.awaitsDisk(lower):
	case terminating(claim):
		if !s.excused("held by two clusters", other) {
			s.failf("%s never lets go of %s", site.name, describe(claim))
		}
	case lower.projected:
		if !lower.claimedIn(site.upper) {
			s.failf("%s has left projected %s", site.name, describe(claim))
		}
	case recorded:
		if reported && site.upper.claimOf(volume) != nil {
			s.failf("%s reports %s, which is no orphan", site.name, describe(claim))
		}
	case volume != nil && lower.site != site && recordFor(lower.site, lower.volume).LowerClaim.UID == claim.UID:
		// The other upper cluster made it for its own copy of the volume.
	case upperClaim != nil && volume == nil && !reported:
		// Its claim still waits, which checkClaim has judged.
	case !reported:
		s.failf("%s does not report the leftover %s", site.name, describe(claim))
	case s.excused("held by two clusters", other), s.excused("orphan after a restore", s.disturbed[lower.volume]):
	case s.excused("second disk under Retain", lower.secondDisk):
	case !lower.published && (claim.Spec.VolumeName == "" || upperClaim == nil && volume == nil):
		s.failf("%s has left %s behind, though it could see that it was not needed", site.name, describe(claim))
	case site.options.MaxOrphanShare == 1 && volume == nil && !lower.claimedIn(site.upper):
		s.failf("%s has not deleted the orphan %s", site.name, describe(claim))
	default:
		s.count("orphaned claim reported")
	}
}

func (s *sim) checkLooseDisk(site *site, d *disk, reported bool) {
	for _, above := range site.lower.above {
		// An offer that was only half taken leaves the disk with a volume that it was offered away from.
		for _, volume := range append([]string{d.madeFor.volume}, s.offers[d.last.UID].from...) {
			if record := recordFor(above, volume); record.LowerVolume.Name == d.name || record.LowerClaim.UID == d.last.UID {
				return
			}
		}
	}
	volume := d.present()
	restoredBare := d.firstUID != "" && volume.UID != d.firstUID && volume.Labels[keyDiskOwner] == ""
	switch last := d.last; {
	case reported:
		s.count("orphaned disk reported")
	case s.excused("left by Retire", last.retired):
	case s.excused("taken by a stranger", restoredBare && claimUID(volume) != "" && s.lowerClaims[claimUID(volume)] == nil):
	case s.excused("kept below", d.retainedBy == person && (last.givenUp != "" || last.forced)):
	default:
		s.failf("%s does not report the leftover %s", site.name, describe(volume))
	}
}
