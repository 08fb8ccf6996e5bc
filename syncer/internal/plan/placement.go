package plan

import (
	"time"

	volumehelper "k8s.io/component-helpers/storage/volume"
)

// Group is how far a claim's pod is from having all its new disks. Those are published together or not at all.
type Group uint8

// The groups. For a claim with several pods, the one that comes last here counts.
const (
	Ungrouped Group = iota // The host has no placeholders, or this claim needs none.
	NoPod                  // No pod that waits for the scheduler uses the claim.
	Split                  // Another new claim of the pod has not chosen this lower cluster.
	Gathering              // A disk is missing, or the placeholder has yet to go.
	Complete
)

// Standing is what the capabilities that place claims need to know of one.
type Standing struct {
	Claim     *pvc
	Placement Placement
	// New is set if the claim is of those that we serve, and has never had a volume.
	New bool
	// Lower is nil unless there is a lower claim of ours that is not being deleted.
	Lower *pvc
	// Waits and LowerWaits are set if the class of Claim, or of Lower, waits for a consumer.
	Waits, LowerWaits bool
}

// cannotServe turns a wait into handing the claim back, if the scheduler could choose another node for it.
func cannotServe(w *World, d Decision) Decision {
	if w.Volume != nil || w.Placement != PlacedHere || w.Claim.Spec.VolumeName != "" || w.ForPod || w.Source.Here() && w.Group == Ungrouped {
		return d
	}
	if left := w.backoffLeft(); w.HandBacks > 0 && left > 0 {
		return d.After(left)
	}
	back := handBack(w, d)
	if back.RefusedBelow() && w.RoomShownFor > 0 {
		return d.After(w.RoomShownFor) // The scheduler would choose the same node, where the claim would then wait longer.
	}
	return back
}

// cannotServeForLong is cannotServe for a wait that often ends by itself.
func cannotServeForLong(w *World, d Decision) Decision {
	if left := w.backoffLeft(); left > 0 {
		return d.After(left)
	}
	return cannotServe(w, d)
}

// backoffLeft is patienceLeft, with a patience that doubles each time that the claim was handed back to the scheduler,
// so that a claim with nowhere else to go costs fewer and fewer requests.
func (w *World) backoffLeft() time.Duration {
	return w.Since.Add(Backoff(w.Patience, w.HandBacks)).Sub(w.Now)
}

// Backoff is how long to hold on to a claim that has been handed back so many times.
func Backoff(patience time.Duration, handBacks uint8) time.Duration {
	return patience << min(handBacks, 6)
}

// HandBackPatch asks the scheduler to choose again.
const HandBackPatch = `{"metadata":{"annotations":{"` + volumehelper.AnnSelectedNode + `":null}}}`

// handBack asks the scheduler to choose again, and says what d does.
func handBack(w *World, d Decision) Decision {
	back := Decision{Step: HandBack, Claim: w.Claim, Patch: HandBackPatch, State: d.State, Notice: d.Notice}
	if instead, refused := unlessRefused(w, back); refused {
		return d.After(instead.Recheck)
	}
	return back
}

// RefusedBelow reports whether the step hands a claim back because the lower cluster would not have it, rather than
// for something that only this claim asks for.
func (d Decision) RefusedBelow() bool {
	return d.Step == HandBack && d.Notice.Reason != ReasonUnservable && d.Notice.Reason != ReasonWaiting
}

// steer takes a claim from the node that the scheduler chose. The scheduler then gives up that attempt, and in the next
// lets the pod go only where the claim is.
func steer(w *World) Decision {
	return PatchClaim(Steer, w.Claim, func(c *pvc) { c.Annotations[volumehelper.AnnSelectedNode] = w.VirtualNode }).In(Pending).
		Tell(ReasonSteered, "node %s was chosen for this claim, but its data source is behind node %s, where it is served instead", SelectedNode(w.Claim), w.VirtualNode)
}

// awaitSteering gives the syncer that has a claim's source, if any, the time to take the claim, without a warning.
func awaitSteering(w *World, d Decision) Decision {
	if w.Source.OtherOwner == "" {
		return cannotServe(w, d)
	}
	if w.backoffLeft() > 0 {
		d.Notice = Notice{}
	}
	return cannotServeForLong(w, d)
}
