package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/internal/fakecluster"
)

// The functions here say who may destroy a disk. They go by what people did, and never by the syncer's holders.

// shown is what API servers have told a process about an upper volume since its last write for that volume. What users
// do between such an answer and the next write may come too late.
type shown struct {
	discards, abandoned, absent     bool
	unclaimed, lowerAlive, released bool
	// aliveUntil is the read that ended lowerAlive. Another reconcile may have sent it, and its answer may be on its way.
	aliveUntil *call
}

// answered notes what a live read has shown a syncer.
func (s *sim) answered(p *process, c *call) {
	in := c.link.cluster
	if c.Resource == fakecluster.Volumes && c.link == p.upper {
		before := p.shown[c.Name]
		p.see(c.Name)
		// A clone's reconcile reads this volume too. That does not replace an answer which is still on its way to its own.
		if before.abandoned && slices.ContainsFunc(p.calls, func(other *call) bool { return other != c && other.ran && other.text == c.text }) {
			p.shown[c.Name] = before
		}
	}
	if c.Resource != fakecluster.Claims {
		return
	}
	for _, claim := range p.site.lower.Claims() {
		if lower := s.lowerClaims[claim.UID]; lower != nil {
			now := p.shown[lower.volume]
			if c.link == p.upper && lower.upper.Namespace == c.Namespace && lower.upper.Name == c.Name {
				now.unclaimed = !lower.claimedIn(in)
			} else if c.link == p.lower && claim.Namespace == c.Namespace && claim.Name == c.Name {
				if now.lowerAlive && !alive(claim) {
					now.aliveUntil = c
				}
				now.lowerAlive = alive(claim)
			}
			p.shown[lower.volume] = now
		}
	}
}

func (p *process) see(name string) {
	now, volume := p.shown[name], p.upper.cluster.Volume(name)
	now.absent, now.discards, now.abandoned = volume == nil, volume != nil && !retained(volume), p.upper.cluster.abandoned(volume)
	now.released = volume != nil && volume.Status.Phase == corev1.VolumeReleased
	p.shown[name] = now
}

// abandoned reports whether a volume has policy Delete, and has lost its claim. One that was restored ahead of its
// claim looks the same, and has lost nothing.
func (c *cluster) abandoned(volume *pv) bool {
	return volume != nil && !retained(volume) && volume.Status.Phase == corev1.VolumeReleased &&
		volume.Spec.ClaimRef != nil && c.claimOf(volume) == nil && !c.volumes[volume.Name].ahead
}

// consent returns why a process may let a lower claim's disk go with that claim now, or "".
func (s *sim) consent(by *process, lower *lowerClaim) string {
	upper, options, shown := by.upper.cluster, by.site.options, by.shown[lower.volume]
	for _, other := range by.site.lower.above {
		v, volume := other.upper.volumes[lower.volume], other.upper.Volume(lower.volume)
		if other != by.site && volume != nil && v.served != "" && !terminating(volume) && !other.upper.abandoned(volume) {
			return ""
		}
	}
	volume := upper.Volume(lower.volume)
	switch {
	case !lower.published && (!lower.hadDisk || !lower.claimedIn(upper) || shown.unclaimed):
		return "lower claim withdrawn" // No disk goes while the claim that it was made for exists.
	case upper.abandoned(volume), s.excused("late change of mind", shown.abandoned):
		return "disk destroyed with its claim"
	case volume != nil && !shown.absent, lower.claimedIn(upper) && !shown.unclaimed:
		return ""
	case s.excused("orphan deleted by hand", lower.sabotaged):
		return "orphan deleted by a stranger"
	case options.DeleteOrphansAfter > 0 && time.Since(by.started) >= orphanGrace && !by.astray():
		return "orphan deleted"
	case s.excused("vanished after release", !alive(lower.present()) && lower.givenUp != ""):
		return lower.givenUp
	}
	return ""
}

func (s *sim) diskDestroyed(c *cluster, gone fakecluster.Disk) {
	s.logf("%s destroys disk %s", c.name, gone.Volume)
	if d := s.disks[gone.Handle]; d != nil { // No syncer has touched any other or its claim, or that would have been noticed.
		s.justDestroyed = append(s.justDestroyed, d)
		s.destroyed(d, gone.Content)
	}
}

// destroyed checks a disk's end, at each level of a chain.
func (s *sim) destroyed(d *disk, content string) {
	d.destroyed = true
	lower := d.last
	if s.excused("undone by a replica", lower.givenUp == "" && d.undoneFor != "") {
		lower.givenUp = d.undoneFor
	}
	switch {
	case lower.givenUp != "":
		s.count(lower.givenUp)
	case s.excused("forced", lower.forced):
		s.count("disk destroyed by force")
		return
	case s.excused("finished too late", lower.deletedUnbound && !d.named):
	default:
		s.failf("disk %s of volume %s was destroyed with %q on it, and nobody had given it up", d.name, lower.volume, content)
	}
	upper := lower.site.upper
	if v, above := upper.volumes[lower.volume], s.disks[lower.volume]; above != nil && v.disk == d && lower.givenUp == "disk destroyed with its claim" {
		s.count("disk destroyed through a chain")
		s.destroyed(above, content)
	}
}
