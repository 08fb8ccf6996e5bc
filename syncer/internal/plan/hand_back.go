package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// cannotServe turns a wait into handing the claim back, if it has no disk and another lower cluster could serve it.
// To hand a claim back is to remove its selected-node or served-by annotation.
func cannotServe(w *World, d Decision) Decision {
	hasVolume := w.Volume != nil || w.Claim.Spec.VolumeName != ""
	hasDisk := w.Lower != nil && w.Lower.Spec.VolumeName != ""
	if hasVolume || hasDisk || w.Placement != PlacedHere || w.ForPod || w.Source.Here() {
		return d
	}
	if w.Pod.Stays {
		return stayWithPod(w, d)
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

// stayWithPod adds the way out to what a failing claim says.
func stayWithPod(w *World, d Decision) Decision {
	if d.Notice.Type == corev1.EventTypeNormal {
		return d
	}
	const wayOut = "Another claim of its pod has its data in the lower cluster of %q, so the pod stays there: " +
		"remove the cause in that cluster, or give the pod new claims"
	if d.Notice.Message == "" {
		return d.Warn(ReasonUnservable, "this claim gets no disk, as its other Events explain. "+wayOut, w.Owner)
	}
	return d.Warn(d.Notice.Reason, "%s. "+wayOut, d.Notice.Message, w.Owner)
}

// cannotServeForLong is cannotServe for a wait that often ends by itself.
func cannotServeForLong(w *World, d Decision) Decision {
	if left := w.backoffLeft(); left > 0 {
		return d.After(left)
	}
	return cannotServe(w, d)
}

// backoffLeft doubles each time that the claim was handed back, so that one with nowhere else to go costs ever fewer requests.
func (w *World) backoffLeft() time.Duration {
	return w.timeLeft(w.Waits.HandBack << min(w.HandBacks, 6))
}

// handBack lets another lower cluster have the claim, and says what d does.
func handBack(w *World, d Decision) Decision {
	back := Edit(HandBack, w.Claim, record.HandBack).In(d.State)
	back.Notice = d.Notice
	if instead, refused := w.UnlessRefused(back); refused {
		return d.After(instead.Recheck)
	}
	return back
}

// RefusedBelow reports whether the step hands a claim back because the lower cluster would not have it, rather than
// for something that only this claim asks for.
func (d Decision) RefusedBelow() bool {
	return d.Step == HandBack && d.Notice.Reason != ReasonUnservable && d.Notice.Reason != ReasonWaiting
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

// awaitNode hands a claim back whose selected node does not exist, after a wait in case that node comes back.
func awaitNode(w *World) Decision {
	if left := w.timeLeft(w.Waits.HandBack); left > 0 {
		return Resting(Pending).After(left)
	}
	return handBack(w, Resting(Pending).Warn(ReasonUnservable,
		"node %s does not exist, so the scheduler is asked to choose again", SelectedNode(w.Claim)))
}

// awaitSiblings hands the claim back in the end, in case no syncer brings the claims of its pod together.
func awaitSiblings(w *World) Decision { return cannotServeForLong(w, waiting(w, "%s", w.Pod.Wait)) }
