package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planBinding helps where the upper binder will not bind the volume to its claim.
func planBinding(w *World) Decision {
	if w.InUse() {
		return letUnboundVolumeGo(w)
	}
	return protected(w, repairClaimRef)
}

// deletedUnbound reports whether a volume in use was deleted before the binder had bound it.
func (w *World) deletedUnbound() bool {
	unbound := w.Claim.Spec.VolumeName == "" && w.Volume.Status.Phase != corev1.VolumeBound
	return unbound && record.Terminating(w.Volume) && slices.Contains(w.Volume.Finalizers, record.VolumeFinalizer)
}

// letUnboundVolumeGo lets a volume go that the binder passes over, so that the same lower claim is published again.
func letUnboundVolumeGo(w *World) Decision {
	if d := syncDiskPolicy(w); d.Step != NoStep {
		return d.In(Pending)
	}
	if w.diskOurs() && w.mayProtect() && record.Retained(w.Disk) && !w.diskMarked() {
		return Retain(w).In(Pending) // Should the lower claim go too, only the mark leads to the disk.
	}
	return setVolumeFinalizer(w, UnprotectUpperVolume).In(Pending)
}

// claimRestored reports whether the claim and the volume name each other but for the UID. Once the lower claim has
// been given up, binding the volume again is for an administrator to allow, as with any released volume.
func claimRestored(w *World) bool {
	if w.Claim == nil || w.Claim.Spec.VolumeName != w.Name || record.Terminating(w.Volume) {
		return false
	}
	if !w.reserved() {
		// The binder fills in a missing UID itself, but not for a claim that says it is bound already.
		return w.Claim.Annotations[volumehelper.AnnBindCompleted] != ""
	}
	if w.Lower == nil {
		// That gives the claim no disk. It is then reported lost, and can be offered the stray.
		return !w.diskOurs() && w.strayServesName()
	}
	return !record.Terminating(w.Lower) && w.madeForThisName()
}

// strayServesName reports whether another lower claim of this volume has served an upper claim of the present one's name.
func (w *World) strayServesName() bool {
	return slices.ContainsFunc(w.Strays, func(s Stray) bool {
		sameName := s.Record.UpperClaim.ObjectName() == record.IDOf(w.Claim).ObjectName()
		return sameName && !record.Terminating(s) && s.Record.Holders.NameAVolume()
	})
}

// repairClaimRef gives the volume its claim's new UID. Left alone, the binder calls the claim Lost.
func repairClaimRef(w *World) Decision {
	return Edit(RepairClaimRef, w.Volume, func(v *pv) { v.Spec.ClaimRef = record.IDOf(w.Claim).Ref() }).In(Pending)
}
