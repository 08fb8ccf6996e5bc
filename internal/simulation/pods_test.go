package simulation

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer"
)

// pod is an upper pod with one claim, on its way through a provider to a lower cluster.
type pod struct {
	name  string
	site  *site
	claim *pvc
	// prepared gets the outcome of PreparePod, and lower is the claim that it named.
	prepared chan preparation
	lower    *pvc
}

type preparation struct {
	pod *corev1.Pod
	err error
}

func (s *sim) schedulable(claim *pvc) bool {
	if !alive(claim) || len(s.classOf(claim).sites) == 0 || slices.ContainsFunc(s.pods, func(p *pod) bool { return p.claim.UID == claim.UID }) {
		return false
	}
	// A pod that names its node reaches the provider before its claim is bound.
	volume := s.upper.Volume("pvc-" + string(claim.UID))
	return bound(claim) || !s.calm && s.chance(0.2) && (volume == nil || !terminating(volume) && !s.volumes[volume.Name].deletedEarly)
}

// schedulePod sends a pod to where its volume is, or now and then to the other site.
func (s *sim) schedulePod(claim *pvc) {
	site := oneOf(s, s.sites...)
	if v := s.volumes[claim.Spec.VolumeName]; v != nil && v.site != nil && (s.calm || s.chance(0.9)) {
		site = v.site
	}
	p := site.process
	if p == nil || s.astray(site) {
		return
	}
	// A pod names its claim without a UID, so no provider can tell that its informer still shows an earlier one.
	cached, err := p.upper.factory.Core().V1().PersistentVolumeClaims().Lister().PersistentVolumeClaims(claim.Namespace).Get(claim.Name)
	if err != nil || cached.UID != claim.UID {
		return
	}
	next := &pod{name: fmt.Sprint("pod-", s.step), site: site, claim: claim, prepared: make(chan preparation, 1)}
	s.pods, s.hadPod[claim.UID] = append(s.pods, next), true
	s.logf("%s of claim %s/%s goes to %s", next.name, claim.Namespace, claim.Name, site.owner)
	upper := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: next.name},
		Spec: corev1.PodSpec{NodeName: site.owner, Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}}}},
	}
	p.tasks.Go(func() {
		lower, err := p.PreparePod(p.ctx, upper)
		next.prepared <- preparation{lower, err}
	})
}

// admitPods creates the lower pods that PreparePod has returned, and reports whether there was one.
func (s *sim) admitPods() (admitted bool) {
	for _, p := range slices.Clone(s.pods) {
		select {
		case outcome := <-p.prepared:
			if s.admit(p, outcome) {
				admitted = true
			} else {
				s.stopPod(p)
			}
		default:
		}
	}
	return admitted
}

func (s *sim) admit(p *pod, outcome preparation) bool {
	if outcome.err != nil {
		s.logf("%s is refused: %v", p.name, outcome.err)
		if errors.Is(outcome.err, syncer.ErrPermanent) {
			s.count("pod refused for good")
		}
		return false
	}
	lower := outcome.pod
	claim := p.site.lower.Claim(lower.Namespace, lower.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
	// A stranger may have deleted or replaced the lower claim since the syncer last heard of it.
	if !s.wanted(p) || !alive(claim) || s.lowerClaims[claim.UID] == nil {
		return false
	}
	lower.Spec.NodeName, p.lower = "worker", claim
	_, err := p.site.lower.api.Pods(lower.Namespace).Create(s.ctx, lower, metav1.CreateOptions{})
	s.must(err)
	if claim.Spec.VolumeName == "" && p.site.lower.modes[*claim.Spec.StorageClassName] == waits {
		s.editClaim(p.site.lower, claim, func(c *pvc) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, volumehelper.AnnSelectedNode, "worker") })
	}
	return true
}

// wanted reports whether a pod's claim is still there. A lower pod may linger after that, but touches no data.
func (s *sim) wanted(p *pod) bool {
	claim := s.upper.Claim(p.claim.Namespace, p.claim.Name)
	return alive(claim) && claim.UID == p.claim.UID
}

// runPods has each pod that can mount its disk check what is on it, and write something new.
func (s *sim) runPods() {
	for _, p := range s.pods {
		if p.lower == nil || !s.wanted(p) {
			continue
		}
		claim := p.site.lower.Claim(p.lower.Namespace, p.lower.Name)
		if bound(claim) && claim.UID == p.lower.UID {
			s.useDisk(p, s.disks[claim.Spec.VolumeName])
		}
	}
}

func (s *sim) useDisk(p *pod, d *disk) {
	lower := s.lowerClaims[p.lower.UID]
	v := s.volumes[lower.volume]
	if name := s.upper.Claim(p.claim.Namespace, p.claim.Name).Spec.VolumeName; p.claim.Spec.VolumeName == "" && name != "" && name != lower.volume {
		return // The pod did not wait for the binder, which then preferred a volume that had become free.
	}
	if owner := s.upper.claimOf(s.upper.Volume(lower.volume)); owner == nil || owner.UID != p.claim.UID || v.site != p.site {
		s.failf("%s of %s was given %s, which is not its volume's", p.name, describe(p.claim), describe(p.lower))
		return
	}
	s.pin(v, d)
	found, _ := p.site.lower.Disk(d.handle)
	switch {
	case found.Destroyed:
		return // A stranger's doing, or it would have been noticed.
	case found.Content != v.data:
		s.failf("%s finds %q on disk %s, and %q was written", p.name, found.Content, d.name, v.data)
	case v.data == "":
	case v.writer != p.claim.UID:
		s.count("data read through a later claim")
	case d.madeFor != lower && d.madeFor.sabotaged:
		s.count("data read after a deletion below")
	}
	v.data, v.writer = fmt.Sprint(p.name, " at step ", s.step), p.claim.UID
	s.logf("%s writes to disk %s", p.name, d.name)
	s.must(p.site.lower.WriteDisk(d.handle, v.data))
}

func (s *sim) stopPod(p *pod) {
	s.pods = slices.DeleteFunc(s.pods, func(other *pod) bool { return other == p })
	if p.lower != nil {
		s.must(p.site.lower.api.Pods(p.lower.Namespace).Delete(s.ctx, p.name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	}
}
