package syncer

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// planUnpublished decides while there is no upper volume of ours.
func (w *world) planUnpublished() decision {
	if w.lower == nil {
		return w.provision()
	}
	if terminating(w.lower) {
		return resting(stateReleasing)
	}
	sameClaim := w.claim != nil && idOf(w.claim) == w.lower.record.UpperClaim
	switch {
	case w.volume != nil:
		if w.lostTheName() && w.neverPublished() {
			return w.once(theUpperVolume, w.withdraw())
		}
		return w.orphaned()

	case w.claim != nil && w.claim.Spec.VolumeName == w.name:
		// The volume was removed by force, or left out of a restore. Of two lower claims, either may have the data.
		if len(w.strays) > 0 || terminating(w.claim) {
			return w.orphaned()
		}
		d := w.publishWhenReady()
		if d.do == publish {
			d = d.tell(reasonRecovered, "volume %s was missing, and is made again for lower claim %s", w.name, idOf(w.lower.pvc).name())
		}
		return w.once(theUpperClaim|theUpperVolume|theLowerClaim, d)

	case !sameClaim:
		if w.sawUnbound && w.neverPublished() {
			return w.once(theUpperClaim|theUpperVolume, w.withdraw())
		}
		return w.orphaned()

	case w.claim.Spec.VolumeName != "" || !w.wantedHere():
		if w.neverPublished() && !w.claimWentBack() {
			return w.once(theUpperClaim|theUpperVolume, w.withdraw())
		}
		return w.orphaned()

	case terminating(w.claim):
		return resting(statePending)

	case w.withdrew || w.sawPublished:
		// The caches may still show what we have since deleted.
		return w.once(theUpperClaim|theLowerClaim, w.publishWhenReady())
	}
	return w.publishWhenReady()
}

// provision makes the first lower claim for an upper claim.
func (w *world) provision() decision {
	claim := w.claim
	if claim == nil || w.volume != nil || claim.Spec.VolumeName != "" || volumeNameOf(claim) != w.name ||
		terminating(claim) || !w.serves(claim) {
		return resting(stateNone)
	}
	if !w.wantedHere() {
		if w.handBacks > 0 && w.placement == unplaced {
			return resting(statePending) // Remember the attempts: the scheduler may choose us again.
		}
		return resting(stateNone)
	}
	if class := volumehelper.GetPersistentVolumeClaimClass(claim); class != "" && w.upperClass == nil {
		return resting(statePending).warn(reasonUnservable, "upper class %q does not exist: create it with provisioner %s", class, Provisioner)
	}
	if w.staticMatch {
		// Making a disk now would race with the binder, and the claim might miss the data that it was meant to get.
		return resting(statePending).after(w.Patience)
	}
	d := w.createLower(w.newLowerClaim)
	if w.sawPublished {
		return w.once(theUpperClaim|theUpperVolume, d)
	}
	return d
}

// createLower takes the next step towards the lower claim that build describes.
func (w *world) createLower(build func() (*pvc, decision)) decision {
	name, occupant := w.target.name, w.target.occupantRecord
	pending := resting(statePending)
	if reasons := validation.IsDNS1123Label(name.Namespace); len(reasons) > 0 {
		return w.cannotServe(pending.warn(reasonUnservable, "namespace %s is mapped to %q, which is invalid (%s): correct the host's namespace mapping",
			w.claim.Namespace, name.Namespace, strings.Join(reasons, ", ")))
	}
	switch {
	case w.lowerScope != "" && w.lowerScope != name.Namespace:
		return w.cannotServe(pending.warn(reasonUnservable, "namespace %s is mapped to %s, but the lower informers watch only %s: correct the host's namespace mapping",
			w.claim.Namespace, name.Namespace, w.lowerScope))
	case w.target.occupant == nil:
	case occupant == nil:
		return w.cannotServe(pending.warn(reasonNameTaken,
			"lower claim %s already exists and is not owned by %q: delete it, or map this namespace elsewhere", name, w.Owner))
	case otherCluster(occupant.UpperCluster, w.upperCluster) && !terminating(w.target.occupant):
		return pending.warn(reasonNameTaken,
			"lower claim %s holds the disk of a claim of this name in another upper cluster: to get that disk, create this claim with volumeName %s; to start empty, delete the lower claim",
			name, w.target.occupant.Annotations[annUpperVolume])
	default:
		return w.waiting("waiting for an earlier lower claim %s to go: look for a lower pod that still uses it", name)
	}
	claim, instead := build()
	switch {
	case claim == nil:
		return instead
	case w.target.spare:
		// Under the usual name, the API server refuses a second lower claim. Here only a live look can.
		return w.once(theLowerClaim, decision{do: createLowerClaim, claim: claim, state: statePending})
	case !w.target.namespaceMissing:
		return decision{do: createLowerClaim, claim: claim, state: statePending}
	case w.DisableNamespaceCreation:
		return w.cannotServe(pending.warn(reasonUnservable, "lower namespace %s does not exist: create it", name.Namespace))
	}
	return decision{do: createNamespace, claim: claim, state: statePending}
}

// waiting says why a claim waits, once it has waited for longer than is usual.
func (w *world) waiting(format string, args ...any) decision {
	if left := w.since.Add(w.Patience).Sub(w.now); left > 0 {
		return resting(statePending).after(left)
	}
	return resting(statePending).after(w.Patience).tell(reasonWaiting, format, args...)
}

// cannotServe turns a wait into handing the claim back, if the scheduler could choose another node for it.
func (w *world) cannotServe(d decision) decision {
	if w.volume != nil || w.placement != placedHere || w.claim.Spec.VolumeName != "" || w.forPod {
		return d
	}
	if left := w.since.Add(w.patience()).Sub(w.now); w.handBacks > 0 && left > 0 {
		return d.after(left)
	}
	back := patchClaim(handBack, w.claim, func(c *pvc) { delete(c.Annotations, volumehelper.AnnSelectedNode) })
	if instead, refused := w.refused(back); refused {
		return d.after(instead.recheck)
	}
	back.state, back.notice = d.state, d.notice
	return back
}

// publishWhenReady makes the upper volume once the disk exists, or at once if the disk waits for a pod: upstairs that
// pod waits for the volume. A pod that is on its way down needs the volume too, as the lock on the claim.
func (w *world) publishWhenReady() decision {
	if why := w.unfit(); why != "" {
		return w.cannotServe(resting(statePending).warn(reasonUnservable,
			"lower claim %s %s: look for an admission webhook or a missing feature in the lower cluster", idOf(w.lower.pvc).name(), why))
	}
	unbound := w.lower.Spec.VolumeName == ""
	if w.diskBound() || w.forPod || unbound && classWaits(w.lowerClass) {
		return decision{do: publish, volume: w.newUpperVolume(), state: statePending}
	}
	d := w.waiting("waiting for lower claim %s to be bound: see its Events in the lower cluster", idOf(w.lower.pvc).name())
	if w.now.Sub(w.progress.last) < w.Patience && w.progress.newest.Sub(w.since) < w.Patience {
		// It waits its turn in a backlog that is moving. An Event for each such claim would only slow that down.
		d.notice = notice{}
	}
	if !w.failing || !unbound {
		return d
	}
	if left := w.since.Add(w.patience()).Sub(w.now); left > 0 {
		return resting(statePending).after(left)
	}
	return w.cannotServe(resting(statePending)) // The lower cluster's own warning has said why.
}

// unfit says how the lower claim, as the lower cluster admitted it, falls short of the upper one.
func (w *world) unfit() string {
	upper, lower := &w.claim.Spec, &w.lower.Spec
	switch {
	case upper.VolumeName != "":
		return ""
	case dataSourceOf(upper) != nil && dataSourceOf(lower) == nil:
		return "lost its data source"
	case attributeClassOf(upper) != "" && attributeClassOf(lower) == "":
		return "lost its attribute class"
	case ptr.Deref(upper.VolumeMode, corev1.PersistentVolumeFilesystem) != ptr.Deref(lower.VolumeMode, corev1.PersistentVolumeFilesystem):
		return "has another volume mode"
	case w.diskBound() && w.disk.Spec.Capacity.Storage().Cmp(*upper.Resources.Requests.Storage()) < 0:
		return fmt.Sprintf("got %s, which is less than was asked for", w.disk.Spec.Capacity.Storage())
	}
	return ""
}
