package simulation

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tandem/tandem/internal/fakecluster"
)

func (s *sim) clonable(top *cluster, claim *pvc) bool {
	return s.served(top, claim) && slices.Contains(claimNames, claim.Name)
}

// clone asks for more than any source grows to. Its name is one that nobody clones in turn.
func (s *sim) clone(top *cluster, source *pvc) {
	claim := newClaim(source.Namespace, oneOf(s, "copy", "copy-too"), oneOf(s, *source.Spec.StorageClassName, "placed"))
	claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("100Gi")
	claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: source.Name}
	s.submit(top, claim)
}

func (s *sim) isCloned(top *cluster, source *pvc) bool {
	return alive(source) && slices.ContainsFunc(top.Claims(), func(c *pvc) bool { return clonesFrom(c, source) })
}

func clonesFrom(clone, source *pvc) bool {
	return clone.Spec.DataSource != nil && clone.Namespace == source.Namespace && clone.Spec.DataSource.Name == source.Name
}

// noteSources keeps track of what a clone's data source has stood for. Once the clone is Bound, that is settled.
func (s *sim) noteSources(c *cluster, changed *pvc) {
	if !s.has(clones) {
		return
	}
	for _, clone := range c.Claims() {
		if clone.Spec.DataSource == nil || clone.Spec.VolumeName != "" && len(s.sources[clone.UID]) > 0 ||
			clone.UID != changed.UID && !clonesFrom(clone, changed) {
			continue
		}
		if source := c.Claim(clone.Namespace, clone.Spec.DataSource.Name); source != nil {
			s.sources[clone.UID] = append(s.sources[clone.UID], cmp.Or(source.Spec.VolumeName, "pvc-"+string(source.UID)))
		}
	}
}

// noteFilled notes what a lower provisioner has just filled a disk from.
func (s *sim) noteFilled(lower *lowerClaim) {
	if fakecluster.RestoredFrom(lower.pvc) != "" {
		s.checkRestored(lower)
	} else if source := lower.Spec.DataSource; source != nil {
		s.count("clone filled")
		if from := s.lowerClaims[lower.site.lower.Claim(lower.Namespace, source.Name).UID]; from != nil {
			lower.filledFrom = from.volume
		}
	}
}

// checkClone checks what a clone's first pod finds.
func (s *sim) checkClone(p *pod, lower *lowerClaim) {
	if fakecluster.RestoredFrom(lower.pvc) != "" {
		return // That was checked as it was filled.
	}
	s.count("clone read")
	if !slices.Contains(s.sources[lower.upper.UID], lower.filledFrom) || lower.filledFrom == "" {
		s.failf("clone %s was filled from volume %q, and its source had %q", describe(p.claim), lower.filledFrom, s.sources[lower.upper.UID])
	}
}

// checkFilled checks that a claim with a data source has the volume that was made for it only once that has a disk. What is on
// the disk was noted as it was filled.
func (s *sim) checkFilled(c *cluster, claim *pvc) {
	v := c.volumes[claim.Spec.VolumeName]
	if claim.Spec.DataSource != nil && v != nil && v.site != nil && v.name == "pvc-"+string(claim.UID) && v.disk == nil {
		s.failf("upper %s has its volume, and has not been filled", describe(claim))
	}
}
