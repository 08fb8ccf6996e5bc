package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/tandem/tandem/syncer/internal/record"
)

// planFirstLowerClaim makes the first lower claim for an upper claim.
func planFirstLowerClaim(w *World) Decision {
	claim := w.Claim
	if claim == nil || w.Volume != nil || claim.Spec.VolumeName != "" || record.VolumeNameOf(claim) != w.Name ||
		record.Terminating(claim) || !w.Serves(claim) {
		return Resting(NotOurs)
	}
	if !w.WantedHere() {
		return planUnwantedClaim(w)
	}
	if class := volumehelper.GetPersistentVolumeClaimClass(claim); class != "" && w.UpperClass == nil {
		return Resting(Pending).Warn(ReasonUnservable, "upper class %q does not exist: create it with provisioner %s", class, record.StandInDriver)
	}
	if w.StaticMatch {
		// Making a disk now would race with the binder, and the claim might miss the data that it was meant to get.
		return Resting(Pending).After(w.Patience)
	}
	if w.Source.Lost {
		return Resting(Pending).Warn(ReasonUnservable,
			"claim %s, which this one clones, has lost its disk: see its Events for the way back, or delete this claim", CloneSourceOf(claim))
	}
	switch d := CreateLower(w, newLowerClaim, w.SawPublished); {
	case d.Step.Rule().Verb != Create:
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

// awaitSiblings hands the claim back in the end, in case no syncer brings the claims of its pod together.
func awaitSiblings(w *World) Decision { return cannotServeForLong(w, waiting(w, "%s", w.Pod.Wait)) }

// CreateLower takes the next step towards the lower claim that build describes. again is set if there may
// have been an earlier one.
func CreateLower(w *World, build func(*World) (*pvc, Decision), again bool) Decision {
	name, occupant := w.Target.Name, w.Target.OccupantRecord
	pending := Resting(Pending)
	if reasons := validation.IsDNS1123Label(name.Namespace); len(reasons) > 0 {
		return cannotServe(w, pending.Warn(ReasonUnservable, "namespace %s is mapped to %q, which is invalid (%s): correct the host's namespace mapping",
			w.Claim.Namespace, name.Namespace, strings.Join(reasons, ", ")))
	}
	switch {
	case w.LowerScope != "" && w.LowerScope != name.Namespace:
		return cannotServe(w, pending.Warn(ReasonUnservable, "namespace %s is mapped to %s, but the lower informers watch only %s: correct the host's namespace mapping",
			w.Claim.Namespace, name.Namespace, w.LowerScope))
	case w.LowerCluster != "" && slices.Contains(w.Route, w.LowerCluster):
		return cannotServe(w, pending.Warn(ReasonUnservable,
			"this claim has come from the lower cluster of %q, and is not sent back in a loop: correct the syncers' clusters or class maps", w.Owner))
	case w.Target.Occupant == nil:
	case occupant == nil && (record.OwnerOf(w.Target.Occupant) != "" || w.Volume != nil):
		return cannotServe(w, pending.Warn(ReasonNameTaken,
			"lower claim %s already exists and is not owned by %q: use a claim of another name, or map this namespace elsewhere", name, w.Owner))
	case occupant == nil:
		return cannotServe(w, pending.Warn(ReasonNameTaken,
			"lower claim %s already exists and is not owned by %q: for a new disk, use a claim of another name, or map this namespace elsewhere. If its data is meant for this claim, whoever keeps it can run in the lower cluster: %s",
			name, w.Owner, w.offerCommand(name)))
	case w.Target.HasItsData:
		return pending.Warn(ReasonNameTaken,
			"this claim was restored without its volume, and lower claim %s has its data: to get that, create this claim with volumeName %s; "+
				"to start empty, remove its label %s", name, w.Target.Occupant.Annotations[record.AnnUpperVolume], record.LabelVeleroRestore)
	case occupant.Holders.Outside(w.UpperCluster) && !record.Terminating(w.Target.Occupant):
		return pending.Warn(ReasonNameTaken,
			"lower claim %s holds the disk of a claim of this name in another upper cluster: to get that disk, create this claim with volumeName %s; to start empty, give the claim another name",
			name, w.Target.Occupant.Annotations[record.AnnUpperVolume])
	default:
		return waiting(w, "waiting for an earlier lower claim %s to go: look for a lower pod that still uses it", name)
	}
	claim, instead := build(w)
	switch {
	case claim == nil:
		return instead
	case !w.Target.NamespaceMissing && (again || w.Target.Spare || CloneSourceOf(claim) != ""):
		// Under the usual name, the API server refuses a second lower claim. Under a spare one only a live read can.
		// A clone is filled from whichever claim has its source's name, and that may be a stranger's by now.
		return Decision{Step: RecreateLowerClaim, Claim: claim, State: Pending}
	case !w.Target.NamespaceMissing:
		return Decision{Step: CreateLowerClaim, Claim: claim, State: Pending}
	case w.DisableNamespaceCreation:
		return cannotServe(w, pending.Warn(ReasonUnservable, "lower namespace %s does not exist: create it", name.Namespace))
	}
	return Decision{Step: CreateNamespace, Claim: claim, State: Pending}
}
