package simulation

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// The functions here play the schedulers, as far as placeholders need them. A waiter is an upper pod that waits for its claims.

const waiterPrefix, placeholderPrefix = "waiter-", "placeholder-"

func (s *sim) podsIn(c *cluster, prefix string) []corev1.Pod {
	list, err := c.api.Pods("").List(s.ctx, metav1.ListOptions{})
	s.must(err)
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return !strings.HasPrefix(p.Name, prefix) })
}

// claimsOf has nil for a claim that does not exist.
func claimsOf(c *cluster, p corev1.Pod) (claims []*pvc) {
	for _, volume := range p.Spec.Volumes {
		claims = append(claims, c.Claim(p.Namespace, volume.PersistentVolumeClaim.ClaimName))
	}
	return claims
}

// waiterOf returns the claims of the pod that waits for a claim, or nil.
func (s *sim) waiterOf(top *cluster, claim *pvc) []*pvc {
	for _, p := range s.podsIn(top, waiterPrefix) {
		if claims := claimsOf(top, p); slices.ContainsFunc(claims, func(c *pvc) bool { return c != nil && c.UID == claim.UID }) {
			return claims
		}
	}
	return nil
}

func (s *sim) needsWaiter(top *cluster, claim *pvc) bool {
	return alive(claim) && claim.Spec.VolumeName == "" && s.waiterOf(top, claim) == nil
}

// addWaiter gives the pod a second claim now and then.
func (s *sim) addWaiter(top *cluster, claim *pvc) {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: claim.Namespace, Name: fmt.Sprint(waiterPrefix, claim.Name, "-", s.step)}}
	use := func(c *pvc) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: c.Name}}
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: c.Name, VolumeSource: source})
	}
	use(claim)
	if !s.calm {
		withOne(s, top.Claims(), func(c *pvc) bool { return c.Namespace == claim.Namespace && c != claim && s.needsWaiter(top, c) }, func(c *pvc) {
			s.count("pod with two claims")
			use(c)
			s.grouped[cache.MetaObjectToName(claim)], s.grouped[cache.MetaObjectToName(c)] = true, true
		})
	}
	_, err := top.api.Pods(p.Namespace).Create(s.ctx, p, metav1.CreateOptions{})
	s.must(err)
}

// replaceWaiters gives each unbound claim a pod of its own, since two claims may have been given a pod that fits nowhere.
func (s *sim) replaceWaiters() {
	for _, top := range s.tops {
		for _, p := range s.podsIn(top, waiterPrefix) {
			s.deletePod(top, p.Namespace, p.Name)
		}
	}
	s.eachClaim(func(top *cluster, claim *pvc) {
		if s.has(placement) && s.needsWaiter(top, claim) {
			s.addWaiter(top, claim)
		}
	})
}

// schedule takes one step for a cluster's pods, and reports whether there was one.
func (s *sim) schedule(c *cluster) bool {
	for _, p := range s.podsIn(c, "") {
		claims := claimsOf(c, p)
		gone := slices.ContainsFunc(claims, func(claim *pvc) bool { return !alive(claim) })
		ready := !slices.ContainsFunc(claims, func(claim *pvc) bool { return !bound(claim) })
		switch {
		case strings.HasPrefix(p.Name, waiterPrefix) && (gone || ready):
			s.deletePod(c, p.Namespace, p.Name)
			return true
		case strings.HasPrefix(p.Name, placeholderPrefix) && p.Spec.NodeName == "" && !gone && s.schedulePlaceholder(c, &p, claims, ready):
			return true
		}
	}
	return false
}

func (s *sim) schedulePlaceholder(c *cluster, p *corev1.Pod, claims []*pvc, ready bool) bool {
	node := "worker"
	if len(c.sites) > 0 {
		node = c.sites[0].owner
	}
	unplaced := slices.IndexFunc(claims, func(claim *pvc) bool { return s.placeable(c, claim) && selectedNode(claim) == "" })
	var err error
	switch {
	case c.crowded && len(p.Status.Conditions) == 0:
		s.count("placeholder unschedulable")
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: "False", Reason: "Unschedulable", Message: "no room"}}
		_, err = c.api.Pods(p.Namespace).UpdateStatus(s.ctx, p, metav1.UpdateOptions{})
	case c.crowded:
		return false
	case unplaced >= 0:
		s.count("disk made for a placeholder")
		s.selectNode(c, claims[unplaced], node)
	case ready:
		p.Spec.NodeName = node
		_, err = c.api.Pods(p.Namespace).Update(s.ctx, p, metav1.UpdateOptions{})
	default:
		return false
	}
	s.must(err)
	return true
}

// mayBeSteered reports whether a claim has a data source, a pod with another claim, or a disk at a site.
func (s *sim) mayBeSteered(to *site, claim *pvc) bool {
	for _, d := range s.disks {
		if d.in == to.lower && d.madeFor.upper.UID == claim.UID {
			return true
		}
	}
	return claim.Spec.DataSource != nil || s.grouped[cache.MetaObjectToName(claim)]
}

// crowd has a cluster's scheduler find no node for a placeholder, or find one again.
func (s *sim) crowd(c *cluster, crowded bool) { c.crowded, c.busy = crowded, true }

// checkPlaceholders checks that each one that is left has a claim to wait for.
func (s *sim) checkPlaceholders(site *site) {
	for _, p := range s.podsIn(site.lower, placeholderPrefix) {
		unbound := func(claim *pvc) bool { return alive(claim) && claim.Spec.VolumeName == "" }
		if !slices.ContainsFunc(claimsOf(site.lower, p), unbound) {
			s.failf("%s has left placeholder %s", site.name, p.Name)
		}
	}
}
