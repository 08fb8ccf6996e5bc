package projection

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/plan"
	"github.com/tandem/tandem/syncer/internal/record"
)

// Covers reports whether a world is about a projection, existing or wanted.
func (p Projector) Covers(w *plan.World) bool {
	switch {
	case w.Damage != nil:
		return false
	case w.Lower != nil:
		return w.Lower.Record.Origin == record.OriginProjected
	case w.DiskRecord != nil:
		return w.DiskRecord.Projected
	}
	return w.ForPod && w.Record == nil && bound(w) && p.unreachable(w.Volume) == nil
}

// Usable reports whether a pod can be given the lower claim of a world that the Projector covers.
func (Projector) Usable(w *plan.World) bool {
	return w.DiskBound() && w.DiskRecord != nil && w.Listed() && !outdated(w) &&
		(!singleNode(w.Claim) || w.Claim.Annotations[record.AnnProjectedTo] == w.Owner)
}

// phase is where a projection is in its life.
type phase uint8

const (
	unprotected     phase = iota // The lower volume is ours, and somebody has changed its policy.
	volumeLeft                   // The lower volume is ours, and its claim has gone.
	leaving                      // The lower claim is being deleted.
	unwanted                     // The lower claim exists, and the upper claim does not need it.
	waitingForUpper              // The upper claim has lost its volume, or an informer is behind.
	wanted
	phaseCount
)

func phaseOf(w *plan.World) phase {
	switch {
	case w.DiskRecord != nil && !record.Retained(w.Disk) && !record.Terminating(w.Disk):
		return unprotected
	case w.Lower == nil && w.DiskRecord != nil:
		return volumeLeft
	case w.Lower != nil && record.Terminating(w.Lower):
		return leaving
	case w.Lower != nil && (w.Claim == nil || w.Claim.Spec.VolumeName != w.Name || givenToAnother(w) || bound(w) && (lockedOut(w) || outdated(w))):
		return unwanted
	case !bound(w):
		return waitingForUpper
	}
	return wanted
}

// Next is plan.Next for a world that the Projector covers.
func (p Projector) Next(w *plan.World) plan.Decision {
	var d plan.Decision
	switch phaseOf(w) {
	case unprotected:
		d = plan.Retain(w).In(plan.Projected) // The lower cluster must never delete what it only borrows.
	case volumeLeft:
		if d = plan.Resting(plan.Releasing); !record.Terminating(w.Disk) {
			d.Step, d.Volume = plan.DeleteProjection, w.Disk
		}
	case leaving:
		d = plan.Resting(plan.Releasing)
	case unwanted:
		d = planUnwanted(w)
	case waitingForUpper:
		d = plan.Resting(plan.Projected)
	default:
		d = p.planWanted(w)
	}
	return plan.Checked(w, plan.OrUpgrade(w, d, upgrade))
}

// upgrade gives a lower volume of format version 1 the present keys, and our provisioned-by.
func upgrade(w *plan.World) plan.Decision {
	if w.DiskRecord == nil || record.Terminating(w.Disk) || w.Disk.Annotations[volumehelper.AnnDynamicallyProvisioned] != "" && !w.DiskRecord.Old() {
		return plan.Decision{}
	}
	if w.Lower != nil && w.Lower.Record.Old() {
		return plan.Rewrite(w) // This keeps a replica of the earlier release from taking the volume for a stranger's.
	}
	return plan.PatchVolume(plan.RetainDisk, w.Disk, func(v *pv) {
		w.DiskRecord.Mark(&v.ObjectMeta, w.Owner)
		metav1.SetMetaDataAnnotation(&v.ObjectMeta, volumehelper.AnnDynamicallyProvisioned, record.Provisioner)
	})
}

func planUnwanted(w *plan.World) plan.Decision {
	switch {
	case w.Shared() && w.Listed():
		return plan.Leave(w)
	case w.Shared():
		return plan.Orphan(w)
	}
	return plan.Decision{Step: plan.DeleteProjectedClaim, Claim: w.Lower.PersistentVolumeClaim, State: plan.Releasing}
}

// planWanted takes the first step of making a projection that has yet to be taken.
func (p Projector) planWanted(w *plan.World) plan.Decision {
	pending := plan.Resting(plan.Pending)
	switch {
	case lockedOut(w):
		return plan.Resting(plan.NotOurs)
	case singleNode(w.Claim) && w.Claim.Annotations[record.AnnProjectedTo] == "":
		// The patch carries the claim's version, so of two lower clusters only one gets it.
		return plan.PatchClaim(plan.LockClaim, w.Claim, func(c *pvc) {
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, record.AnnProjectedTo, w.Owner)
		}).In(plan.Pending)
	case w.Disk != nil && w.DiskRecord == nil:
		return pending.Warn(plan.ReasonNameTaken, "lower volume %s already exists and is not owned by %q: find out whose it is, and have it renamed", w.Disk.Name, w.Owner)
	case w.Lower == nil:
		return plan.CreateLower(w, newProjectedClaim, false)
	case !w.Listed():
		return plan.Join(w).In(plan.Pending)
	case w.Disk == nil:
		if err := p.unreachable(w.Volume); err != nil {
			return pending.Warn(plan.ReasonUnservable, "%v", err)
		}
		return plan.Decision{Step: plan.CreateProjection, Volume: newProjectedVolume(w), State: plan.Pending}
	case !w.DiskBound():
		return plan.Reserve(w)
	}
	return plan.FirstOf(w, plan.Projected, plan.SyncMetadata)
}

// bound reports whether the upper claim and the upper volume name each other.
func bound(w *plan.World) bool {
	return w.Volume != nil && w.InUse() && w.Claim.Spec.VolumeName == w.Name
}

// givenToAnother reports whether the upper volume names a claim of another name, which needs a projection of its own.
func givenToAnother(w *plan.World) bool {
	if w.Volume == nil || w.Volume.Spec.ClaimRef == nil {
		return false
	}
	return w.Volume.Spec.ClaimRef.Namespace != w.Claim.Namespace || w.Volume.Spec.ClaimRef.Name != w.Claim.Name
}

// outdated reports whether the upper volume was made again under its name, for other storage.
func outdated(w *plan.World) bool {
	if w.Disk == nil || w.DiskRecord == nil {
		return false
	}
	above, below := record.DiskOf(w.Volume), record.DiskOf(w.Disk)
	return above.Driver != below.Driver || above.Handle != below.Handle ||
		w.Volume.Spec.CSI != nil && w.Disk.Spec.CSI != nil && !maps.Equal(w.Volume.Spec.CSI.VolumeAttributes, w.Disk.Spec.CSI.VolumeAttributes)
}

func newProjectedClaim(w *plan.World) (*pvc, plan.Decision) {
	return plan.LowerClaimWith(w, record.OriginProjected, corev1.PersistentVolumeClaimSpec{
		AccessModes:      slices.Clone(w.Claim.Spec.AccessModes),
		VolumeMode:       w.Volume.Spec.VolumeMode,
		StorageClassName: ptr.To(""),
		VolumeName:       record.ProjectedVolumeName(w.Owner, w.Name),
		Resources:        plan.Requesting(*w.Volume.Spec.Capacity.Storage()),
	}), plan.Decision{}
}

// newProjectedVolume leaves out the node affinity, which speaks of upper nodes. Without our provisioned-by, the lower
// driver would take a CSI volume for its own, and delete the storage if the policy ever said so.
func newProjectedVolume(w *plan.World) *pv {
	upper := w.Volume.Spec.DeepCopy()
	volume := &pv{
		ObjectMeta: metav1.ObjectMeta{Name: w.Lower.Spec.VolumeName, Annotations: map[string]string{volumehelper.AnnDynamicallyProvisioned: record.Provisioner}},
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
