package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planUnpublished makes the upper volume for a claim that waits for it.
func planUnpublished(w *World) Decision {
	if record.Terminating(w.Claim) {
		return Resting(Pending)
	}
	if w.StaticMatch {
		// Of two volumes that name a claim the binder takes either, and releases the other.
		return Resting(Pending).After(w.Patience)
	}
	return publishWhenReady(w)
}

// planVolumeMissing makes an upper volume again that was removed by force, or left out of a restore.
func planVolumeMissing(w *World) Decision {
	if w.rebindUnfinished() {
		return Reserve(w)
	}
	if len(w.Strays) > 0 || record.Terminating(w.Claim) {
		return Orphan(w) // Of two lower claims, either may have the data.
	}
	if w.Lower.Record.NeverHeld() {
		return Orphan(w) // It may have lost the race for the volume, whose data is then in another lower cluster.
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
	if w.Volume != nil || w.Claim == nil || record.Terminating(w.Claim) || record.VolumeNameOf(w.Claim) != w.Name || w.DiskRecord == nil {
		return false
	}
	return w.DiskRecord.Holders.HeldFor(w.UpperCluster, w.Claim.UID) && w.diskMarked() && record.Retained(w.Disk) && !record.Terminating(w.Disk)
}

// planOnlyDiskLeft makes the upper volume again. planRebind then makes the lower claim.
func planOnlyDiskLeft(w *World) Decision {
	last := w.DiskRecord.LowerClaim
	claim := &pvc{ObjectMeta: metav1.ObjectMeta{Namespace: last.Namespace, Name: last.Name, UID: last.UID}}
	claim.Spec.VolumeName = w.Disk.Name
	disk := w.Disk.DeepCopy()
	disk.Spec.ClaimRef = last.Ref()
	return Decision{Step: RecreateUpperVolume, Volume: newUpperVolume(withDisk(w, claim, disk)), State: Pending}.
		Tell(ReasonRecovered, "volume %s was missing, and is made again for lower volume %s, which was kept for this claim", w.Name, w.Disk.Name)
}

// publishWhenReady makes the upper volume once the lower claim is fit for it, is ready, and cannot lose its source.
func publishWhenReady(w *World) Decision {
	lower := w.Lower.ID().ObjectName()
	if why := unfit(w); why != "" {
		return cannotServe(w, Resting(Pending).Warn(ReasonUnservable,
			"lower claim %s %s: look for an admission webhook or a missing feature in the lower cluster", lower, why))
	}
	if w.Claim.Spec.VolumeName == "" && !w.Holders().NameAVolume() && w.boundUnfilled() {
		return cannotServe(w, Resting(Pending).Warn(ReasonUnservable,
			"lower claim %s was not filled from its data source, because it got the free lower volume %s: create this claim again, with a class that has no free volumes below", lower, w.Disk.Name))
	}
	if w.sourceGone() && w.hasNoDisk() && w.Claim.Spec.VolumeName == "" {
		return withdraw(w) // The next lower claim is for whichever upper claim has the source's name by then.
	}
	if !w.readyToPublish() {
		return awaitReadiness(w)
	}
	if w.sourceUnheld() {
		return waiting(w, "waiting for lower claim %s, which this one clones, to be kept for it: if that has gone, create this claim again", w.Source.Lower)
	}
	if w.snapshotGone() {
		return waiting(w, "the snapshot that lower claim %s is to be filled from is not ready, is being deleted, or was replaced: if that lasts, create this claim again", lower)
	}
	return publish(w)
}

// readyToPublish reports whether the disks of the claim's pod exist, or the upper volume cannot wait for them. Without a
// placeholder, a disk may wait for a pod that upstairs waits for the volume. A pod that is on its way down needs the
// volume too, as the lock on the claim.
func (w *World) readyToPublish() bool {
	return !w.lowerAwaitsMatch() &&
		(w.ForPod || w.lowerAwaitsPod() && w.Group == Ungrouped || w.DiskBound() && w.Group != Split && w.Group != Gathering)
}

func (w *World) lowerAwaitsPod() bool {
	return w.Lower.Spec.VolumeName == "" && ClassWaits(w.LowerClass)
}

func (w *World) lowerAwaitsMatch() bool {
	return w.Lower.Spec.VolumeName == "" && w.Lower.Spec.Selector != nil && !w.LowerMatch
}

// awaitReadiness gives the first reason that holds, and hands the claim back in time if waiting may not help.
func awaitReadiness(w *World) Decision {
	lower := w.Lower.ID().ObjectName()
	switch {
	case w.lowerAwaitsMatch():
		return cannotServeForLong(w, waiting(w, "waiting for a lower volume that matches the selector of lower claim %s: create one", lower))
	case w.Group == Split:
		return cannotServeForLong(w, waiting(w, "waiting for the other new claims of its pod to choose the lower cluster of %q too", w.Owner))
	case w.Group == NoPod && w.lowerAwaitsPod():
		return cannotServeForLong(w, waiting(w, "waiting for a pod that uses this claim, because the class of lower claim %s waits for one", lower))
	case w.DiskBound():
		return waiting(w, "waiting for the other disks of its pod: see the Events of the pod's other claims")
	case w.Failing && w.Lower.Spec.VolumeName == "":
		return cannotServeForLong(w, Resting(Pending)) // The lower cluster's own warning has said why.
	}
	d := waiting(w, "waiting for lower claim %s to be bound: see its Events in the lower cluster", lower)
	if w.Now.Sub(w.Progress.Last) < w.Patience && w.Progress.Newest.Sub(w.Since) < w.Patience {
		// It waits its turn in a backlog that is moving. An Event for each such claim would only slow that down.
		d.Notice = Notice{}
	}
	return d
}

// publish makes the upper volume. The process that made the lower claim withdraws it, with its disk, if it knows of
// no upper volume. So any other process says first that there may be one. That write also makes an earlier delete of
// our own fail, should it still be on its way.
func publish(w *World) Decision {
	maker := w.Made == w.Lower.UID && !w.Withdrew
	switch unpublished := w.Lower.Record.Unpublished(); {
	case unpublished && !maker:
		return send(w, Announce, func(_ *pvc, stored *record.LowerClaim) { stored.Announced = true }).In(Pending)
	case unpublished && !w.Attempted && !w.SawPublished:
		return Decision{Step: CreateUpperVolume, Volume: newUpperVolume(w), State: Pending}
	}
	return Decision{Step: RecreateUpperVolume, Volume: newUpperVolume(w), State: Pending}
}

// unfit says how the lower claim, as the lower cluster admitted it, falls short of the upper one.
func unfit(w *World) string {
	upper, lower := &w.Claim.Spec, &w.Lower.Spec
	switch {
	case upper.VolumeName != "":
		return ""
	case DataSourceOf(upper) != nil && DataSourceOf(lower) == nil:
		return "lost its data source"
	case record.AttributeClassOf(upper) != "" && record.AttributeClassOf(lower) == "":
		return "lost its attribute class"
	case ptr.Deref(upper.VolumeMode, corev1.PersistentVolumeFilesystem) != ptr.Deref(lower.VolumeMode, corev1.PersistentVolumeFilesystem):
		return "has another volume mode"
	case w.DiskBound() && w.Disk.Spec.Capacity.Storage().Cmp(*upper.Resources.Requests.Storage()) < 0:
		return fmt.Sprintf("got %s, which is less than was asked for", w.Disk.Spec.Capacity.Storage())
	}
	return ""
}
