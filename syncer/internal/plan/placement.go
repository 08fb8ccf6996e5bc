package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tandem/tandem/syncer/internal/record"
)

// Pod is what the pod that waits for a claim means for that claim. The zero value puts nothing in its way.
type Pod struct {
	// Wait says why the claim must not get a lower claim or a volume yet.
	Wait string
	// Failure says why the claim's placeholder has no disk made.
	Failure string
	// Stays is set if another claim of the pod has its disk or its source here, or that disk is being made.
	Stays bool
	// Siblings is set if the pod has other claims that another lower cluster may be serving.
	Siblings bool
}

// Home is the lower cluster that a claim is tied to, by its volume or by its data source.
type Home uint8

// The homes.
const (
	Anywhere Home = iota
	Here
	Elsewhere
	// Undecided is for a claim whose source does not exist yet, or is not ready.
	Undecided
)

// Standing is what package placement needs to know of a claim.
type Standing struct {
	Volume string
	// Claim is nil for a volume that has none.
	Claim *pvc
	// New is set if the claim is ours to provision, and has never had a volume.
	New       bool
	Placement Placement
	Home      Home
	// Waits is set if the upper class is WaitForFirstConsumer.
	Waits bool

	// Lower is nil unless there is a lower claim of ours that is not being deleted.
	Lower *pvc
	// DiskBegun is set if Lower has its disk, or a provisioner is at work on it.
	DiskBegun bool
	// NeedsPlaceholder is set if Lower gets its disk only for a pod, and the real pod cannot come first.
	NeedsPlaceholder bool
	// FreeVolumeFits is set if the lower scheduler would give Lower a free volume in place of having it filled.
	FreeVolumeFits bool
	// SourceClaim is the lower claim that Lower is a clone of, and SourceAffinity is where its disk can be reached.
	SourceClaim    *pvc
	SourceAffinity *corev1.VolumeNodeAffinity
}

// Standing describes the world's claim.
func (w *World) Standing() Standing {
	s := Standing{Volume: w.Name, Claim: w.Claim, New: w.claimIsNew(), Placement: w.Placement, Home: w.home(), Waits: ClassWaits(w.UpperClass)}
	if w.Lower == nil || record.Terminating(w.Lower) || s.Home == Elsewhere {
		return s
	}
	s.Lower = w.Lower.PersistentVolumeClaim
	s.DiskBegun = s.Lower.Spec.VolumeName != "" || w.diskUnderWay()
	if w.lowerAwaitsPod() && w.lowerHasSource() {
		s.NeedsPlaceholder = w.Source.State == Intact && (w.Record != nil || PhaseOf(w) == Unpublished || PhaseOf(w) == VolumeMissing)
		s.FreeVolumeFits, s.SourceClaim, s.SourceAffinity = w.LowerMatch, w.Source.Claim, w.Source.Affinity
	} else {
		s.NeedsPlaceholder = w.lowerAwaitsPod() && w.EmptyClaimsWait && s.New && w.WantedHere() && !w.ForPod && !w.lowerAwaitsMatch()
	}
	return s
}

func (w *World) claimIsNew() bool {
	if w.Claim == nil || w.Volume != nil || w.Claim.Spec.VolumeName != "" || record.VolumeNameOf(w.Claim) != w.Name {
		return false
	}
	// Only a restore of etcd takes a claim back to before it had its volume. Its data is here.
	hadVolume := w.Holders().NameAVolume()
	return w.Serves(w.Claim) && !record.Terminating(w.Claim) && !hadVolume && !w.StaticMatch && !w.leftToPopulator()
}

func (w *World) home() Home {
	switch {
	case w.Record != nil:
		return Here
	case w.Volume != nil && record.OwnerOf(w.Volume) != "":
		return Elsewhere
	case !w.claimIsNew():
		return Anywhere
	case w.Source.Here():
		return Here
	case w.Source.OtherOwner != "", w.sourceUnmapped():
		return Elsewhere
	case w.Source.Pending:
		return Undecided
	}
	return Anywhere
}

// cannotServe turns a wait into handing the claim back, if it has no disk and another lower cluster could serve it.
func cannotServe(w *World, d Decision) Decision {
	hasDisk := w.Lower != nil && w.Lower.Spec.VolumeName != ""
	if w.Volume != nil || w.Claim.Spec.VolumeName != "" || hasDisk || w.Placement != PlacedHere || w.ForPod || w.Source.Here() {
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

// backoffLeft is patienceLeft, with a patience that doubles each time that the claim was handed back to the scheduler,
// so that a claim with nowhere else to go costs fewer and fewer requests.
func (w *World) backoffLeft() time.Duration {
	return w.Since.Add(w.Patience << min(w.HandBacks, 6)).Sub(w.Now)
}

// handBack lets another lower cluster have the claim, and says what d does.
func handBack(w *World, d Decision) Decision {
	back := PatchClaim(HandBack, w.Claim, record.HandBack).In(d.State)
	back.Notice = d.Notice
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
	if left := w.patienceLeft(); left > 0 {
		return Resting(Pending).After(left)
	}
	return handBack(w, Resting(Pending).Warn(ReasonUnservable,
		"node %s does not exist, so the scheduler is asked to choose again", SelectedNode(w.Claim)))
}
