package syncer

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// objects is a set of the four objects that make up a served claim.
type objects uint8

const (
	theUpperClaim objects = 1 << iota
	theUpperVolume
	theLowerClaim
	theLowerVolume
)

// lowerClaim is a lower claim of ours.
type lowerClaim struct {
	*pvc
	record claimRecord
}

// stray is a further lower claim made for the same upper volume, with what withdrawing it depends on.
type stray struct {
	*lowerClaim
	class      *storagev1.StorageClass
	disk       *pv
	diskRecord *diskRecord
}

// world is everything that plan decides on. It is about one upper volume, which need not exist yet or any more: the
// volume's name is the one thing that lasts while claims come, go, and are restored under new UIDs.
type world struct {
	*Options
	name string
	now  time.Time
	memory

	// The UIDs of the two kube-system namespaces, which tell one cluster from another.
	upperCluster, lowerCluster types.UID

	// claim has the name that the volume or lower claim refers to. It may be a later claim of that name.
	claim  *pvc
	volume *pv
	record *volumeRecord // Set if volume is ours.
	lower  *lowerClaim
	// strays come from a second replica, a start from an old list, a restore below, or another lower cluster.
	strays []stray
	// disk has the name that the lower claim or the record refers to. It may be somebody else's by now.
	disk       *pv
	diskRecord *diskRecord // Set if disk has our mark for this volume.

	// live is the objects that were read from, or written to, their API server since the last write to any other.
	live objects
	// busy is set while we have deleted the upper volume, and do not know the version that this gave it.
	busy bool
	// damage is why a record of ours cannot be read.
	damage error

	// The rest is gathered only while there is a claim that lacks its volume or its lower claim.
	placement  placement
	affinity   *corev1.VolumeNodeAffinity
	upperClass *storagev1.StorageClass
	lowerClass *storagev1.StorageClass
	// staticMatch is set if the upper binder has an existing volume to give the claim.
	staticMatch bool
	progress    progress
	target      target
	source      source

	lowerScope  string
	orphanSince time.Time
	// orphanBrake is set while too large a share of the lower claims are orphans.
	orphanBrake bool
}

// progress is how the lower cluster is getting on with claims in general.
type progress struct {
	// last is when a claim last got its volume, and newest is the latest time at which any such claim began to wait.
	last, newest time.Time
}

// placement is where the upper scheduler wants a claim.
type placement uint8

const (
	unplaced placement = iota
	placedHere
	placedElsewhere
)

// target is where a new lower claim would go.
type target struct {
	name             cache.ObjectName
	namespaceMissing bool
	// spare is set if the usual name is taken.
	spare bool
	// occupant is the claim that has the name now, and occupantRecord is set if it is ours.
	occupant       *pvc
	occupantRecord *claimRecord
}

// source is the claim that a new claim is to be cloned from.
type source struct {
	lower cache.ObjectName // Set if it is in our lower cluster.
	// pending is set if it does not exist or is not bound yet.
	pending bool
}

func terminating(obj metav1.Object) bool { return obj.GetDeletionTimestamp() != nil }

// keeps treats Recycle like Retain: a stand-in cannot be scrubbed, and in doubt the data stays.
func keeps(volume *pv) bool {
	return volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete
}

func retained(volume *pv) bool {
	return volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

func classRetains(class *storagev1.StorageClass) bool {
	return class != nil && class.ReclaimPolicy != nil && *class.ReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

// classWaits takes a class that does not exist to bind at once, as the binder does.
func classWaits(class *storagev1.StorageClass) bool {
	return class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

func selectedNode(claim *pvc) string { return claim.Annotations[volumehelper.AnnSelectedNode] }

// serves reports whether a claim's class and namespace are among those we take on.
func (o *Options) serves(claim *pvc) bool {
	_, mapped := o.Classes[volumehelper.GetPersistentVolumeClaimClass(claim)]
	return mapped && volumehelper.PersistentVolumeClaimHasClass(claim) && o.ServeNamespace(claim.Namespace)
}

// otherCluster reports whether something was recorded in a cluster other than the present one.
func otherCluster(recorded, present types.UID) bool { return recorded != "" && recorded != present }

// wantedHere reports whether the claim, which has no volume, is to get one from this lower cluster.
func (w *world) wantedHere() bool {
	return w.placement == placedHere || w.placement == unplaced && (w.forPod || !classWaits(w.upperClass))
}

// inUse reports whether the upper volume is bound, or being bound, to a claim that exists.
func (w *world) inUse() bool {
	return w.claim != nil && idOf(w.claim).is(w.volume.Spec.ClaimRef) &&
		(w.claim.Spec.VolumeName == "" || w.claim.Spec.VolumeName == w.name)
}

// reserved reports whether the upper volume names one particular claim, existing or not.
func (w *world) reserved() bool {
	return w.volume.Spec.ClaimRef != nil && w.volume.Spec.ClaimRef.UID != ""
}

// released does not trust the phase alone, which lags behind an edit of the claimRef.
func (w *world) released() bool {
	phase := w.volume.Status.Phase
	return w.reserved() && !w.inUse() && (phase == corev1.VolumeReleased || phase == corev1.VolumeFailed)
}

// remadeAfter allows for a slow request, and for clocks that differ. Beyond it, a clock that is behind costs one more write.
const remadeAfter = 5 * time.Minute

// volumeRemade reports whether the upper volume is a later copy of the one that its record was written for.
func (w *world) volumeRemade() bool {
	return w.volume.CreationTimestamp.After(time.Unix(w.record.Created, 0).Add(remadeAfter))
}

// diskBound reports whether the lower claim and the disk name each other.
func (w *world) diskBound() bool {
	return w.lower != nil && w.disk != nil && w.lower.Spec.VolumeName == w.disk.Name && idOf(w.lower.pvc).is(w.disk.Spec.ClaimRef)
}

// diskReplaced reports whether the volume of the recorded name is not the recorded disk.
func (w *world) diskReplaced() bool {
	return w.record != nil && w.record.LowerVolume.Name != "" && !w.record.LowerVolume.is(w.disk)
}

// diskOurs reports whether the disk is bound to our lower claim, or has had no other claim since it last was.
func (w *world) diskOurs() bool {
	switch {
	case w.diskBound():
		return true
	case w.disk == nil || w.record == nil || w.diskReplaced():
		return false
	}
	ref, last := w.disk.Spec.ClaimRef, w.record.LowerClaim
	if last.is(ref) || w.diskRecord != nil && w.diskRecord.LowerClaim.is(ref) {
		return true
	}
	// Somebody has cleared the claimRef or its UID, so it no longer says who used the disk last. It is not ours if it
	// may have been scrubbed, was made again without our mark, has another's mark, or was seen with another claim.
	remade := w.record.LowerVolume.UID != w.disk.UID
	if !retained(w.disk) || w.diskRecord == nil && (remade || ownerOf(w.disk) != "") || w.volume.Annotations[annLost] != "" {
		return false
	}
	return ref == nil || ref.UID == "" && cache.NewObjectName(ref.Namespace, ref.Name) == last.name()
}

// retainIsOurs reports whether the disk has a note from us of the policy to go back to.
func (w *world) retainIsOurs() bool { return w.diskRecord != nil && w.diskRecord.FormerPolicy != "" }

// lowerRetains reports whether the lower cluster itself says Retain.
func (w *world) lowerRetains() bool { return w.diskOurs() && retained(w.disk) && !w.retainIsOurs() }

// patience doubles each time that the claim was handed back to the scheduler, so that a claim with nowhere else to go
// costs fewer and fewer requests.
func (w *world) patience() time.Duration { return w.Patience << min(w.handBacks, 6) }
