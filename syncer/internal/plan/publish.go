package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// publishWhenReady makes the upper volume once the lower claim has its disk, or may go without one.
func publishWhenReady(w *World) Decision {
	lower := w.Lower.ID().ObjectName()
	if why := unfit(w); why != "" {
		return cannotServe(w, Resting(Pending).Warn(ReasonUnservable,
			"lower claim %s %s: look for an admission webhook or a missing feature in the lower cluster", lower, why))
	}
	// No finalizer keeps a source in the middle of a chain. The next syncer's copy may be under way, and be the only one.
	// If it is not, that syncer withdraws its own claim.
	copyMayFinish := w.LowerClass != nil && record.ForSyncers(w.LowerClass.Provisioner)
	sourceLost := w.Source.State == Gone && !copyMayFinish || w.Source.State == Replaced
	switch {
	case w.gotOtherData():
		return Resting(Pending).Warn(ReasonUnservable,
			"lower claim %s got lower volume %s, which may have other data than its source: create this claim again, "+
				"with a class that has no free volumes below. That volume is kept", lower, w.Disk.Name)
	case sourceLost && w.hasNoDisk():
		return withdrawAfterALook(w) // The next lower claim is for whatever has the source's name upstairs by then.
	case w.DiskBound() && w.Source.State != Unseen, w.mayGoWithoutDisk():
		return publish(w)
	}
	return awaitDisk(w)
}

// gotOtherData reports whether a new lower claim with a data source is bound to a disk that was not filled from it. The
// binder and the scheduler prefer any volume that fits, and a provisioner copies whatever has the source's name.
func (w *World) gotOtherData() bool {
	if !w.DiskBound() || !w.lowerHasSource() || !w.Lower.Record.NeverHeld() {
		return false
	}
	// A claim that may get a retained directory is not withdrawn with its source, so anybody may have had that name since.
	return !w.DiskMadeForClaim() || w.Source.State == Replaced || w.Source.State == Gone && w.DirectoryRetained
}

// mayGoWithoutDisk reports whether an empty claim is Bound before its disk exists. The disk would wait for a lower pod, and
// the upper pod for the volume. A pod that is on its way down needs the volume too, as the lock on the claim.
func (w *World) mayGoWithoutDisk() bool {
	if w.lowerHasSource() || w.lowerAwaitsMatch() {
		return false
	}
	wasBound := w.Holders().NameAVolume()
	return w.ForPod || w.lowerAwaitsPod() && (wasBound || !w.EmptyClaimsWait && w.Pod.Wait == "")
}

// awaitDisk gives the first reason that holds, and hands the claim back in time if waiting may not help.
func awaitDisk(w *World) Decision {
	lower := w.Lower.ID().ObjectName()
	placeholderFails := w.Pod.Failure != "" && w.timeLeft(w.Waits.Usual) <= 0
	switch {
	case w.Source.AwaitsPod && placeholderFails:
		return Resting(Pending).Warn(ReasonPlaceholder, "%s", w.Pod.Failure)
	case w.Source.AwaitsPod: // Until then the provisioner can only fail.
		return waiting(w, "waiting for lower claim %s, which this one clones, to get its disk for its pod or for a placeholder",
			cache.MetaObjectToName(w.Source.Claim))
	case w.lowerAwaitsMatch():
		return cannotServeForLong(w,
			waiting(w, "waiting for a lower volume that matches the selector of lower claim %s: create one", lower))
	case w.Failing:
		return cannotServeForLong(w, Resting(Pending)) // The lower cluster's own warning has said why.
	case w.diskUnderWay():
	case placeholderFails:
		return cannotServeForLong(w, Resting(Pending).Warn(ReasonPlaceholder, "%s", w.Pod.Failure))
	case w.Pod.Wait != "":
		return awaitSiblings(w)
	case w.lowerAwaitsPod():
		return waiting(w,
			"waiting for a placeholder to be scheduled for lower claim %s. An empty claim gets one only once a pod uses it", lower)
	}
	d := waiting(w, "waiting for lower claim %s to be bound: see its Events in the lower cluster", lower)
	if w.waitsItsTurn() {
		d.Notice = Notice{} // An Event for each claim of a backlog would only slow that down.
	}
	return d
}

// waitsItsTurn reports whether claims are getting their disks, and none that came much later has been served first.
func (w *World) waitsItsTurn() bool {
	moving := w.Now.Sub(w.Progress.Last) < w.Waits.Usual
	overtaken := w.Progress.Newest.Sub(w.Since) >= w.Waits.Usual
	// The time that a claim spent in our own queue, before it had a lower claim, says nothing of the lower cluster.
	justAsked := w.Now.Sub(w.Lower.CreationTimestamp.Time) < w.Waits.Usual
	return moving && (!overtaken || justAsked)
}

// publish makes the upper volume.
func publish(w *World) Decision {
	step := CreateUpperVolume
	if !w.Lower.Record.NeverHeld() || w.SawPublished {
		step = RecreateUpperVolume
	} else if w.lowerHasSource() {
		step = CreateFilledVolume
	}
	return Decision{Step: step, Object: newUpperVolume(w), State: Pending}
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
