package simulation

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

var gibibyte = resource.MustParse("1Gi")

// everydayActions are part of every seed.
func (s *sim) everydayActions() []action {
	return []action{
		{12, func() {
			s.createClaim(oneOf(s, s.tops[0], oneOf(s, s.tops...)), oneOf(s, append(servedClasses, "local")...))
		}},
		{8, s.onClaim(undeleted, s.deleteClaim)},
		{12, s.onClaim(func(top *cluster, c *pvc) bool { return s.placeable(top, c) && selectedNode(c) == "" }, s.place)},
		{16, s.onClaim(s.schedulable, s.schedulePod)},
		{16, s.runPods},
		{4, func() { withOne(s, s.pods, nil, s.stopPod) }},
		{8, func() { s.sleep(oneOf(s, 100*time.Millisecond, time.Second, 3*time.Second, 20*time.Second)) }},
	}
}

func (s *sim) rareActions() []action {
	return append(s.strangers(),
		action{3, s.onClaim(func(_ *cluster, c *pvc) bool { return bound(c) }, s.resize)},
		action{2, s.onClaim(undeleted, s.relabel)},
		action{3, s.onClaim(undeleted, s.recreate)},
		action{5, s.onClaim(s.placeable, s.place)},
		action{8, s.onVolume(func(*cluster, *pv) bool { return true }, s.flipPolicy)},
		action{3, s.onVolume(leftBehind, s.rescue)},
		action{8, s.onVolume(leftBehind, s.rebind)},
		action{2, s.onVolume(deletable, s.dropVolume)},
	)
}

func (s *sim) onClaim(fits func(*cluster, *pvc) bool, f func(*cluster, *pvc)) func() {
	return func() {
		top := oneOf(s, s.tops...)
		withOne(s, top.Claims(), func(c *pvc) bool { return fits(top, c) }, func(c *pvc) { f(top, c) })
	}
}

func (s *sim) onVolume(fits func(*cluster, *pv) bool, f func(*cluster, *pv)) func() {
	return func() {
		top := oneOf(s, s.tops...)
		withOne(s, top.Volumes(), func(v *pv) bool { return fits(top, v) }, func(v *pv) { f(top, v) })
	}
}

func undeleted(_ *cluster, claim *pvc) bool { return alive(claim) }

func newClaim(namespace, name, class string) *pvc {
	return &pvc{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: gibibyte}},
			StorageClassName: &class,
		},
	}
}

// submit creates a claim if its name is free.
func (s *sim) submit(c *cluster, claim *pvc) {
	if c.Claim(claim.Namespace, claim.Name) == nil {
		_, err := c.api.PersistentVolumeClaims(claim.Namespace).Create(s.ctx, claim, metav1.CreateOptions{})
		s.must(err)
	}
}

func (s *sim) createClaim(top *cluster, class string) {
	s.submit(top, newClaim(oneOf(s, namespaces...), oneOf(s, claimNames...), class))
}

// recreate replaces a claim before any syncer hears that it has gone.
func (s *sim) recreate(top *cluster, claim *pvc) {
	s.deleteClaim(top, claim)
	s.hurry(top)
	s.count("claim recreated")
	s.submit(top, newClaim(claim.Namespace, claim.Name, *claim.Spec.StorageClassName))
}

func (s *sim) resize(top *cluster, claim *pvc) {
	s.editClaim(top, claim, func(c *pvc) {
		size := c.Spec.Resources.Requests.Storage()
		size.Add(gibibyte)
		c.Spec.Resources.Requests[corev1.ResourceStorage] = *size
	})
}

func (s *sim) relabel(top *cluster, claim *pvc) {
	s.editClaim(top, claim, func(c *pvc) { metav1.SetMetaDataLabel(&c.ObjectMeta, "edited", fmt.Sprint(s.step)) })
}

func (s *sim) placeable(top *cluster, claim *pvc) bool {
	return alive(claim) && claim.Spec.VolumeName == "" && top.classOf(claim).mode == waits
}

// place is the upper scheduler choosing a node, or another one.
func (s *sim) place(top *cluster, claim *pvc) {
	if top.oldClaims != nil && s.chance(0.3) {
		s.fallBehind(top) // What a stale list says of a placement matters most.
	}
	node := oneOf(s, top.sites...).owner
	switch was := selectedNode(claim); {
	case was == "" && s.handedBack[claim.UID]:
		s.count("claim placed again")
	case was != "" && was != node:
		s.count("claim moved")
	}
	s.selectNode(top, claim, node)
	for _, sibling := range s.waiterOf(top, claim) {
		if s.placeable(top, sibling) && selectedNode(sibling) == "" && s.chance(0.9) {
			s.selectNode(top, sibling, node)
		}
	}
}

func (s *sim) selectNode(c *cluster, claim *pvc, node string) {
	s.editClaim(c, claim, func(c *pvc) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, volumehelper.AnnSelectedNode, node) })
}

func (s *sim) flipPolicy(c *cluster, volume *pv) {
	s.editVolume(c, volume, func(v *pv) {
		if v.Spec.PersistentVolumeReclaimPolicy = retain; retained(volume) {
			v.Spec.PersistentVolumeReclaimPolicy = discard
		}
	})
}

func leftBehind(_ *cluster, volume *pv) bool {
	return volume.Status.Phase == corev1.VolumeReleased && !terminating(volume)
}

// rescue is a user who has deleted a claim, and hopes that it is not too late for the disk.
func (s *sim) rescue(top *cluster, volume *pv) {
	s.editVolume(top, volume, func(v *pv) { v.Spec.PersistentVolumeReclaimPolicy = retain })
}

// rebind frees a volume, for a claim that names it or for whichever the binder chooses.
func (s *sim) rebind(top *cluster, volume *pv) {
	s.editVolume(top, volume, func(v *pv) { v.Spec.ClaimRef = nil })
	claim := newClaim(oneOf(s, namespaces...), oneOf(s, claimNames...), volume.Spec.StorageClassName)
	if ref := volume.Spec.ClaimRef; ref != nil && s.chance(0.5) {
		claim.Namespace, claim.Name = ref.Namespace, ref.Name
	}
	if s.chance(0.8) {
		claim.Spec.VolumeName = volume.Name
	}
	s.submit(top, claim)
}

// deletable leaves out a volume that is half bound, which the stock binder never finishes with once it is deleted.
func deletable(top *cluster, volume *pv) bool {
	claim := top.claimOf(volume)
	return !terminating(volume) && (claim == nil || claim.Spec.VolumeName != "" || volume.Status.Phase != corev1.VolumeBound)
}

func (s *sim) dropVolume(top *cluster, volume *pv) {
	if bound(top.claimOf(volume)) {
		s.count("volume deleted first")
	} else {
		s.disturbed[volume.Name] = true
	}
	s.deleteVolume(top, volume)
}
