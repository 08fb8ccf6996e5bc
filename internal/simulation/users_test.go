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
		{12, func() { s.createClaim(oneOf(s, s.classes...).name) }},
		{8, s.onClaim(alive, s.dropClaim)},
		{12, s.onClaim(func(c *pvc) bool { return s.placeable(c) && selectedNode(c) == "" }, s.place)},
		{16, s.onClaim(s.schedulable, s.schedulePod)},
		{16, s.runPods},
		{4, func() { withOne(s, s.pods, nil, s.stopPod) }},
		{8, func() { s.sleep(oneOf(s, 100*time.Millisecond, time.Second, 3*time.Second, 20*time.Second)) }},
	}
}

func (s *sim) rareActions() []action {
	return append(s.strangers(),
		action{3, s.onClaim(bound, s.resize)},
		action{2, s.onClaim(alive, s.relabel)},
		action{3, s.onClaim(alive, s.recreate)},
		action{5, s.onClaim(s.placeable, s.place)},
		action{8, s.onVolume(nil, func(v *pv) { s.flipPolicy(s.upper, v) })},
		action{3, s.onVolume(released, s.rescue)},
		action{8, s.onVolume(released, s.rebind)},
		action{2, s.onVolume(s.deletable, s.deleteVolume)},
	)
}

func (s *sim) onClaim(fits func(*pvc) bool, f func(*pvc)) func() {
	return func() { withOne(s, s.upper.Claims(), fits, f) }
}

func (s *sim) onVolume(fits func(*pv) bool, f func(*pv)) func() {
	return func() { withOne(s, s.upper.Volumes(), fits, f) }
}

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

func (s *sim) createClaim(class string) {
	s.submit(s.upper, newClaim(oneOf(s, namespaces...), oneOf(s, claimNames...), class))
}

func (s *sim) dropClaim(claim *pvc) { s.deleteClaim(s.upper, claim) }

// recreate replaces a claim before any syncer hears that it has gone.
func (s *sim) recreate(claim *pvc) {
	s.dropClaim(claim)
	s.hurry(s.upper)
	s.count("claim recreated")
	s.submit(s.upper, newClaim(claim.Namespace, claim.Name, *claim.Spec.StorageClassName))
}

func (s *sim) resize(claim *pvc) {
	s.editClaim(s.upper, claim, func(c *pvc) {
		size := c.Spec.Resources.Requests.Storage()
		size.Add(gibibyte)
		c.Spec.Resources.Requests[corev1.ResourceStorage] = *size
	})
}

func (s *sim) relabel(claim *pvc) {
	s.editClaim(s.upper, claim, func(c *pvc) { metav1.SetMetaDataLabel(&c.ObjectMeta, "edited", fmt.Sprint(s.step)) })
}

func (s *sim) placeable(claim *pvc) bool {
	return alive(claim) && claim.Spec.VolumeName == "" && s.classOf(claim).mode == waits
}

// place is the upper scheduler choosing a node, or another one.
func (s *sim) place(claim *pvc) {
	if !s.calm && s.upper.oldClaims != nil && s.chance(0.3) {
		s.fallBehind(s.upper) // What a stale list says of a placement matters most.
	}
	node := oneOf(s, s.sites...).owner
	switch was := selectedNode(claim); {
	case was == "" && s.handedBack[claim.UID]:
		s.count("claim placed again")
	case was != "" && was != node:
		s.count("claim moved")
	}
	s.editClaim(s.upper, claim, func(c *pvc) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, volumehelper.AnnSelectedNode, node) })
}

func (s *sim) flipPolicy(c *cluster, volume *pv) {
	s.editVolume(c, volume, func(v *pv) {
		if v.Spec.PersistentVolumeReclaimPolicy = retain; retained(volume) {
			v.Spec.PersistentVolumeReclaimPolicy = discard
		}
	})
}

func released(volume *pv) bool {
	return volume.Status.Phase == corev1.VolumeReleased && !terminating(volume)
}

// rescue is a user who has deleted a claim, and hopes that it is not too late for the disk.
func (s *sim) rescue(volume *pv) {
	s.editVolume(s.upper, volume, func(v *pv) { v.Spec.PersistentVolumeReclaimPolicy = retain })
}

// rebind frees a volume, for a claim that names it or for whichever the binder chooses.
func (s *sim) rebind(volume *pv) {
	s.editVolume(s.upper, volume, func(v *pv) { v.Spec.ClaimRef = nil })
	claim := newClaim(oneOf(s, namespaces...), oneOf(s, claimNames...), volume.Spec.StorageClassName)
	if ref := volume.Spec.ClaimRef; ref != nil && s.chance(0.5) {
		claim.Namespace, claim.Name = ref.Namespace, ref.Name
	}
	if s.chance(0.8) {
		claim.Spec.VolumeName = volume.Name
	}
	s.submit(s.upper, claim)
}

// deletable leaves out two volumes whose claims are not bound yet. Nothing upstairs protects one that a pod was given
// already, and the stock binder never finishes with one that is deleted when it is half bound.
func (s *sim) deletable(volume *pv) bool {
	claim := s.upper.claimOf(volume)
	return !terminating(volume) && (claim == nil || claim.Spec.VolumeName != "" || !s.hadPod[claim.UID] && volume.Status.Phase != corev1.VolumeBound)
}

func (s *sim) deleteVolume(volume *pv) {
	if bound(s.upper.claimOf(volume)) {
		s.count("volume deleted first")
	}
	s.must(s.upper.api.PersistentVolumes().Delete(s.ctx, volume.Name, metav1.DeleteOptions{}))
}
