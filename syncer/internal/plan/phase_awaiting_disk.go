package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planAwaitingDisk is for a volume that records no disk. An empty claim over a WaitForFirstConsumer lower class is Bound
// before its disk exists, so that the real pod places the disk.
func planAwaitingDisk(w *World) Decision {
	switch {
	case w.wrongLowerCluster():
		return warnOfWrongCluster(w)
	case w.diskArrived():
		return recordDisk(w)
	case !w.InUse():
		return awaitDiskWithoutClaim(w)
	case w.Lower == nil:
		return remakeLowerClaim(w)
	}
	return asHolderFirst(w, awaitDiskForClaim)
}

func recordDisk(w *World) Decision {
	if !w.InUse() {
		return firstOf(w, Releasing, syncDiskPolicy, syncVolume)
	}
	if w.Lower == nil && w.Record.Unprovisioned && !record.Retained(w.Disk) {
		return Retain(w).In(Pending) // The provisioner is about to delete it, and a pod may have written to it.
	}
	return firstOf(w, Pending, syncDiskPolicy, syncVolume)
}

func awaitDiskForClaim(w *World) Decision {
	deleted, disk := record.Terminating(w.Lower), w.Lower.Spec.VolumeName
	if deleted || !w.madeForThisName() {
		if d, due := beforeGivingUpLowerClaim(w); due {
			return d.In(Pending)
		}
	}
	switch {
	case deleted:
		return letDeletedClaimGo(w)
	case !w.madeForThisName():
		return freeDiskForNewClaim(w)
	case disk == "":
	case w.Disk == nil && w.Lower.Status.Phase != corev1.ClaimLost:
		return Resting(Pending) // The informer of volumes is behind that of claims.
	case w.Disk == nil:
		return lost(w, diskDeleted(disk))
	default:
		return lost(w, "lower volume "+disk+" has other data than this claim's")
	}
	state := BoundWithoutDisk
	if w.Claim.Status.Phase != corev1.ClaimBound {
		state = Pending
	}
	return firstOf(w, state, syncVolume, recordPod, syncMetadata, warnOfSharing, warnOfNoDisk)
}

// awaitDiskWithoutClaim keeps the lower claim for as long as the volume may be given to another claim.
func awaitDiskWithoutClaim(w *World) Decision {
	volumeDeleted := record.Terminating(w.Volume)
	lowerDeleted := w.Lower != nil && record.Terminating(w.Lower)
	unwanted := w.released() && !record.Keeps(w.Volume)
	proven := unwanted && w.IsHolder() && !w.Shared()
	if w.Lower != nil && !proven && (lowerDeleted || volumeDeleted && !unwanted) {
		if d, due := beforeGivingUpLowerClaim(w); due {
			return d.In(Releasing)
		}
	}
	switch {
	case unwanted, volumeDeleted && (w.released() || !w.reserved()):
		return release(w)
	case w.reserved() && !w.released():
		return firstOf(w, Releasing, syncDiskPolicy, syncVolume)
	case w.Lower != nil && w.becomesHolderWithoutClaim():
		return AddHolder(w).In(Retained)
	case lowerDeleted:
		return dropLowerClaim(w, true)
	case w.Lower != nil && !w.Record.WrongDisk, w.Record.Unprovisioned:
		return firstOf(w, Retained, syncVolume)
	case w.heldByStray():
		return lost(w, recordsAnEarlierClaim)
	}
	return keepSpare(w)
}

// beforeGivingUpLowerClaim waits for a disk that may have data, or else notes on the volume that there was none.
func beforeGivingUpLowerClaim(w *World) (_ Decision, due bool) {
	deleted := record.Terminating(w.Lower)
	if w.Lower.Spec.VolumeName != "" || deleted && !w.Lower.protected() || !w.mayProtect() {
		return Decision{}, false
	}
	// A restore of the lower etcd can undo the binding of a disk that a pod has written to. A CSI provisioner then finds
	// that disk again, even for a claim that is being deleted. The next syncer of a chain does not.
	if w.diskUnderWay() && (!deleted || w.Record.GivenToPod && !record.ForSyncers(w.LowerClass.Provisioner)) {
		return awaitDiskToKeep(w), true
	}
	if w.Record.Unprovisioned {
		return Decision{}, false
	}
	return EditRecord(w, RecordDiskFate, func(stored *record.UpperVolume) { stored.Unprovisioned = true }), true
}

const recordsAnEarlierClaim = "it records an earlier lower claim than the one that was last made for it, as after a restore of etcd"

// heldByStray reports whether the volume is the holder of another lower claim than the recorded one, which may have the disk.
func (w *World) heldByStray() bool {
	return slices.ContainsFunc(w.Strays, func(s Stray) bool { return !record.Terminating(s) && s.Record.Holders.Has(w.asHolder()) })
}

// remakeLowerClaim gives the volume a new, empty lower claim, but only if the last one is known to have had no data.
func remakeLowerClaim(w *World) Decision {
	switch last := w.Record.LowerClaim; {
	case w.heldByStray():
		return lost(w, recordsAnEarlierClaim)
	case !w.Record.Unprovisioned:
		return lost(w, "lower claim "+last.ObjectName().String()+" was deleted, and its disk was not kept")
	case w.Record.GivenToPod:
		return lost(w, "its lower claim went with no disk, after a pod was sent to it (it had no data, unless a restore of the lower "+
			"etcd undid volume "+record.ProvisionedName(last)+")")
	}
	if w.Record.Source == "" && record.ProvisionedName(record.IDOf(w.Claim)) != w.Name {
		// A claim that is bound to an existing volume gets what that has, whatever its data source.
		plain := *w
		plain.Claim = w.Claim.DeepCopy()
		plain.Claim.Spec.DataSource, plain.Claim.Spec.DataSourceRef, w = nil, nil, &plain
	}
	return createLowerAgain(w, newLowerClaim)
}

// recordPod says upstairs that a pod is about to have the disk made. PreparePod waits for that.
func recordPod(w *World) Decision {
	if !w.ForPod || w.Record.Unprovisioned || w.lowerHasSource() {
		return Decision{}
	}
	return EditRecord(w, UpdateUpperVolume, func(stored *record.UpperVolume) { stored.GivenToPod = true })
}

func warnOfNoDisk(w *World) Decision {
	if w.Pod.Failure != "" {
		return Decision{}.Warn(ReasonPlaceholder, "%s", w.Pod.Failure)
	}
	if !w.diskOverdue() {
		return Decision{}
	}
	if left := w.timeLeft(w.Waits.Usual); left > 0 {
		return Decision{}.After(left)
	}
	return Decision{}.Warn(ReasonNoDisk,
		"this claim is Bound, but lower claim %s has no disk yet: see the Events of its pod in the lower cluster, which may be full",
		w.Lower.ID().ObjectName())
}
