package simulation

import (
	"slices"
	"strings"

	"github.com/tandem/tandem/internal/fakecluster"
)

// The functions here name the causes of a wait that no syncer can remove.

// heldUp reports whether a claim waits for something that only a person can clear.
func (s *sim) heldUp(top *cluster, claim *pvc, sites []*site) bool {
	if from := claim.Spec.DataSource; from != nil && s.excused("source unusable", !s.usable(top.Claim(claim.Namespace, from.Name))) {
		return true
	}
	if top.Volume("pvc-"+string(claim.UID)) != nil {
		return s.excused("retired", top.volumes["pvc-"+string(claim.UID)].site.retiring)
	}
	return slices.ContainsFunc(sites, func(site *site) bool { return s.nameTaken(site, claim) })
}

// nameTaken reports whether a claim's name below is another upper cluster's, that of an earlier claim which awaits its disk,
// or that of a claim which has no owner and which its volume does not record: one that was not adopted or reinstated, or
// whose offer was not taken in full.
func (s *sim) nameTaken(site *site, claim *pvc) bool {
	return slices.ContainsFunc(site.lower.Claims(), func(c *pvc) bool {
		lower := s.lowerClaims[c.UID]
		if lower == nil {
			return false
		}
		sameName := lower.upper.Namespace == claim.Namespace && lower.upper.Name == claim.Name
		if c.Labels[keyOwner] == "" {
			hasName := sameName || c.Namespace == site.lowerNamespace(claim.Namespace) && c.Name == claim.Name
			return s.excused("name of an unmarked", hasName && recordFor(site, claim.Spec.VolumeName).LowerClaim.UID != c.UID)
		}
		return sameName && lower.volume != claim.Spec.VolumeName &&
			(s.excused("name of a shared disk", lower.site != site || s.shared(site, lower.volume)) || s.awaitsDisk(lower))
	})
}

// offerWithdrawn reports whether a volume records an offered claim, and the offer went before the claim was marked.
func (s *sim) offerWithdrawn(v *volume) bool {
	offered := s.offers[recordFor(v.site, v.name).LowerClaim.UID].claim
	if offered == nil {
		return false
	}
	claim := v.site.lower.again(offered)
	return s.excused("offer withdrawn", claim != nil && claim.Labels[keyOwner] == "" && !s.offerStands(claim))
}

// shared reports whether another upper cluster has had a volume, or a claim that names it.
func (s *sim) shared(of *site, name string) bool {
	return slices.ContainsFunc(of.lower.above, func(other *site) bool { return other != of && other.upper.volumes[name] != nil })
}

// blocked is heldUp for a claim that has its volume.
func (s *sim) blocked(claim *pvc, v *volume) bool {
	if s.nameTaken(v.site, claim) || s.offerWithdrawn(v) {
		return true
	}
	if v.disk != nil {
		if below, in := v.site.lower.volumes[v.disk.name], v.site.lower; below != nil && below.site != nil {
			if claim := in.claimOf(v.disk.present()); claim != nil && s.blocked(claim, below) {
				return true // In a chain.
			}
		}
	}
	if _, mapped := v.site.options.Classes[*claim.Spec.StorageClassName]; s.excused("class not served", !mapped && v.disk == nil) {
		return true
	}
	return slices.ContainsFunc(v.site.lower.Claims(), func(c *pvc) bool {
		lower := s.lowerClaims[c.UID]
		if lower == nil || lower.volume != v.name {
			return false
		}
		renamed := lower.upper.Namespace != claim.Namespace || lower.upper.Name != claim.Name
		return s.excused("shared under a name", renamed && s.shared(v.site, v.name)) || s.awaitsDisk(lower)
	})
}

// awaitsDisk reports whether a restore below has taken a lower claim back to before it got the disk that is recorded.
func (s *sim) awaitsDisk(lower *lowerClaim) bool {
	claim := lower.present()
	unbound := claim != nil && claim.Spec.VolumeName == ""
	return s.excused("binding undone", s.has(lowerRestore) && unbound && recordFor(lower.site, lower.volume).LowerVolume.Name != "")
}

// sourceWent reports whether a lower claim or snapshot that a claim is to be filled from has gone or is going, or lost its upper
// claim before it had a disk.
func (s *sim) sourceWent(clone *lowerClaim) bool {
	if name := fakecluster.RestoredFrom(clone.pvc); name != "" {
		snapshot := clone.site.lower.VolumeSnapshot(clone.Namespace, name)
		if snapshot == nil || terminating(snapshot) || s.spoilt[clone.site.lower.name+"/"+name] {
			return true
		}
		_, content, _ := strings.Cut(snapshot.Annotations[keyPrefix+"upper-content"], "/")
		// The snapshot controller replaces a content that was removed by force with one of the same name, which has no data.
		upper := clone.site.upper.Content(content)
		return upper == nil || handleOf(upper) == ""
	}
	for _, source := range s.lowerClaims {
		if source.site.lower != clone.site.lower || !clonesFrom(clone.pvc, source.pvc) {
			continue
		}
		if !alive(source.present()) || (source.leftDiskless || !source.hadDisk) && source.upperClaimIn(clone.site.upper) == nil {
			return true
		}
	}
	return false
}
