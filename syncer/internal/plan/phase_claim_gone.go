package plan

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planClaimGone finishes a claim that was deleted while its disk was being made, as a provisioner does. The volume is made
// for that claim's UID, the binder releases it, and its policy decides about the disk.
func planClaimGone(w *World) Decision {
	stored := &w.Lower.Record
	switch {
	case !w.deletedWhileProvisioning():
		return orphan(w)
	case w.hasNoDisk():
		return withdraw(w)
	case !w.DiskBound():
		return orphan(w)
	case w.lowerHasSource() && !w.DiskMadeForClaim():
		return dropLowerClaim(w, true) // It is somebody else's, and gets no upper volume.
	}
	finished := *w
	finished.Claim = &pvc{
		ObjectMeta: metav1.ObjectMeta{Namespace: stored.UpperClaim.Namespace, Name: stored.UpperClaim.Name, UID: stored.UpperClaim.UID},
		Spec: corev1.PersistentVolumeClaimSpec{AccessModes: w.Lower.Spec.AccessModes, VolumeMode: w.Lower.Spec.VolumeMode,
			StorageClassName: stored.Class},
	}
	volume := newUpperVolume(&finished)
	if !w.DiskMadeForClaim() || w.DirectoryRetained {
		volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain // It had data before the claim came.
	}
	return Decision{Step: RecreateUpperVolume, Object: volume, State: Releasing}
}

// deletedWhileProvisioning reports whether the absence of the claim is all that a provisioner would need to know.
func (w *World) deletedWhileProvisioning() bool {
	stored := &w.Lower.Record
	// A record without a class comes from a release that reported such a claim as an orphan, and promised to keep it.
	if !stored.NeverHeld() || stored.Class == nil || w.Shared() {
		return false
	}
	clusterIsEmpty := w.UpperClass == nil && *stored.Class != ""
	offered := w.Lower.Annotations[record.AnnOffer] != ""
	// The restore may have undone the record of a holder, whose disk was retained since.
	mayHaveBeenHeld := w.Lower.CreationTimestamp.Time.Before(w.LowerRestored)
	return !clusterIsEmpty && !offered && !mayHaveBeenHeld && !w.wantedAbove()
}
