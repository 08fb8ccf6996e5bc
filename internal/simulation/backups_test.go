package simulation

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// backup is a claim and its volume, as a backup tool saved them. Each comes back on its own, with a new UID.
type backup struct {
	site   *site
	claim  *pvc
	volume *pv
	step   int
	// retainedBy is the ledger's, for a lower volume.
	retainedBy string
}

// served reports whether a claim is bound to a syncer's volume.
func (s *sim) served(top *cluster, claim *pvc) bool {
	return bound(claim) && top.claimOf(top.Volume(claim.Spec.VolumeName)) == claim && top.volumes[claim.Spec.VolumeName].site != nil
}

func (s *sim) backUp(top *cluster, claim *pvc) {
	name := claim.Spec.VolumeName
	if b := (&backup{site: top.volumes[name].site, claim: claim, volume: top.Volume(name), step: s.step}); !s.has(secondUpper) || b.site.owner == "east" {
		s.logf("%s is backed up", described{claim})
		s.backups = append(s.backups[max(0, len(s.backups)-2):], b)
	}
}

// wipeBackedUp is a disaster: the objects vanish, and no controller acts in between.
func (s *sim) wipeBackedUp() {
	withOne(s, s.backups, nil, func(b *backup) {
		s.disturbed[b.volume.Name] = true
		s.wipe(b.site.upper, b)
	})
}

// wipeAbove is the same with no backup, and leaves an orphan.
func (s *sim) wipeAbove(top *cluster, claim *pvc) {
	s.disturbed[claim.Spec.VolumeName] = true
	s.wipe(top, &backup{claim: claim, volume: top.Volume(claim.Spec.VolumeName)})
}

func (s *sim) wipe(c *cluster, b *backup) {
	if volume := c.Volume(b.volume.Name); volume != nil {
		if s.editVolume(c, volume, func(v *pv) { v.Finalizers = nil }); !terminating(volume) {
			s.deleteVolume(c, volume)
		}
	}
	if claim := c.Claim(b.claim.Namespace, b.claim.Name); claim != nil && claim.Spec.VolumeName == b.volume.Name {
		if s.editClaim(c, claim, func(c *pvc) { c.Finalizers = nil }); !terminating(claim) {
			s.deleteClaim(c, claim)
		}
	}
}

// restorePart brings back a claim, a volume or both, into any upper cluster with that lower one.
func (s *sim) restorePart() {
	withOne(s, s.backups, nil, func(b *backup) {
		site, name := oneOf(s, b.site.lower.above...), b.volume.Name
		parts := oneOf(s, "volume", "claim", "volume and claim")
		if strings.Contains(parts, "volume") && site.upper.Volume(name) == nil {
			s.noteRestore(name, b.step)
			s.restoreVolume(site.upper, b.volume, s.chance(0.5))
			site.upper.volumes[name].site = site
			if site.upper.Claim(b.claim.Namespace, b.claim.Name) == nil {
				s.count("volume restored ahead of its claim")
			}
		}
		if strings.Contains(parts, "claim") && site.upper.Claim(b.claim.Namespace, b.claim.Name) == nil {
			s.noteRestore(name, b.step)
			s.restoreClaim(site.upper, b.claim)
		}
	})
}

// noteRestore notes that what a cluster knows of a volume has gone back to an earlier step.
func (s *sim) noteRestore(name string, step int) {
	s.disturbed[name] = true
	if written := s.written[name]; written != nil && written.since >= step {
		written.forgotten = true
	}
}

func restoredMeta(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, Labels: meta.Labels, Annotations: maps.Clone(meta.Annotations), Finalizers: meta.Finalizers}
}

// restoreVolume strips the UID of the volume's claim as Velero does, or keeps it as kubectl does.
func (s *sim) restoreVolume(c *cluster, saved *pv, stripUID bool) {
	volume := &pv{ObjectMeta: restoredMeta(saved.ObjectMeta), Spec: *saved.Spec.DeepCopy()}
	if stripUID {
		volume.Spec.ClaimRef.UID = ""
	}
	_, err := c.api.PersistentVolumes().Create(s.ctx, volume, metav1.CreateOptions{})
	s.must(err)
}

// restoreClaim likewise strips the binder's annotations, or keeps them.
func (s *sim) restoreClaim(c *cluster, saved *pvc) {
	claim := &pvc{ObjectMeta: restoredMeta(saved.ObjectMeta), Spec: saved.Spec}
	if len(c.above) > 0 || s.chance(0.5) {
		delete(claim.Annotations, volumehelper.AnnBindCompleted)
		delete(claim.Annotations, volumehelper.AnnBoundByController)
	}
	s.submit(c, claim)
	s.sources[c.Claim(claim.Namespace, claim.Name).UID] = s.sources[saved.UID]
}

// wipeBelow backs up a lower claim and its volume, and then loses both. The disk stays.
func (s *sim) wipeBelow() {
	site := oneOf(s, s.sites...)
	in := site.lower
	withOne(s, in.Claims(), func(c *pvc) bool {
		volume := in.Volume(c.Spec.VolumeName)
		return bound(c) && s.lowerClaims[c.UID] != nil && s.diskOf(in, volume).safe() && in.claimOf(volume) == c
	}, func(claim *pvc) {
		b := &backup{site: site, claim: claim, volume: in.Volume(claim.Spec.VolumeName)}
		b.retainedBy = s.diskOf(in, b.volume).retainedBy
		s.wiped, s.disturbed[s.lowerClaims[claim.UID].volume] = append(s.wiped, b), true
		s.stopPods(func(p *pod) bool { return p.lower != nil && p.lower.UID == claim.UID })
		s.wipe(in, b)
	})
}

// restoreBelow restores as Velero does: a lower volume that kept its claim's UID would be the provisioner's to destroy.
func (s *sim) restoreBelow() {
	withOne(s, s.wiped, nil, func(b *backup) {
		in := b.site.lower
		s.wiped = slices.DeleteFunc(s.wiped, func(other *backup) bool { return other == b })
		if in.Volume(b.volume.Name) != nil || in.Claim(b.claim.Namespace, b.claim.Name) != nil {
			return
		}
		s.count("lower objects restored")
		s.ensureNamespace(in, b.claim.Namespace)
		s.restoreVolume(in, b.volume, true)
		s.restoreClaim(in, b.claim)
		s.diskOf(in, b.volume).retainedBy = b.retainedBy
		was, claim := s.lowerClaims[b.claim.UID], in.Claim(b.claim.Namespace, b.claim.Name)
		s.lowerClaims[claim.UID] = &lowerClaim{pvc: claim, site: was.site, volume: was.volume, upper: was.upper, published: was.published}
	})
}
