package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/internal/fakecluster"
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
	// In a chain, the lower pod is an upper pod in turn.
	above, below *pod
	// ran is set once it has used its disk.
	ran bool
}

type preparation struct {
	pod *corev1.Pod
	err error
}

func (s *sim) podOf(claim *pvc) *pod {
	if i := slices.IndexFunc(s.pods, func(p *pod) bool { return p.claim.UID == claim.UID }); i >= 0 {
		return s.pods[i]
	}
	return nil
}

func (s *sim) schedulable(top *cluster, claim *pvc) bool {
	if !alive(claim) || len(top.classOf(claim).sites) == 0 && !s.has(projection) && !s.served(top, claim) || s.podOf(claim) != nil {
		return false
	}
	// A pod that names its node reaches the provider before its claim is bound.
	return bound(claim) || !s.calm && s.chance(0.2)
}

// schedulePod sends a pod to where its volume is, or now and then to another site.
func (s *sim) schedulePod(top *cluster, claim *pvc) {
	to := oneOf(s, top.sites...)
	if s.calm || s.chance(0.9) {
		for _, site := range top.sites {
			if v := top.volumes[claim.Spec.VolumeName]; v != nil && v.site == site || claim.Annotations[keyProjectedTo] == site.owner {
				to = site
			}
		}
	}
	s.sendPod(&pod{name: fmt.Sprint("pod-", s.step), site: to, claim: claim})
}

func (s *sim) sendPod(next *pod) {
	p, claim := oneOf(s, next.site.replicas...).process, next.claim
	if !p.serving() {
		return
	}
	if next.above != nil {
		next.above.below = next
	}
	s.pods, next.prepared = append(s.pods, next), make(chan preparation, 1)
	s.podSent[cmp.Or(claim.Spec.VolumeName, "pvc-"+string(claim.UID))] = true
	s.logf("%s of claim %s/%s goes to %s", next.name, claim.Namespace, claim.Name, p.name)
	upper := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: next.name},
		Spec: corev1.PodSpec{NodeName: p.site.owner, Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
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
		if !slices.Contains(s.pods, p) {
			continue
		}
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
	lower, in := outcome.pod, p.site.lower
	claim := in.Claim(lower.Namespace, lower.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
	// A pod names its claims without UIDs, and a stranger may have replaced the lower one since the syncer last heard.
	if !p.wanted() || !alive(claim) || s.lowerClaims[claim.UID] == nil {
		return false
	}
	name, given := p.site.upper.again(p.claim).Spec.VolumeName, s.lowerClaims[claim.UID]
	if name != given.volume {
		s.failf("%s of %s was given %s, which is not its volume's", p.name, describe(p.claim), describe(claim))
		return false
	}
	if v := p.site.upper.volumes[name]; v != nil {
		v.served = p.claim.UID
	}
	given.published, given.given = true, true
	lower.Spec.NodeName, p.lower = "worker", claim
	if len(in.sites) > 0 {
		lower.Spec.NodeName = in.sites[0].owner
	}
	_, err := in.api.Pods(lower.Namespace).Create(s.ctx, lower, metav1.CreateOptions{})
	s.must(err)
	if claim.Spec.VolumeName == "" && in.classOf(claim).mode == waits {
		s.selectNode(in, claim, lower.Spec.NodeName)
	}
	return true
}

// wanted reports whether a pod's claim is still there. A lower pod may linger after that, but touches no data.
func (p *pod) wanted() bool {
	return alive(p.site.upper.again(p.claim)) && (p.above == nil || p.above.wanted())
}

// runPods has each pod that can mount its disk check what is on it, and write something new.
func (s *sim) runPods() {
	for _, p := range s.pods {
		if p.lower == nil || !p.wanted() {
			continue
		}
		in := p.site.lower
		switch claim := in.again(p.lower); {
		case !bound(claim) || in.claimOf(in.Volume(claim.Spec.VolumeName)) != claim:
		case len(in.sites) == 0:
			s.useDisk(p, in.Volume(claim.Spec.VolumeName).Spec.CSI.VolumeHandle)
		case p.below == nil:
			s.sendPod(&pod{name: p.name, site: in.sites[0], claim: claim, above: p})
		}
	}
}

// storageOf returns a disk, and the cluster that made it.
func (s *sim) storageOf(handle string) (fakecluster.Disk, *cluster) {
	for _, c := range s.clusters {
		if found, made := c.Disk(handle); made {
			return found, c
		}
	}
	return fakecluster.Disk{Destroyed: true}, nil
}

// useDisk follows nothing that the syncer has stored: it goes from the upper claim to its volume's name, and from the
// lower claim to its storage.
func (s *sim) useDisk(last *pod, handle string) {
	found, in := s.storageOf(handle)
	if found.Destroyed {
		return // That has been judged already.
	}
	p := last
	for at := last; at != nil; p, at = at, at.above {
		lower := s.lowerClaims[at.lower.UID]
		if lower.projected {
			s.checkOneCluster(at)
		} else if claim := lower.present(); bound(claim) {
			s.pin(at.site.upper.volumes[lower.volume], s.diskOf(at.site.lower, at.site.lower.Volume(claim.Spec.VolumeName)))
		}
	}
	name, lower := p.site.upper.again(p.claim).Spec.VolumeName, s.lowerClaims[p.lower.UID]
	if volume := p.site.upper.Volume(name); lower.projected && volume != nil && volume.Spec.CSI.VolumeHandle != handle {
		s.failf("%s was given disk %s, and its volume is %s", p.name, handle, describe(volume))
	}
	written := s.written[name]
	switch {
	case written == nil || s.excused("restored to before the data", written.forgotten && written.handle != handle):
		if d := s.disks[handle]; d != nil && d.madeFor.Spec.DataSource != nil {
			s.checkClone(p, d.madeFor)
		} else if p.claim.Spec.DataSource != nil && name == "pvc-"+string(p.claim.UID) || found.Content != "" && written == nil {
			s.failf("%s of %s finds %q on a new disk", p.name, describe(p.claim), found.Content)
		}
		written = &data{since: s.step, handle: handle}
		s.written[name] = written
	case found.Content != written.text:
		s.failf("%s finds %q on disk %s, and %q was written", p.name, found.Content, found.Volume, written.text)
	default:
		s.countRead(p, lower, written)
	}
	written.text, written.writer, p.ran = fmt.Sprint(p.name, " at step ", s.step), p.claim.UID, true
	s.logf("%s writes to disk %s", p.name, found.Volume)
	s.must(in.WriteDisk(handle, written.text))
}

func (s *sim) countRead(p *pod, lower *lowerClaim, written *data) {
	d := p.site.upper.volumes[lower.volume].disk
	for what, happened := range map[string]bool{
		"data read through a later claim":          written.writer != p.claim.UID,
		"data read after a deletion below":         d != nil && d.madeFor != lower && d.madeFor.sabotaged,
		"data read through an offer":               written.text == "from below",
		"data read through a chain":                p.below != nil,
		"data read through a second upper cluster": p.site != lower.site,
		"data read after: " + string(s.themes[0]):  s.disturbed[lower.volume],
	} {
		if happened {
			s.count(what)
		}
	}
}

func (s *sim) stopPod(p *pod) {
	if p.below != nil {
		s.stopPod(p.below)
	}
	if p.above != nil {
		p.above.below = nil
	}
	s.pods = slices.DeleteFunc(s.pods, func(other *pod) bool { return other == p })
	if p.lower != nil {
		s.deletePod(p.site.lower, p.lower.Namespace, p.name)
	}
}

func (s *sim) deletePod(c *cluster, namespace, name string) {
	s.must(c.api.Pods(namespace).Delete(s.ctx, name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
}

func (s *sim) stopPods(fits func(*pod) bool) {
	for i := slices.IndexFunc(s.pods, fits); i >= 0; i = slices.IndexFunc(s.pods, fits) {
		s.stopPod(s.pods[i])
	}
}
