package plan

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planServing keeps the four objects in step while the upper volume has a claim.
func planServing(w *World) Decision { return asHolderFirst(w, serve) }

func serve(w *World) Decision {
	switch lower := w.Lower; {
	case lower.Spec.VolumeName == "" && w.diskOurs() && lower.ID().Is(w.Disk.Spec.ClaimRef):
		return Resting(Pending) // The binder is about to bind the two again, after a restore.
	case lower.Spec.VolumeName == "":
		return lost(w, "lower volume "+w.Record.LowerVolume.Name+" is gone, and its claim is Pending again")
	case w.Disk == nil:
		return lost(w, diskDeleted(lower.Spec.VolumeName))
	case w.diskReplaced() || !w.diskOurs():
		return lost(w, "lower volume "+w.Disk.Name+" is now another disk, or another claim's")
	case !w.DiskBound() && w.mayProtect():
		return reserve(w)
	}
	s := Bound
	if w.Claim.Status.Phase != corev1.ClaimBound || w.Lower.Record.Binding {
		s = Pending
	}
	return firstOf(w, s, syncDiskPolicy, syncVolume, syncMetadata, syncRequest, syncAttributeClass, syncStatus, warnOfDeletion,
		warnOfSharing)
}

func warnOfDeletion(w *World) Decision {
	if !w.DiskBound() || !record.Terminating(w.Disk) {
		return Decision{}
	}
	return Decision{}.Warn(ReasonDeletedBelow,
		"lower volume %s is being deleted, and will go when this claim does: copy the data off it", w.Disk.Name)
}
