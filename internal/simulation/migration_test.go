package simulation

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer"
)

// leaveTensileKubePair makes a bound claim with data in both clusters, as tensile-kube leaves it.
func (s *sim) leaveTensileKubePair() {
	site, namespace, name := oneOf(s, s.sites...), oneOf(s, namespaces...), oneOf(s, claimNames...)
	upper, in := site.upper, site.lower
	if site.retiring || upper.Claim(namespace, name) != nil || in.Claim(namespace, name) != nil {
		return
	}
	mark := func(meta *metav1.ObjectMeta) { metav1.SetMetaDataAnnotation(meta, "global", "true") }
	s.ensureNamespace(in, namespace)
	s.submit(in, newClaim(namespace, name, "for-shared"))
	s.selectNode(in, in.Claim(namespace, name), "worker")
	s.editClaim(in, in.Claim(namespace, name), func(c *pvc) { mark(&c.ObjectMeta) })
	claim := in.Claim(namespace, name)
	lower := &lowerClaim{pvc: claim, site: site, volume: "pvc-" + string(claim.UID), published: true}
	s.lowerClaims[claim.UID], s.disturbed[lower.volume] = lower, true
	s.hurry(in)
	s.editVolume(in, in.Volume(lower.volume), func(v *pv) { mark(&v.ObjectMeta) })

	above := newClaim(namespace, name, "shared")
	above.Spec.VolumeName = lower.volume
	s.submit(upper, above)
	lower.upper = reference{Namespace: namespace, Name: name, UID: upper.Claim(namespace, name).UID}
	copied := in.Volume(lower.volume).DeepCopy()
	copied.Spec.StorageClassName, copied.Spec.ClaimRef.UID = "shared", lower.upper.UID
	s.restoreVolume(upper, copied, false)
	s.hurry(upper)
	upper.volumes[lower.volume].site = site
	d := s.diskOf(in, copied)
	s.pin(upper.volumes[lower.volume], d)
	s.written[lower.volume] = &data{text: "from before", handle: d.handle, writer: lower.upper.UID}
	s.must(in.WriteDisk(d.handle, "from before"))
}

// migrate has a process make one of the calls that go through all volumes.
func (s *sim) migrate(p *process, name string, call func() ([]syncer.PairResult, error)) {
	s.logf("%s calls %s", p.name, name)
	done := make(chan error, 1)
	p.migration = done
	p.tasks.Go(func() {
		_, err := call()
		done <- err
	})
}

func (s *sim) adopt(p *process) {
	if p.serving() && p.migration == nil {
		s.migrate(p, "Adopt", func() ([]syncer.PairResult, error) { return p.Adopt(p.ctx, syncer.AdoptOptions{}) })
	}
}

// reinstate starts a retired syncer again, or has one that was started again undo Retire.
func (s *sim) reinstate() {
	site := s.sites[0]
	if p := site.replicas[0].process; site.retired {
		site.retiring, site.retired, site.returned = false, false, true
	} else if site.returned && p.serving() && p.migration == nil {
		s.count("reinstated")
		s.migrate(p, "Reinstate", func() ([]syncer.PairResult, error) { return p.Reinstate(p.ctx, syncer.ReinstateOptions{}) })
	}
}

// beginRetiring stops a site's other replicas first, as the manual says.
func (s *sim) beginRetiring() {
	site := s.sites[0]
	if p := site.replicas[0].process; p.serving() && p.migration == nil && s.chance(0.5) {
		for _, r := range site.replicas[1:] {
			s.stop(r)
		}
		site.retiring = true
		s.retire(p)
	}
}

func (s *sim) retire(p *process) {
	s.migrate(p, "Retire", func() ([]syncer.PairResult, error) { return p.Retire(p.ctx, syncer.RetireOptions{}) })
}

// collectMigration takes in the outcome of that call. A Retire that fails is repeated by a new process.
func (s *sim) collectMigration(p *process) {
	select {
	case err := <-p.migration:
		s.logf("%s's call returns %v", p.name, err)
		if p.migration = nil; p.site.retiring {
			if s.crash(p.replica); err == nil {
				p.site.retired = true
				s.checkRetired(p.site)
			}
		}
	default:
	}
}

// checkRetired checks that nothing waits for a syncer that will never run again.
func (s *sim) checkRetired(site *site) {
	s.count("retired")
	marked := func(obj metav1.Object) bool {
		return slices.ContainsFunc(slices.Concat(obj.GetFinalizers(), slices.Collect(maps.Keys(obj.GetLabels()))),
			func(key string) bool { return strings.HasPrefix(key, keyPrefix) })
	}
	for _, volume := range site.upper.Volumes() {
		if site.upper.volumes[volume.Name].site == site && marked(volume) {
			s.failf("%s has retired, and still marks upper %s", site.name, describe(volume))
		}
	}
	for _, claim := range site.lower.Claims() {
		if s.lowerClaims[claim.UID] != nil && marked(claim) {
			s.failf("%s has retired, and still marks lower %s", site.name, describe(claim))
		}
	}
	for _, lower := range s.lowerClaims {
		if lower.site == site {
			s.disturbed[lower.volume], lower.retired = true, true
		}
	}
	for _, volume := range site.lower.Volumes() {
		if d := s.diskOf(site.lower, volume); d != nil {
			d.retainedBy = person
		}
		if marked(volume) {
			s.failf("%s has retired, and still marks lower %s", site.name, describe(volume))
		}
	}
}
