package plan

import (
	"strings"

	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planNewClaim makes the first lower claim for an upper claim.
func planNewClaim(w *World) Decision {
	if !w.claimAwaitsThisVolume() {
		return Resting(NotOurs)
	}
	if !w.WantedHere() {
		return planUnwantedClaim(w)
	}
	if class := volumehelper.GetPersistentVolumeClaimClass(w.Claim); class != "" && w.UpperClass == nil {
		return Resting(Pending).Warn(ReasonUnservable,
			"upper class %q does not exist: create it with provisioner %s", class, record.StandInDriver)
	}
	if w.StaticMatch {
		// Making a disk now would race with the binder, and the claim might miss the data that it was meant to get.
		return Resting(Pending).After(w.Waits.Poll)
	}
	if w.Source.Lost {
		return Resting(Pending).Warn(ReasonUnservable,
			"claim %s, which this one clones, has lost its disk: see its Events for the way back, or delete this claim",
			CloneSourceOf(w.Claim))
	}
	switch d := createLower(w, newLowerClaim, w.SawPublished); {
	case !d.createsBelow():
		return d
	case w.Pod.Wait != "":
		return awaitSiblings(w)
	case w.unsettled():
		return settle(w)
	default:
		return d
	}
}

// planUnwantedClaim is for a new claim of a served class that is not to get its volume from us, as things stand.
func planUnwantedClaim(w *World) Decision {
	switch {
	case w.Placement == PlacedOnMissingNode:
		return awaitNode(w)
	case w.Placement == Unplaced && w.HandBacks > 0:
		return Resting(Pending) // Remember the attempts: the scheduler may choose us again.
	case w.Placement == PlacedElsewhere && SelectedNode(w.Claim) == "":
		return Resting(NotOurs).After(w.turnLeft())
	case w.Placement == PlacedElsewhere && (w.Source.Here() || w.Source.Pending):
		return Resting(Pending) // It is steered to its source, should that be here.
	}
	return Resting(NotOurs)
}

// unsettled reports whether another syncer may be about to make a disk for the claim.
func (w *World) unsettled() bool {
	return !ClassWaits(w.UpperClass) && w.Placement != PlacedHere && !w.Source.Here()
}

// settle takes the claim for this syncer. No scheduler chooses a node for a claim of an Immediate class, so every syncer that
// maps the class would make a disk for it. The patch carries the claim's version, so only one of them succeeds.
func settle(w *World) Decision {
	othersComeFirst := w.HandBacks > 0
	if left := w.timeLeft(w.Waits.Usual); left > 0 && (othersComeFirst || w.binderWritesNext() && !w.ForPod) {
		return Resting(Pending).After(left)
	}
	return Edit(Settle, w.Claim, func(c *pvc) { record.SetServer(c, w.Owner, w.Now) }).In(Pending)
}

// binderWritesNext reports whether the binder is about to name the claim's provisioner on it. A patch of ours would conflict
// with that write. client-go's fake has no binder, and no versions.
func (w *World) binderWritesNext() bool {
	external := w.UpperClass != nil && w.UpperClass.Provisioner != "" && !strings.HasPrefix(w.UpperClass.Provisioner, "kubernetes.io/")
	return external && w.Claim.ResourceVersion != "" && w.Claim.Annotations[volumehelper.AnnStorageProvisioner] == ""
}
