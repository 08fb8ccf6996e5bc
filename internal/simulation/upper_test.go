package simulation

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
)

// The functions here keep the ledger and check each change to an upper cluster. by is nil unless its syncer made it.

func (s *sim) upperClaimChanged(c *cluster, by *process, old, claim *pvc) {
	if claim != nil {
		s.noteSources(c, claim)
		s.checkFilled(c, claim)
	} else {
		for _, lower := range s.lowerClaims {
			lower.leftDiskless = lower.leftDiskless || lower.upper.UID == old.UID && !lower.hadDisk
		}
	}
	if old != nil && claim != nil && old.Spec.VolumeName != claim.Spec.VolumeName {
		for _, lower := range s.lowerClaims {
			lower.moved = lower.moved || lower.upper.UID == claim.UID && claim.Spec.VolumeName != lower.volume
		}
	}
	if old != nil && claim != nil && placeOf(old) != placeOf(claim) {
		s.wandered[claim.UID] = s.wandered[claim.UID] || placeOf(old) != ""
		for _, lower := range s.lowerClaims {
			lower.moved = lower.moved || lower.upper.UID == claim.UID && placeOf(claim) != lower.site.owner
		}
	}
	if by == nil {
		return
	}
	if old == nil || claim == nil || terminating(old) != terminating(claim) || !equality.Semantic.DeepEqual(old.Spec, claim.Spec) {
		s.failf("%s created, deleted or changed the spec of an upper claim", by.name)
		return
	}
	switch v := c.volumes[claim.Spec.VolumeName]; {
	case placeOf(old) == by.site.owner && placeOf(claim) == "" && claim.Spec.VolumeName == "":
		s.handedBack[claim.UID] = true
		s.count("claim handed back")
	case placeOf(claim) == by.site.owner && claim.Spec.VolumeName == "" && old.Annotations[keyServedBy] != claim.Annotations[keyServedBy]:
		if s.count("claim settled"); placeOf(old) != "" {
			s.count("claim taken over")
		}
	case selectedNode(claim) == by.site.owner && claim.Spec.VolumeName == "" && s.mayBeSteered(by.site, claim):
		s.count("claim steered")
	case old.Annotations[keyProjectedTo] == "" && claim.Annotations[keyProjectedTo] == by.site.owner && v != nil && v.site == nil:
	case v == nil || v.site != by.site || selectedNode(old) != selectedNode(claim):
		s.failf("%s changed upper %s, which it does not serve", by.name, describe(old))
	case claim.Status.Capacity.Storage().Cmp(*old.Status.Capacity.Storage()) > 0:
		s.count("claim resized")
	}
}

// placeOf returns the owner that a scheduler has chosen for a claim, or that has taken it, or "".
func placeOf(claim *pvc) string {
	server, _, _ := strings.Cut(claim.Annotations[keyServedBy], "/")
	return cmp.Or(selectedNode(claim), server)
}

func (s *sim) upperVolumeChanged(c *cluster, by *process, client string, old, now *pv) {
	if old == nil {
		s.volumeCreated(c, by, client, now)
	}
	if now != nil && (c.claimOf(now) != nil || retained(now)) {
		c.volumes[now.Name].ahead = false
	}
	if by == nil {
		return
	}
	if old != nil {
		s.checkVolumeWrite(c, by, old, now)
	}
	if now == nil {
		s.forgetHalfTakenOffer(c, old)
		return
	}
	v, record := c.volumes[now.Name], recordOf(now)
	var before storedRecord
	if old != nil {
		before = recordOf(old)
	}
	if old == nil && s.excused("late offer request", s.offeredAway(v, record.LowerClaim.UID)) {
		before = record
	}
	if record.LowerClaim != before.LowerClaim {
		if offered := s.offers[record.LowerClaim.UID].claim; offered != nil {
			if old == nil && !retained(now) && (s.lowerClaims[offered.UID] == nil || s.lowerClaims[offered.UID].volume != v.name) {
				s.failf("%s imported %s with policy Delete", by.name, describe(offered))
			}
			s.takeOffer(by, now, offered)
		}
		if lower := s.lowerClaims[record.LowerClaim.UID]; lower == nil || lower.site.lower != by.site.lower || lower.volume != v.name {
			s.failf("upper %s names a lower claim that was not made for it", describe(now))
		} else {
			lower.published = true
		}
	}
	if record.LowerVolume != before.LowerVolume {
		s.pin(v, s.disks[record.LowerVolume.Handle])
	}
	delete(by.shown, v.name)
	by.see(v.name)
}

func (s *sim) volumeCreated(c *cluster, by *process, client string, now *pv) {
	v := &volume{name: now.Name, ahead: client == person}
	if c.volumes[now.Name] = v; by == nil {
		return
	}
	if v.site = by.site; c.claimOf(now) == nil {
		s.count("finished for a deleted claim")
	}
	if written := s.written[v.name]; written != nil && c.claimOf(now) == nil {
		written.forgotten = true // A syncer that lags has made a new volume for a claim that has come and gone.
	}
	if class := c.classes[now.Spec.StorageClassName]; !slices.Contains(class.sites, by.site) || class.policy == retain && !retained(now) {
		s.failf("%s made %s, against its class", by.name, describe(now))
	}
}

func (s *sim) checkVolumeWrite(c *cluster, by *process, old, now *pv) {
	v, claim := c.volumes[old.Name], c.claimOf(old)
	deletes := !terminating(old) && (now == nil || terminating(now))
	unprotects := slices.Contains(old.Finalizers, keyVolumeFinalizer) && (now == nil || !slices.Contains(now.Finalizers, keyVolumeFinalizer))
	switch {
	case v.site != by.site:
		s.failf("%s changed upper %s, which is not its own", by.name, describe(old))
	case now != nil && retained(old) && !retained(now):
		s.failf("%s took Retain off upper %s", by.name, describe(old))
	case by.site.retiring && !deletes:
	case deletes && claim != nil, unprotects && claim != nil && claim.Spec.VolumeName != "":
		s.failf("%s let go of %s, which has a claim", by.name, describe(old))
	case deletes && retained(old) && v.disk.safe():
		s.failf("%s deleted %s, which keeps a disk", by.name, describe(old))
	case now != nil && !retained(old) && retained(now):
		s.count("Retain shown upstairs")
	}
}

// safe reports whether a disk is there, and its cluster is not about to destroy it.
func (d *disk) safe() bool {
	if d == nil || d.destroyed {
		return false
	}
	volume := d.present()
	return volume != nil && !terminating(volume) && (retained(volume) || alive(d.in.claimOf(volume)))
}

// pin notes that a volume stands for a disk, and checks that it is the only one.
func (s *sim) pin(v *volume, d *disk) {
	switch {
	case d == nil || d.madeFor.volume != v.name || d.in != v.site.lower:
		s.failf("volume %s was given a disk that was not made for it", v.name)
	case v.disk != nil && v.disk != d:
		s.failf("volume %s had disk %s, and was given %s in its place", v.name, v.disk.name, d.name)
	default:
		v.disk, d.named = d, true
	}
}
