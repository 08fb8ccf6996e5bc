package plan

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planVolumeMissing makes an upper volume again that was removed by force, or left out of a restore.
func planVolumeMissing(w *World) Decision {
	if w.Lower == nil {
		return republishKeptDisk(w)
	}
	if w.rebindUnfinished() {
		return reserve(w)
	}
	// Of two lower claims, either may have the data.
	ambiguous := len(w.Strays) > 0
	// It may have lost the race for the volume, whose data is then in another lower cluster.
	mayHaveLost := w.Lower.Record.NeverHeld()
	if ambiguous || mayHaveLost || record.Terminating(w.Claim) {
		return orphan(w)
	}
	d := publishWhenReady(w)
	if !d.Step.Creates(TheUpperVolume) {
		return d
	}
	d.Step = RecreateUpperVolume
	return d.Tell(ReasonRecovered, "volume %s was missing, and is made again for lower claim %s", w.Name, w.Lower.ID().ObjectName())
}

// diskKeptForClaim reports whether the disk is on record as held for this very claim, which has no volume. A restore
// of etcd can bring a claim back from before it had one.
func (w *World) diskKeptForClaim() bool {
	claimWaits := w.Volume == nil && w.Claim != nil && !record.Terminating(w.Claim) && record.VolumeNameOf(w.Claim) == w.Name
	diskKept := w.diskMarked() && record.Retained(w.Disk) && !record.Terminating(w.Disk)
	return claimWaits && diskKept && w.DiskRecord.Holders.HeldFor(w.UpperCluster, w.Claim.UID)
}

// republishKeptDisk makes the upper volume again. rebind then makes the lower claim.
func republishKeptDisk(w *World) Decision {
	last := w.DiskRecord.LowerClaim
	claim := &pvc{ObjectMeta: metav1.ObjectMeta{Namespace: last.Namespace, Name: last.Name, UID: last.UID}}
	claim.Spec.VolumeName = w.Disk.Name
	disk := w.Disk.DeepCopy()
	disk.Spec.ClaimRef = last.Ref()
	return Decision{Step: RecreateUpperVolume, Object: newUpperVolume(withDisk(w, claim, disk)), State: Pending}.
		Tell(ReasonRecovered,
			"volume %s was missing, and is made again for lower volume %s, which was kept for this claim", w.Name, w.Disk.Name)
}

// rebindUnfinished reports whether the only lower claim was made for a kept disk, which still names the earlier one.
// Until the disk is reserved for it, the binder leaves it Pending.
func (w *World) rebindUnfinished() bool {
	namesEarlierClaim := w.DiskRecord != nil && w.DiskRecord.LowerClaim.Is(w.Disk.Spec.ClaimRef) && !w.DiskBound()
	kept := namesEarlierClaim && w.Disk.Status.Phase == corev1.VolumeReleased && record.Retained(w.Disk) && !record.Terminating(w.Disk)
	return kept && w.Lower.Record.Binding && !record.Terminating(w.Lower) && len(w.Strays) == 0
}
