package simulation

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/internal/fakecluster"
)

// snapshot is a backup of a cluster's etcd, with what the ledger said then of the objects in it.
type snapshot struct {
	fakecluster.Snapshot
	step        int
	volumes     map[string]volume
	disks       map[*disk]disk
	lowerClaims map[*lowerClaim]lowerClaim
}

func (s *sim) snapshot(c *cluster) {
	s.logf("the etcd of %s is backed up", c.name)
	saved := &snapshot{Snapshot: c.Snapshot(), step: s.step, volumes: map[string]volume{}, disks: map[*disk]disk{}, lowerClaims: map[*lowerClaim]lowerClaim{}}
	for _, volume := range c.Volumes() {
		if v := c.volumes[volume.Name]; v != nil {
			saved.volumes[v.name] = *v
		} else if d := s.diskOf(c, volume); d != nil {
			saved.disks[d], saved.lowerClaims[d.last] = *d, *d.last
		}
	}
	for _, claim := range c.Claims() {
		if lower := s.lowerClaims[claim.UID]; lower != nil {
			saved.lowerClaims[lower] = *lower
		}
	}
	c.snapshot = saved
}

// restoreEtcd is a plain restore. Some syncers are stopped for it, and others run on for a while with what they knew.
func (s *sim) restoreEtcd(c *cluster) {
	saved := c.snapshot
	if saved == nil {
		return
	}
	s.count("etcd restored: " + c.name)
	s.logf("the etcd of %s goes back to step %d", c.name, saved.step)
	s.stopPods(func(p *pod) bool { return p.site.upper == c || p.site.lower == c })
	c.Restore(saved.Snapshot)
	c.busy, c.oldClaims, c.oldVolumes = true, nil, nil
	for _, r := range s.replicas {
		if r.process == nil || r.site.upper != c && r.site.lower != c {
			continue
		}
		if r.process.outdated, r.restartAt = true, s.later(); s.chance(0.5) {
			s.crash(r)
		}
	}

	for name, v := range saved.volumes {
		c.volumes[name] = &v
	}
	for d, then := range saved.disks {
		d.last, d.retainedBy = then.last, then.retainedBy
	}
	for lower, then := range saved.lowerClaims {
		lower.sabotaged, lower.forced, lower.deletedUnbound, lower.givenUp = then.sabotaged, then.forced, then.deletedUnbound, then.givenUp
	}
	for _, lower := range s.lowerClaims {
		if lower.site.upper == c || lower.site.lower == c {
			s.noteRestore(lower.volume, saved.step)
		}
	}
	for _, claim := range c.Claims() {
		s.disturbed["pvc-"+string(claim.UID)] = true
		s.logf("%s has %s", c.name, described{claim})
		s.noteSources(c, claim)
	}
	for _, volume := range c.Volumes() {
		s.logf("%s has %s", c.name, described{volume})
	}
	pods, err := c.api.Pods("").List(s.ctx, metav1.ListOptions{})
	s.must(err)
	for _, pod := range pods.Items {
		s.deletePod(c, pod.Namespace, pod.Name) // As the provider does with a lower pod that has no upper one.
	}
}
