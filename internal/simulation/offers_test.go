package simulation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tandem/tandem/syncer"
)

// offers is a lower claim as it was last offered, each upper claim that it has been offered to, and each upper volume
// that it was entered under before an offer was taken.
type offers struct {
	claim    *pvc
	to, from []string
}

// fillStrangersClaim leaves a bound claim with data in a lower cluster, which no syncer has made.
func (s *sim) fillStrangersClaim() {
	site, name := oneOf(s, s.sites...), oneOf(s, "db", "import", "import-too")
	in, namespace := site.lower, site.lowerNamespace(oneOf(s, namespaces...))
	if in.Claim(namespace, name) != nil {
		return
	}
	s.ensureNamespace(in, namespace)
	s.submit(in, newClaim(namespace, name, "for-shared"))
	s.selectNode(in, in.Claim(namespace, name), "worker")
	s.hurry(in)
	s.must(in.WriteDisk(in.Volume(in.Claim(namespace, name).Spec.VolumeName).Spec.CSI.VolumeHandle, "from below"))
}

func (site *site) lowerNamespace(upper string) string {
	if site.options.MapNamespace != nil {
		return site.options.MapNamespace(upper)
	}
	return upper
}

// offer offers a stranger's claim, an orphan, or by mistake one that is in use. The upper claim may be missing,
// unbound, lost, retired or in no need of it.
func (s *sim) offer() {
	site, namespace, name := oneOf(s, s.sites...), oneOf(s, namespaces...), oneOf(s, claimNames...)
	withOne(s, site.upper.Claims(), func(c *pvc) bool {
		volume := site.upper.Volume(c.Spec.VolumeName)
		return volume == nil || volume.Annotations[keyLost] != "" || volume.Annotations[keyPrefix+"retired-by"] != ""
	}, func(c *pvc) {
		if s.chance(0.6) {
			namespace, name = c.Namespace, c.Name
		}
	})
	anyClaim := s.chance(0.3)
	withOne(s, site.lower.Claims(), func(c *pvc) bool {
		lower := s.lowerClaims[c.UID]
		return bound(c) && c.Namespace == site.lowerNamespace(namespace) && c.Labels[keyOwner] != "neighbour" &&
			(anyClaim || lower == nil || site.upper.Volume(lower.volume) == nil || c.Labels[keyOwner] == "")
	}, func(claim *pvc) {
		to := namespace + "/" + name
		s.logf("%s is offered to %s", described{claim}, to)
		earlier := s.offers[claim.UID]
		s.offers[claim.UID] = offers{claim, append(earlier.to, to), earlier.from}
		s.editClaim(site.lower, claim, func(c *pvc) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, syncer.OfferAnnotation, site.owner+"/"+to) })
		if s.chance(0.5) {
			s.submit(site.upper, newClaim(namespace, name, oneOf(s, servedClasses...)))
		}
	})
}

func (s *sim) wasOfferedTo(upper reference) bool {
	for _, o := range s.offers {
		if slices.Contains(o.to, upper.Namespace+"/"+upper.Name) {
			return true
		}
	}
	return false
}

// withdrawOffers takes back those that an upper claim might wait for. One that a syncer has begun to take stays, and
// has to be taken in full.
func (s *sim) withdrawOffers() {
	for _, site := range s.sites {
		for _, claim := range site.lower.Claims() {
			if claim.Annotations[syncer.OfferAnnotation] != "" && !s.offerStands(claim) {
				s.editClaim(site.lower, claim, func(c *pvc) { delete(c.Annotations, syncer.OfferAnnotation) })
			}
		}
	}
}

// offerStands reports whether an upper volume has named a lower claim that is still offered to that volume's claim.
func (s *sim) offerStands(claim *pvc) bool {
	lower := s.lowerClaims[claim.UID]
	if lower == nil || recordFor(lower.site, lower.volume).LowerClaim.UID != claim.UID {
		return false
	}
	user := lower.site.upper.claimOf(lower.site.upper.Volume(lower.volume))
	return user != nil && claim.Annotations[syncer.OfferAnnotation] == lower.site.owner+"/"+user.Namespace+"/"+user.Name
}

// forgetHalfTakenOffer is for a volume that has gone before it was bound, and before its offered claim was marked. No
// pod had that data through it, so its claim may get another disk.
func (s *sim) forgetHalfTakenOffer(c *cluster, gone *pv) {
	lower := s.lowerClaims[recordOf(gone).LowerClaim.UID]
	if lower == nil || s.offers[lower.UID].claim == nil || gone.Status.Phase != corev1.VolumePending || lower.given {
		return
	}
	if claim := lower.present(); s.excused("offer half taken", claim == nil || claim.Annotations[keyUpperVolume] != gone.Name) {
		c.volumes[gone.Name].disk = nil
		delete(s.written, gone.Name)
	}
}

// takeOffer is called when a syncer has made an upper volume and a lower claim refer to each other, from either end.
// If the claim was not that volume's, it checks the consent, and enters the claim and its disk under the volume.
func (s *sim) takeOffer(by *process, volume *pv, claim *pvc) {
	site, was := by.site, s.lowerClaims[claim.UID]
	if was != nil && was.volume == volume.Name {
		return
	}
	ref := volume.Spec.ClaimRef
	if ref == nil || !slices.Contains(s.offers[claim.UID].to, ref.Namespace+"/"+ref.Name) {
		s.failf("%s took %s for %s, to which nobody had offered it", by.name, describe(claim), describe(volume))
		return
	}
	if was != nil && was.present() != nil && was.present().Labels[keyOwner] != "" && was.present().Annotations[keyUpperVolume] == was.volume &&
		site.upper.claimOf(site.upper.Volume(was.volume)) != nil && site.upper.volumes[was.volume].site == site {
		s.failf("%s took %s away from volume %s, which has a claim", by.name, describe(claim), was.volume)
	}
	s.count("offer taken")
	lower := &lowerClaim{
		pvc: claim, site: site, volume: volume.Name, upper: reference{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID},
		published: true, sabotaged: !alive(site.lower.again(claim)),
	}
	lower.forced = lower.sabotaged
	s.lowerClaims[claim.UID], s.disturbed[volume.Name] = lower, true
	if was != nil {
		o := s.offers[claim.UID]
		o.from = append(o.from, was.volume)
		s.offers[claim.UID], s.disturbed[was.volume] = o, true
		if v := site.upper.volumes[was.volume]; v != nil && v.disk != nil && v.disk.name == claim.Spec.VolumeName {
			v.disk = nil // Whoever offered the disk has taken it from that volume.
		}
	}
	for _, found := range site.lower.Disks() {
		if found.Volume != claim.Spec.VolumeName {
			continue
		}
		if s.disks[found.Handle] == nil {
			s.disks[found.Handle] = &disk{in: site.lower, name: found.Volume, handle: found.Handle, retainedBy: person, destroyed: found.Destroyed}
		}
		d := s.disks[found.Handle]
		d.madeFor, d.last, site.upper.volumes[volume.Name].disk = lower, lower, d
		s.written[volume.Name] = &data{text: found.Content, handle: found.Handle, writer: ref.UID, since: s.step}
	}
}

// offeredAway reports whether a lower claim was a volume's, and has gone to another through an offer.
func (s *sim) offeredAway(v *volume, claim types.UID) bool {
	return slices.Contains(s.offers[claim].from, v.name) && s.lowerClaims[claim].volume != v.name
}
