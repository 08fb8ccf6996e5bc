package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// A projection lets pods in the lower cluster use an upper volume that is network storage, and not ours. It is a lower claim,
// and a lower volume with the same source. The storage is only borrowed: the lower volume is always Retain, and deleting it or
// its claim destroys nothing. A claim for one node is projected into one lower cluster at a time.

func planProjection(w *World) Decision {
	switch {
	case w.DiskRecord != nil && !record.Retained(w.Disk) && !record.Terminating(w.Disk):
		return Retain(w).In(Projected) // The lower cluster must never delete what it only borrows.
	case w.Lower == nil && w.DiskRecord != nil && !record.Terminating(w.Disk):
		return Decision{Step: DeleteProjection, Object: w.Disk, State: Releasing}
	case w.Lower == nil && w.DiskRecord != nil, w.lowerDeleted():
		return Resting(Releasing)
	case w.Lower != nil && w.projectionUnwanted():
		return endProjection(w)
	case !w.boundAbove():
		return Resting(Projected) // The upper claim has lost its volume, or an informer is behind.
	}
	return project(w)
}

func (w *World) projectionUnwanted() bool {
	if w.Claim == nil || w.Claim.Spec.VolumeName != w.Name {
		return true
	}
	// A claim of another name needs a projection of its own.
	givenToAnother := w.Volume != nil && w.Volume.Spec.ClaimRef != nil &&
		record.NameIn(w.Volume.Spec.ClaimRef) != cache.MetaObjectToName(w.Claim)
	return givenToAnother || w.boundAbove() && (w.lockedOut() || w.projectionOutdated())
}

func endProjection(w *World) Decision {
	switch {
	case w.Shared() && w.Listed():
		return leave(w)
	case w.Shared():
		return orphan(w)
	}
	return Decision{Step: DeleteProjectedClaim, Object: w.Lower.PersistentVolumeClaim, State: Releasing}
}

// project takes the first step of making a projection that has yet to be taken.
func project(w *World) Decision {
	switch {
	case w.lockedOut():
		return Resting(NotOurs)
	case singleNode(w.Claim) && w.Claim.Annotations[record.AnnProjectedTo] == "":
		// The patch carries the claim's version, so of two lower clusters only one gets it.
		lock := func(c *pvc) { metav1.SetMetaDataAnnotation(&c.ObjectMeta, record.AnnProjectedTo, w.Owner) }
		return Edit(LockClaim, w.Claim, lock).In(Pending)
	case w.Disk != nil && w.DiskRecord == nil:
		return Resting(Pending).Warn(ReasonNameTaken,
			"lower volume %s already exists and is not owned by %q: find out whose it is, and have it renamed", w.Disk.Name, w.Owner)
	case w.Lower == nil:
		return createLower(w, newProjectedClaim, false)
	case !w.Listed():
		return setHolders(w, RecordHolder, RecordDiskHolder, w.Holders().With(record.Holder{Cluster: w.UpperCluster})).In(Pending)
	case w.Disk == nil && w.unreachable() != nil:
		return Resting(Pending).Warn(ReasonUnservable, "%v", w.unreachable())
	case w.Disk == nil:
		return Decision{Step: CreateProjection, Object: newProjectedVolume(w), State: Pending}
	case !w.DiskBound():
		return reserve(w)
	}
	return firstOf(w, Projected, syncMetadata)
}

func newProjectedClaim(w *World) (*pvc, Decision) {
	return lowerClaimWith(w, record.OriginProjected, corev1.PersistentVolumeClaimSpec{
		AccessModes:      slices.Clone(w.Claim.Spec.AccessModes),
		VolumeMode:       w.Volume.Spec.VolumeMode,
		StorageClassName: ptr.To(""),
		VolumeName:       record.ProjectedVolumeName(w.Owner, w.Name),
		Resources:        Requesting(*w.Volume.Spec.Capacity.Storage()),
	}), Decision{}
}

// newProjectedVolume leaves out the node affinity, which speaks of upper nodes. Without our provisioned-by, the lower
// driver would take a CSI volume for its own, and delete the storage if the policy ever said so.
func newProjectedVolume(w *World) *pv {
	upper := w.Volume.Spec.DeepCopy()
	volume := &pv{
		ObjectMeta: metav1.ObjectMeta{Name: w.Lower.Spec.VolumeName,
			Annotations: map[string]string{volumehelper.AnnDynamicallyProvisioned: record.Provisioner}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource:        upper.PersistentVolumeSource,
			Capacity:                      upper.Capacity,
			AccessModes:                   upper.AccessModes,
			VolumeMode:                    upper.VolumeMode,
			MountOptions:                  upper.MountOptions,
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
			ClaimRef:                      w.Lower.ID().Ref(),
		},
	}
	record.Disk{UpperVolume: w.Name, LowerClaim: w.Lower.ID(), Projected: true}.Mark(&volume.ObjectMeta, w.Owner)
	return volume
}
