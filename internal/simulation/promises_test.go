package simulation

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/internal/fakecluster"
)

// The functions here keep the ledger and check each change as it is made. by is nil unless a syncer made it.

func (s *sim) upperClaimChanged(by *site, old, claim *pvc) {
	for _, site := range s.sites {
		if site.process != nil && claim != nil {
			site.process.claimsSince[claim.UID] = true
		}
	}
	if old != nil && claim != nil && selectedNode(old) != selectedNode(claim) {
		s.wandered[claim.UID] = s.wandered[claim.UID] || selectedNode(old) != ""
		for _, lower := range s.lowerClaims {
			lower.moved = lower.moved || lower.upper.UpperClaim.UID == claim.UID && selectedNode(claim) != lower.site.owner
		}
	}
	if by == nil {
		return
	}
	if old == nil || claim == nil || terminating(old) != terminating(claim) || !equality.Semantic.DeepEqual(old.Spec, claim.Spec) {
		s.failf("%s created, deleted or changed the spec of an upper claim", by.owner)
		return
	}
	switch v := s.volumes[claim.Spec.VolumeName]; {
	case selectedNode(old) == by.owner && selectedNode(claim) == "" && claim.Spec.VolumeName == "":
		s.handedBack[claim.UID] = true
		s.count("claim handed back")
	case v == nil || v.site != by || selectedNode(old) != selectedNode(claim):
		s.failf("%s changed upper %s, which it does not serve", by.owner, describe(old))
	case claim.Status.Capacity.Storage().Cmp(*old.Status.Capacity.Storage()) > 0:
		s.count("claim resized")
	}
}

func (s *sim) upperVolumeChanged(by *site, old, now *pv) {
	if old == nil {
		s.volumeCreated(by, now)
		old = now
	}
	v := s.volumes[old.Name]
	if by == nil {
		if claim := s.upper.claimOf(now); claim != nil && claim.Spec.VolumeName == "" && terminating(now) && v.data == "" {
			v.deletedEarly = true
		}
		return
	}
	if v.site != by {
		s.failf("%s changed upper %s, which is not its own", by.owner, describe(old))
		return
	}
	letsGo := now == nil || terminating(now) && (!terminating(old) || slices.Contains(old.Finalizers, keyFinalizer) && !slices.Contains(now.Finalizers, keyFinalizer))
	if letsGo {
		s.volumeLetGo(v, old)
	}
	if now == nil {
		return
	}
	record := recordOf(now)
	if lower := s.lowerClaims[record.LowerClaim.UID]; lower == nil || lower.site != by || lower.volume != v.name {
		s.failf("upper %s names a lower claim that was not made for it", describe(now))
	} else {
		lower.published = true
	}
	if record.LowerVolume.Name != "" {
		d := s.disks[record.LowerVolume.Name]
		if s.pin(v, d); d != nil {
			d.named = true
		}
	}
	switch {
	case retained(old) && !retained(now):
		s.failf("%s took Retain off upper %s", by.owner, describe(old))
	case !retained(old) && retained(now):
		s.count("Retain shown upstairs")
	}
	s.wrote(by, v.name)
	v.shown = s.show(now)
}

func (s *sim) volumeCreated(by *site, now *pv) {
	v := s.volumes[now.Name]
	// A syncer that lags may make a volume again for a claim that has come and gone.
	if v == nil || v.deletedEarly && v.data == "" || s.upper.claimOf(now) == nil {
		v = &volume{name: now.Name, site: by, deletedEarly: v != nil && v.deletedEarly, stale: by != nil && by.process.stale}
		s.volumes[now.Name] = v
	}
	for _, class := range s.classes {
		if by != nil && class.name == now.Spec.StorageClassName && (!slices.Contains(class.sites, by) || class.policy == retain && !retained(now)) {
			s.failf("%s made %s, against its class", by.owner, describe(now))
		}
	}
}

// volumeLetGo checks a syncer's deletion of an upper volume, or the removal of its finalizer.
func (s *sim) volumeLetGo(v *volume, old *pv) {
	claim := s.upper.claimOf(old)
	switch {
	case claim != nil && claim.Spec.VolumeName == "" && terminating(old):
		v.deletedEarly = true
		return
	case claim != nil && !v.deletedEarly:
		s.failf("%s let go of %s, which has a claim", v.site.owner, describe(old))
	case !terminating(old) && retained(old) && v.disk != nil && !v.disk.destroyed && !s.doomed(v.disk):
		s.failf("%s deleted %s, which keeps a disk", v.site.owner, describe(old))
	}
	if lower := s.lowerClaims[recordOf(old).LowerClaim.UID]; lower != nil && lower.present() != nil && !v.deletedEarly {
		s.failf("%s let go of %s before its lower claim had gone", v.site.owner, describe(old))
	}
}

// doomed reports whether the lower cluster is about to destroy a disk.
func (s *sim) doomed(d *disk) bool {
	lower := d.madeFor.site.lower
	volume := lower.Volume(d.name)
	return volume == nil || !retained(volume) && !alive(lower.claimOf(volume))
}

// pin notes that a volume stands for a disk, and checks that it is the only one.
func (s *sim) pin(v *volume, d *disk) {
	switch {
	case d == nil || d.madeFor.volume != v.name || d.madeFor.site != v.site:
		s.failf("volume %s was given a disk that was not made for it", v.name)
	case v.disk != nil && v.disk != d:
		s.failf("volume %s had disk %s, and was given %s in its place", v.name, v.disk.name, d.name)
	}
	v.disk = d
}

func (s *sim) lowerClaimChanged(by *site, client string, old, claim *pvc) {
	if old == nil {
		if by != nil {
			s.lowerClaimCreated(by, claim)
		}
		return
	}
	lower, deleted := s.lowerClaims[old.UID], alive(old) && !alive(claim)
	switch {
	case by == nil:
		if lower != nil && deleted && client == person {
			lower.sabotaged = true
		}
		return
	case lower == nil:
		s.failf("%s changed a stranger's %s", by.owner, describe(old))
		return
	case deleted:
		lower.deletedUnbound = old.Spec.VolumeName == ""
		lower.diskWasLate = lower.deletedUnbound && (by.lower.modes[*old.Spec.StorageClassName] == waits || time.Since(old.CreationTimestamp.Time) >= patience)
		s.lowerClaimDeleted(lower)
	}
	s.wrote(by, lower.volume)
	lower.shownAlive = alive(claim)
}

func (s *sim) lowerClaimCreated(by *site, claim *pvc) {
	lower := &lowerClaim{
		pvc: claim, site: by, volume: claim.Annotations[keyUpperVolume], upper: recordOf(claim), start: by.starts,
	}
	// The syncer may be acting on a placement that has changed since.
	if upper := s.upperClaimOf(lower); upper != nil {
		lower.moved = s.classOf(upper).mode == waits && selectedNode(upper) != by.owner || s.wandered[upper.UID]
	}
	s.lowerClaims[claim.UID] = lower
	s.wrote(by, lower.volume)
	if lower.stale = by.process.stale; lower.stale {
		return // It may know nothing of the volume or its lower claim. No pod and no record may ever get a second disk, which pin checks.
	}
	for _, other := range by.lower.Claims() {
		if l := s.lowerClaims[other.UID]; l != nil && l != lower && !l.stale && l.volume == lower.volume && alive(other) {
			s.failf("volume %s has two lower claims: %s and %s", lower.volume, describe(other), describe(claim))
		}
	}
	if v := s.volumes[lower.volume]; v != nil && v.site == by && v.disk != nil && !v.deletedEarly &&
		claim.Spec.VolumeName != v.disk.name && s.upper.Volume(v.name) != nil && s.upperClaimOf(lower) != nil {
		s.failf("volume %s had disk %s, and %s asks for another", v.name, v.disk.name, describe(claim))
	}
}

// lowerClaimDeleted notes whether the first promise allows the disk to go too. If not, it had better be retained.
func (s *sim) lowerClaimDeleted(lower *lowerClaim) {
	site, claim := lower.site, s.upperClaimOf(lower)
	v, volume := s.volumes[lower.volume], s.upper.Volume(lower.volume)
	ours := volume != nil && v.site == site
	unused := !lower.published || v.deletedEarly && (v.data == "" || v.site != site)
	switch {
	case s.astray(site):
		s.failf("%s deleted %s on the word of an empty upper cluster", site.owner, describe(lower.pvc))
	case ours && s.abandoned(v):
		lower.givenUp = "disk destroyed with its claim"
	case !unused:
		if claim != nil && s.upper.claimOf(volume) != nil && s.upper.claimOf(volume).UID == claim.UID {
			s.failf("%s deleted %s, which is in use", site.owner, describe(lower.pvc))
		}
	case claim == nil && (site.process.stale || site.process.claimsSince[lower.upper.UpperClaim.UID]):
		lower.givenUp = "withdrawn: claim deleted"
	case v != nil && v.site != site:
		lower.givenUp = "withdrawn: name lost"
	case claim == nil && site.options.DeleteOrphansAfter > 0 && time.Since(site.process.started) >= orphanGrace:
		lower.givenUp = "orphan deleted"
	case claim == nil && !ours:
		s.failf("%s deleted %s, though it has seen no more than that its claim is absent", site.owner, describe(lower.pvc))
	case claim != nil && (lower.moved || claim.Spec.VolumeName != "" && claim.Spec.VolumeName != lower.volume):
		lower.givenUp = "withdrawn: claim moved"
	case ours && recordOf(volume).LowerClaim.UID != lower.UID, v != nil && v.deletedEarly:
		lower.givenUp = "withdrawn: not needed"
	default:
		s.failf("%s deleted %s, whose claim still waits for it", site.owner, describe(lower.pvc))
	}
	if lower.givenUp != "" {
		s.count(lower.givenUp)
	}
}

// abandoned reports whether a volume is Released with policy Delete, or was at the syncer's live read.
func (s *sim) abandoned(v *volume) bool {
	return v.shown.abandoned || s.show(s.upper.Volume(v.name)).abandoned
}

func (s *sim) lowerVolumeChanged(by *site, client string, old, now *pv) {
	if old == nil {
		if by != nil {
			s.failf("%s created lower %s", by.owner, describe(now))
		} else if lower := s.lowerClaims[now.Spec.ClaimRef.UID]; lower != nil && now.Annotations[volumehelper.AnnDynamicallyProvisioned] == driver {
			s.disks[now.Name] = &disk{name: now.Name, handle: now.Spec.CSI.VolumeHandle, madeFor: lower, retainedBy: client}
		}
		return
	}
	d := s.disks[old.Name]
	if d != nil && now != nil && retained(now) && !retained(old) {
		d.retainedBy = client
	}
	switch {
	case by == nil:
		return
	case d == nil:
		s.failf("%s changed a stranger's %s", by.owner, describe(old))
		return
	case now == nil || terminating(now) != terminating(old):
		s.failf("%s deleted lower %s", by.owner, describe(old))
	case now.Spec.ClaimRef == nil || now.Spec.ClaimRef.UID != old.Spec.ClaimRef.UID:
		s.count("disk bound again")
		if ref := now.Spec.ClaimRef; ref == nil || s.lowerClaims[ref.UID] == nil || s.lowerClaims[ref.UID].volume != d.madeFor.volume {
			s.failf("%s offered %s to a claim that is not its volume's", by.owner, describe(now))
		}
	case retained(old) && !retained(now):
		s.retainUndone(d, s.lowerClaims[now.Spec.ClaimRef.UID])
	case retained(now) && !retained(old):
		s.count("Retain passed down")
	}
	s.wrote(by, d.madeFor.volume)
}

func (s *sim) retainUndone(d *disk, lower *lowerClaim) {
	s.count("Retain undone")
	v, owner := s.volumes[lower.volume], lower.site.owner
	switch {
	case d.retainedBy != owner:
		s.failf("%s undid the Retain that the %s set on disk %s", owner, d.retainedBy, d.name)
	case v == nil || !v.shown.discards && !s.show(s.upper.Volume(v.name)).discards:
		s.failf("%s took Retain off disk %s, and volume %s does not say Delete", owner, d.name, lower.volume)
	case s.abandoned(v):
		lower.givenUp = "disk destroyed with its claim"
	case !alive(lower.present()) && !lower.shownAlive:
		s.failf("%s took Retain off disk %s, which nothing else was keeping for volume %s", owner, d.name, v.name)
	}
}

func (s *sim) destroyed(c *cluster, gone fakecluster.Disk) {
	s.logf("%s destroys disk %s", c.name, gone.Volume)
	d := s.disks[gone.Volume]
	if d == nil {
		return // No syncer has touched it or its claim, or that would have been noticed.
	}
	d.destroyed, s.justDestroyed = true, append(s.justDestroyed, d)
	switch lower := s.lowerClaims[c.Volume(d.name).Spec.ClaimRef.UID]; {
	case lower.givenUp != "":
	case lower.sabotaged:
		s.count("disk destroyed by a stranger")
	case gone.Content == "" && s.volumes[lower.volume] != nil && s.volumes[lower.volume].disk == nil && lower.deletedUnbound:
		// The provisioner finished after the claim had gone. Nobody ever had this disk.
	default:
		s.failf("disk %s of volume %s was destroyed with %q on it, and nobody had given it up", d.name, lower.volume, gone.Content)
	}
}
