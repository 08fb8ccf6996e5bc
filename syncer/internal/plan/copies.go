package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Awaited is an upper volume that has yet to be filled. It keeps its source for as long as it exists, in whatever phase: a
// restore of the upper cluster can make a wanted volume look Released, and one that is not wanted is soon deleted.
type Awaited struct {
	Volume string
	// LowerClaim need not exist.
	LowerClaim record.ClaimID
}

// String names both objects, for an Event.
func (a Awaited) String() string {
	return a.LowerClaim.ObjectName().String() + " (volume " + a.Volume + ")"
}

// syncCopies keeps the lower claim's list of the clones that still need it. Storing that list changes the claim's
// version, so a replica that has not seen a clone cannot delete its source.
func syncCopies(w *World) Decision {
	if w.Lower == nil || !w.mayProtect() || slices.Equal(w.Copies, w.Lower.Record.Copies) {
		return Decision{}
	}
	return send(w, RecordCopies, func(_ *pvc, stored *record.LowerClaim) { stored.Copies = w.Copies })
}

// hasCopies counts a recorded copy that the cache lacks, until a live read has taken it off the record.
func (w *World) hasCopies() bool {
	return w.Lower != nil && len(w.Copies)+len(w.Lower.Record.Copies) > 0
}

// firstCopy names a clone for an Event. Its upper volume may be all that is left of it.
func (w *World) firstCopy() string {
	if len(w.Awaiting) > 0 {
		return w.Awaiting[0].String()
	}
	if len(w.Copies) > 0 {
		return w.Copies[0].ObjectName().String()
	}
	return w.Lower.Record.Copies[0].ObjectName().String()
}

// awaitCopies is the wait that takes the place of deleting a source.
func awaitCopies(w *World) Decision {
	source, clone := w.Lower.ID().ObjectName(), w.firstCopy()
	if AwaitsFirstPod(w.Lower, w.LowerClass) {
		return Resting(Releasing).Warn(ReasonUnservable,
			"lower claim %s was given up before any pod had used it, so it has no disk to fill its clone %s from: delete the clone's upper claim, and its volume if that is retained", source, clone)
	}
	if record.Terminating(w.Lower) {
		return Resting(Releasing).Warn(ReasonDeletedBelow,
			"lower claim %s is being deleted, so it cannot fill its clone %s, and it has that clone's only data: bind a claim named %s to volume %s again. Deleting the clone gives up the data",
			source, clone, w.Lower.Record.UpperClaim.ObjectName(), w.Name)
	}
	return Resting(Releasing).Tell(ReasonWaiting,
		"lower claim %s stays until its clone %s is filled or gone: run a pod that uses the clone. If that is lost or has no claim, first bind a claim named %s to volume %s again, and the clone's volume in the same namespace. Deleting the clone gives up the data, once its volume is gone too",
		source, clone, w.Lower.Record.UpperClaim.ObjectName(), w.Name)
}

// keepForSource is the wait that takes the place of giving up a lower claim while AloneKeepsSource is set.
func keepForSource(w *World) Decision {
	const text = "lower claim %s stays until it is filled, because an upper cluster holds it without its source %s: restore the source claim and its volume, or the snapshot, in each one that has this volume. Deleting this volume gives up the data"
	if record.Terminating(w.Lower) {
		return Resting(Releasing).Warn(ReasonDeletedBelow, text, w.Lower.ID().ObjectName(), w.Record.Source)
	}
	return Resting(Releasing).Tell(ReasonWaiting, text, w.Lower.ID().ObjectName(), w.Record.Source)
}

// restoredUnfilled reports whether an unfilled volume may have been restored ahead of its claim. Only its lower claim shows
// that it is no holder. Without that it would pass for a released one, and take its source with it.
func (w *World) restoredUnfilled() bool {
	return w.RecordedSource() != "" && Unfilled(w.Lower.PersistentVolumeClaim, &w.Lower.Record) &&
		w.released() && !record.Keeps(w.Volume) && !record.Terminating(w.Volume) && !w.Holds()
}

// keptForClones reports whether the disk, which has no lower claim, is the source of unfilled clones.
func (w *World) keptForClones() bool {
	return len(w.Copies) > 0 && w.DiskRecord != nil && w.DiskRecord.ClonedClaim.Name != ""
}

// keptForAnotherName reports whether those are clones of a claim of another name than the present one.
func (w *World) keptForAnotherName() bool {
	return w.keptForClones() && w.DiskRecord.ClonedClaim.ObjectName() != record.IDOf(w.Claim).ObjectName()
}

// sourceUnheld reports whether the lower claim is an unfilled clone whose source could still go.
func (w *World) sourceUnheld() bool {
	return w.Lower.Spec.VolumeName == "" && CloneSourceOf(w.Claim) != "" && !w.Source.Held
}

// sourceGone reports whether the lower claim is a clone of a claim that will not fill it.
func (w *World) sourceGone() bool {
	return CloneSourceOf(w.Claim) != "" && (w.Source.Volume == "" || w.Source.GivenUp)
}

// AwaitsFirstPod reports whether a lower claim of a class has no disk, and gets none until a pod uses it.
func AwaitsFirstPod(claim *LowerClaim, class *storagev1.StorageClass) bool {
	return claim.Spec.VolumeName == "" && ClassWaits(class) && SelectedNode(claim.PersistentVolumeClaim) == ""
}

// Serves reports whether an upper volume, which may be nil, is still for a claim of the name that this one was made for.
func (c *LowerClaim) Serves(volume *pv) bool {
	if volume == nil || volume.Spec.ClaimRef == nil || volume.Status.Phase == corev1.VolumeReleased {
		return false
	}
	return volume.Spec.ClaimRef.Namespace == c.Record.UpperClaim.Namespace && volume.Spec.ClaimRef.Name == c.Record.UpperClaim.Name
}

// snapshotGone reports whether the lower claim is an unfilled restore that its snapshot's release might not wait for.
func (w *World) snapshotGone() bool {
	if !w.Source.Snapshot || w.Lower.Spec.VolumeName != "" || w.Claim.Spec.VolumeName != "" {
		return false
	}
	named := DataSourceOf(&w.Lower.Spec)
	return !w.Source.Held || named == nil || named.Name != w.Source.Lower.Name
}

// sourceForgotten reports whether the claim of an unfilled volume would not fill it with the data that it was made for.
func (w *World) sourceForgotten() bool {
	return w.Record.Source != "" && !w.Source.Pending && w.Source.Volume != w.Record.Source
}

// sourceReplaced is sourceForgotten for the very claim that the volume was made for, whose source now names other data.
func (w *World) sourceReplaced() bool {
	return w.sourceForgotten() && w.Record.UpperClaimUID == w.Claim.UID && DataSourceOf(&w.Claim.Spec) != nil
}

// SourceUnrecorded reports whether the lower claim has yet to be filled from a source that the upper volume does not
// record, as in format version 1.
func (w *World) SourceUnrecorded() bool {
	return w.Record.Source == "" && w.Record.LowerVolume.Name == "" && w.Lower != nil && DataSourceOf(&w.Lower.Spec) != nil &&
		(w.Lower.Spec.VolumeName == "" || w.boundUnfilled())
}

// RecordedSource returns the upper volume that this one was made as a clone of, while it is unfilled, or "".
func (w *World) RecordedSource() string {
	if w.Record == nil {
		return ""
	}
	return w.Record.Source
}
