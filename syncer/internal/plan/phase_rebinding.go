package plan

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planRebinding replaces the lower claim of a volume in use, and keeps its disk.
func planRebinding(w *World) Decision {
	switch {
	case w.Lower == nil:
		return rebind(w)
	case record.Terminating(w.Lower):
		return asHolderFirst(w, letDeletedClaimGo)
	}
	return asHolderFirst(w, freeDiskForNewClaim)
}

// rebind gives the claim its disk back after the lower claim has gone.
func rebind(w *World) Decision {
	last := w.Record.LowerClaim.ObjectName()
	switch present := w.diskOurs() && !record.Terminating(w.Disk); {
	case w.wrongLowerCluster():
		return warnOfWrongCluster(w)
	case present && !record.Retained(w.Disk) && record.Keeps(w.Volume):
		return Retain(w).In(Pending)
	case !present || !record.Retained(w.Disk):
		return lost(w, "lower claim "+last.String()+" was deleted, and its disk was not kept")
	case w.Disk.Status.Phase == corev1.VolumeBound:
		// The binder has yet to see the claim go, or we have yet to see it come.
		return waiting(w,
			"lower volume %s is still bound to %s, which is gone: check that the lower controller manager runs", w.Disk.Name, last)
	}
	return createLowerAgain(w, newReboundClaim)
}
