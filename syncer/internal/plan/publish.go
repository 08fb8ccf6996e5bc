package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planUnpublished makes the upper volume for a claim that waits for it.
func planUnpublished(w *World) Decision {
	if record.Terminating(w.Claim) {
		return Resting(Pending)
	}
	d := publishWhenReady(w)
	if d.Step == CreateUpperVolume && (w.Withdrew || w.SawPublished) {
		d.Step = RecreateUpperVolume
	}
	return d
}

// planVolumeMissing makes an upper volume again that was removed by force, or left out of a restore.
func planVolumeMissing(w *World) Decision {
	if len(w.Strays) > 0 || record.Terminating(w.Claim) {
		return Orphan(w) // Of two lower claims, either may have the data.
	}
	d := publishWhenReady(w)
	if d.Step != CreateUpperVolume {
		return d
	}
	d.Step = RecreateUpperVolume
	return d.Tell(ReasonRecovered, "volume %s was missing, and is made again for lower claim %s", w.Name, w.Lower.ID().ObjectName())
}

// publishWhenReady makes the upper volume once the disk exists, or at once if the disk waits for a pod: upstairs that
// pod waits for the volume. A pod that is on its way down needs the volume too, as the lock on the claim.
func publishWhenReady(w *World) Decision {
	if why := unfit(w); why != "" {
		return cannotServe(w, Resting(Pending).Warn(ReasonUnservable,
			"lower claim %s %s: look for an admission webhook or a missing feature in the lower cluster", w.Lower.ID().ObjectName(), why))
	}
	unbound := w.Lower.Spec.VolumeName == ""
	if w.DiskBound() || w.ForPod || unbound && ClassWaits(w.LowerClass) {
		return Decision{Step: CreateUpperVolume, Volume: newUpperVolume(w), State: Pending}
	}
	d := waiting(w, "waiting for lower claim %s to be bound: see its Events in the lower cluster", w.Lower.ID().ObjectName())
	if w.Now.Sub(w.Progress.Last) < w.Patience && w.Progress.Newest.Sub(w.Since) < w.Patience {
		// It waits its turn in a backlog that is moving. An Event for each such claim would only slow that down.
		d.Notice = Notice{}
	}
	if !w.Failing || !unbound {
		return d
	}
	if left := w.Since.Add(w.patience()).Sub(w.Now); left > 0 {
		return Resting(Pending).After(left)
	}
	return cannotServe(w, Resting(Pending)) // The lower cluster's own warning has said why.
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
