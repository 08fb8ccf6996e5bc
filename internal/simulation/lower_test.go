package simulation

import (
	"cmp"
	"slices"
	"time"

	"github.com/tandem/tandem/internal/fakecluster"
)

// The functions here keep the ledger and check each change to a lower cluster. by is nil unless its syncer made it.

func (s *sim) lowerClaimChanged(by *process, client string, old, claim *pvc) {
	if old == nil {
		if by != nil {
			s.lowerClaimCreated(by, claim)
		}
		return
	}
	if by != nil && claim != nil && claim.Annotations[keyUpperVolume] != old.Annotations[keyUpperVolume] {
		if volume := by.site.upper.Volume(claim.Annotations[keyUpperVolume]); volume != nil && s.offers[old.UID].claim != nil {
			s.takeOffer(by, volume, claim)
		}
	}
	lower, deletes := s.lowerClaims[old.UID], alive(old) && !alive(claim)
	if lower == nil {
		if by != nil {
			s.failf("%s changed a stranger's %s", by.name, describe(old))
		}
		return
	}
	if lower.hadDisk = old.Spec.VolumeName != ""; deletes {
		lower.deletedUnbound = old.Spec.VolumeName == ""
	}
	if by == nil {
		if deletes && client == person {
			site := lower.site
			lower.sabotaged = true
			// An offered claim is held for its new volume only once it has been marked for that.
			lower.forced = site.options.DisableLowerFinalizer || old.Labels[keyOwner] == "" || old.Annotations[keyUpperVolume] != lower.volume
		}
		return
	}
	lower.retired = false
	if v := by.site.upper.volumes[lower.volume]; claim != nil && recordOf(old).Class != nil && recordOf(claim).Class == nil {
		lower.secondDisk = v != nil && v.site != by.site
	}
	unprotects := slices.Contains(old.Finalizers, keyClaimFinalizer) && (claim == nil || !slices.Contains(claim.Finalizers, keyClaimFinalizer))
	if deletes {
		if s.checkDeletion(by, lower); s.consent(by, lower) == "orphan deleted" {
			s.count("orphan deleted")
		}
	}
	if deletes || unprotects && terminating(old) {
		lower.givenUp = s.consent(by, lower)
	}
	by.shown[lower.volume] = shown{lowerAlive: alive(claim)}
}

func (s *sim) lowerClaimCreated(by *process, claim *pvc) {
	site := by.site
	lower := &lowerClaim{
		pvc: claim, site: site, maker: by, volume: claim.Annotations[keyUpperVolume], upper: recordOf(claim).UpperClaim,
		projected: *claim.Spec.StorageClassName == "", published: claim.Spec.VolumeName != "",
	}
	// The syncer may be acting on a placement that has changed since.
	if upper := lower.upperClaimIn(site.upper); upper != nil {
		lower.moved = site.upper.classOf(upper).mode == waits && selectedNode(upper) != site.owner || placeOf(upper) != site.owner && placeOf(upper) != "" ||
			s.wandered[upper.UID] ||
			upper.Spec.VolumeName != "" && upper.Spec.VolumeName != lower.volume
	}
	s.lowerClaims[claim.UID] = lower
	by.shown[lower.volume] = shown{lowerAlive: true}
	mayNotKnow := by.stale || len(site.replicas) > 1 || s.disturbed[lower.volume]
	for _, other := range site.lower.Claims() {
		l := s.lowerClaims[other.UID]
		second := l != nil && l != lower && l.maker != nil && l.volume == lower.volume && alive(other)
		if second && !s.excused("second lower claim", mayNotKnow || l.maker.stale) {
			s.failf("volume %s has two lower claims: %s and %s", lower.volume, describe(other), describe(claim))
		}
	}
}

// checkDeletion checks that a lower claim which a syncer deletes is not needed, whatever becomes of its disk.
func (s *sim) checkDeletion(by *process, lower *lowerClaim) {
	upper := by.site.upper
	claim, v, volume := lower.upperClaimIn(upper), upper.volumes[lower.volume], upper.Volume(lower.volume)
	user, shown := upper.claimOf(volume), by.shown[lower.volume]
	switch {
	case by.site.retiring:
		s.failf("%s deleted %s while retiring", by.name, describe(lower.pvc))
	case lower.projected:
		s.count("projection removed")
	case by.astray():
		s.failf("%s deleted %s on the word of an empty upper cluster", by.name, describe(lower.pvc))
	case s.excused("late restore", s.disturbed[lower.volume] && (shown.absent || shown.unclaimed || shown.released || !lower.published)):
	case s.excused("published by a replica", lower.published && lower.deletedUnbound && !lower.given && shown.absent):
	case lower.published:
		if claim != nil && user != nil && user.UID == claim.UID && recordOf(volume).LowerClaim.UID == lower.UID {
			s.failf("%s deleted %s, which is in use", by.name, describe(lower.pvc))
		}
	case v != nil && v.site != by.site:
		s.count("withdrawn: name lost")
	case v != nil:
		s.count("withdrawn: not needed")
	case claim == nil && (lower.deletedUnbound || lower.Spec.DataSource != nil):
		s.count("withdrawn: claim deleted")
	case claim == nil && by.site.options.DeleteOrphansAfter > 0 && time.Since(by.started) >= orphanGrace:
		s.count("orphan deleted")
	case s.excused("source gone", lower.Spec.VolumeName == "" && s.sourceWent(lower)):
		s.count("withdrawn: source gone")
	case claim == nil && !lower.moved:
		s.failf("%s deleted %s, though it has seen no more than that its claim is absent", by.name, describe(lower.pvc))
	case s.wasOfferedTo(lower.upper):
		s.count("withdrawn: for an offer")
	case lower.moved || claim.Spec.VolumeName != "":
		s.count("withdrawn: claim moved")
	default:
		s.failf("%s deleted %s, whose claim still waits for it", by.name, describe(lower.pvc))
	}
}

func (s *sim) lowerVolumeChanged(c *cluster, by *process, client string, old, now *pv) {
	if volume := cmp.Or(now, old); volume.Spec.CSI.Driver == sharedDriver {
		s.projectionChanged(by, client, old, now)
		return
	}
	if old == nil {
		s.lowerVolumeCreated(c, by, client, now)
		return
	}
	d := s.diskOf(c, old)
	if d == nil {
		if by != nil {
			s.failf("%s changed a stranger's %s", by.name, describe(old))
		}
		return
	}
	var holder *lowerClaim
	if now != nil && now.Spec.ClaimRef != nil {
		holder = s.lowerClaims[now.Spec.ClaimRef.UID]
	}
	if now != nil && retained(now) && !retained(old) {
		if d.retainedBy, d.undoneFor = person, ""; by != nil && !by.site.retiring {
			d.retainedBy = by.site.owner
			s.count("Retain passed down")
		}
	}
	switch {
	case by == nil:
	case now == nil || terminating(now) != terminating(old):
		s.failf("%s deleted lower %s", by.name, describe(old))
	case claimUID(now) != claimUID(old):
		s.count("disk bound again")
		if holder == nil || holder.volume != d.madeFor.volume {
			s.failf("%s offered %s to a claim that is not its volume's", by.name, describe(now))
		}
	case retained(old) && !retained(now):
		s.retainUndone(by, d)
	}
	if d.last = cmp.Or(holder, d.last); by != nil {
		delete(by.shown, d.madeFor.volume)
	}
}

func (s *sim) lowerVolumeCreated(c *cluster, by *process, client string, now *pv) {
	lower, handle := s.lowerClaims[claimUID(now)], now.Spec.CSI.VolumeHandle
	switch {
	case by != nil:
		s.failf("%s created lower %s", by.name, describe(now))
	case lower != nil && s.disks[handle] == nil:
		s.disks[handle] = &disk{in: c, name: now.Name, handle: handle, firstUID: now.UID, madeFor: lower, last: lower, retainedBy: person}
		if client == fakecluster.Provisioner.String() {
			s.noteFilled(lower)
		}
	}
}

func (s *sim) retainUndone(by *process, d *disk) {
	s.count("Retain undone")
	lower := d.last
	shown, volume := by.shown[lower.volume], by.site.upper.Volume(lower.volume)
	consent := s.consent(by, lower)
	switch {
	case d.retainedBy != by.site.owner:
		s.failf("%s undid the Retain that the %s set on disk %s", by.name, d.retainedBy, d.name)
	case !shown.discards && (volume == nil || retained(volume)):
		s.failf("%s took Retain off disk %s, and volume %s does not say Delete", by.name, d.name, lower.volume)
	case consent != "":
		if lower.givenUp = consent; !alive(lower.present()) {
			d.undoneFor = consent
		}
	case !alive(lower.present()) && !shown.lowerAlive && !slices.Contains(by.calls, shown.aliveUntil):
		s.failf("%s took Retain off disk %s, which nothing else was keeping for volume %s", by.name, d.name, lower.volume)
	}
}
