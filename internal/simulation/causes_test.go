package simulation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// The functions here name the causes of a wait that no syncer can remove.

// heldUp reports whether a claim waits for something that only a person can clear.
func (s *sim) heldUp(top *cluster, claim *pvc, sites []*site) bool {
	if from := claim.Spec.DataSource; from != nil && !s.usable(top.Claim(claim.Namespace, from.Name)) {
		return true
	}
	if top.Volume("pvc-"+string(claim.UID)) != nil {
		return top.volumes["pvc-"+string(claim.UID)].site.retiring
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
			return (sameName || c.Namespace == site.lowerNamespace(claim.Namespace) && c.Name == claim.Name) &&
				recordFor(site, claim.Spec.VolumeName).LowerClaim.UID != c.UID
		}
		return sameName && lower.volume != claim.Spec.VolumeName && (lower.site != site || s.shared(site, lower.volume) || s.awaitsDisk(lower) || s.restoreSpoilt(lower))
	})
}

// offerWithdrawn reports whether a volume records an offered claim, and the offer went before the claim was marked.
func (s *sim) offerWithdrawn(v *volume) bool {
	offered := s.offers[recordFor(v.site, v.name).LowerClaim.UID].claim
	if offered == nil {
		return false
	}
	claim := v.site.lower.again(offered)
	return claim != nil && claim.Labels[keyOwner] == "" && !s.offerStands(claim)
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
	if _, mapped := v.site.options.Classes[*claim.Spec.StorageClassName]; !mapped && v.disk == nil {
		return true // It was bound to a restored volume by name, and its class cannot give that a first disk.
	}
	return slices.ContainsFunc(v.site.lower.Claims(), func(c *pvc) bool {
		lower := s.lowerClaims[c.UID]
		if lower == nil || lower.volume != v.name {
			return false
		}
		renamed := lower.upper.Namespace != claim.Namespace || lower.upper.Name != claim.Name
		return renamed && s.shared(v.site, v.name) || s.mustStay(v.site, lower) || s.sourceSpoilt(lower)
	})
}

// mustStay reports whether a lower claim, which exists, waits for a clone or a disk that only a person can give up.
func (s *sim) mustStay(site *site, lower *lowerClaim) bool {
	return s.awaitsClone(site, lower) || s.awaitsDisk(lower) || s.restoreSpoilt(lower)
}

// awaitsClone reports whether a lower claim has to stay for a clone that has yet to be filled.
func (s *sim) awaitsClone(site *site, source *lowerClaim) bool {
	return keptUnfilled(site.upper, source.volume) ||
		slices.ContainsFunc(site.lower.Claims(), func(c *pvc) bool { return clonesFrom(c, source.pvc) && c.Spec.VolumeName == "" })
}

// keptUnfilled reports whether a volume whose data is still only in a source is reported lost, says Retain, or is free.
func keptUnfilled(upper *cluster, source string) bool {
	return slices.ContainsFunc(upper.Volumes(), func(volume *pv) bool {
		return recordOf(volume).Source == source && (volume.Annotations[keyLost] != "" || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete ||
			volume.Status.Phase == corev1.VolumeAvailable)
	})
}

// awaitsCloneBelow reports whether a volume's disk stays for a clone further down a chain.
func (s *sim) awaitsCloneBelow(v *volume) bool {
	if v.disk == nil || len(v.site.lower.sites) == 0 {
		return false
	}
	next := v.site.lower.sites[0]
	source := s.lowerClaims[recordFor(next, v.disk.name).LowerClaim.UID]
	return source != nil && source.present() != nil && s.awaitsClone(next, source)
}

// awaitsDisk reports whether a restore below has taken a lower claim back to before it got the disk that is recorded.
func (s *sim) awaitsDisk(lower *lowerClaim) bool {
	claim := lower.present()
	return s.has(lowerRestore) && claim != nil && claim.Spec.VolumeName == "" && recordFor(lower.site, lower.volume).LowerVolume.Name != ""
}

// diskless reports whether a lower claim has no disk, though in a chain it may be Bound.
func diskless(in *cluster, claim *pvc) bool {
	v := in.volumes[claim.Spec.VolumeName]
	return claim.Spec.VolumeName == "" || v != nil && v.site != nil && v.disk == nil
}

// lostBelow reports whether the next syncer of a chain reports the loss of a lower claim's disk.
func (s *sim) lostBelow(in *cluster, claim *pvc) bool {
	v := in.volumes[claim.Spec.VolumeName]
	return v != nil && v.site != nil && s.lost(v)
}

// sourceSpoilt reports whether a clone has yet to be filled, and a stranger has deleted its source, or its user has
// given that up before it had a disk, or its loss is reported further down a chain.
func (s *sim) sourceSpoilt(clone *lowerClaim) bool {
	for _, source := range s.lowerClaims {
		if source.site.lower != clone.site.lower || !clonesFrom(clone.pvc, source.pvc) {
			continue
		}
		upper := clone.site.upper
		user := upper.claimOf(upper.Volume(source.volume))
		givenUp := user == nil || user.Namespace != source.upper.Namespace || user.Name != source.upper.Name
		if claim := source.present(); source.sabotaged || claim != nil && (givenUp && diskless(clone.site.lower, claim) || s.lostBelow(clone.site.lower, claim)) {
			return diskless(clone.site.lower, clone.present())
		}
	}
	return false
}

// sourceWent reports whether a lower claim that a clone names has gone, is going, or was given up with no disk.
func (s *sim) sourceWent(clone *lowerClaim) bool {
	for _, source := range s.lowerClaims {
		if source.site.lower != clone.site.lower || !clonesFrom(clone.pvc, source.pvc) {
			continue
		}
		if claim := source.present(); !alive(claim) || claim.Spec.VolumeName == "" && source.upperClaimIn(clone.site.upper) == nil {
			return true
		}
	}
	return false
}
